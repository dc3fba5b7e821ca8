"""The entry point of a script's process, which imports the numweld that this file belongs to."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.path.insert(0, __file__.rsplit("/", 3)[0])
    import numweld.scripts

    del sys.path[0]
    import numweld.scripts.child
    import numweld.scripts.frames

    try:
        numweld.scripts.child.main()
    except BaseException as error:  # Re-raised, so that the exit status, hooks and Ctrl-C behave as in plain Python.
        numweld.scripts.frames.trim_traceback(error)
        raise
