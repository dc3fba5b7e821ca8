"""`python -m numweld` is the `numweld` command."""

from numweld.cli import main

if __name__ == "__main__":
    main()
