"""The file that a script's process starts in. It finds the numweld that it belongs to, however that was installed."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.path.insert(0, __file__.rsplit("/", 3)[0])
    import numweld.scripts

    del sys.path[0]
    import numweld.scripts.child

    try:
        numweld.scripts.child.main()
    except BaseException as error:  # Python reports it, so that the status, hooks and Ctrl-C are as they always are.
        numweld.scripts.child.trim_traceback(error)
        raise
