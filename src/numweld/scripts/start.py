"""The entry point of a script's process, which imports the numweld that this file belongs to."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.path.insert(0, __file__.rsplit("/", 3)[0])
    import numweld.scripts

    del sys.path[0]
    import numweld.scripts.child

    numweld.scripts.child.main()
