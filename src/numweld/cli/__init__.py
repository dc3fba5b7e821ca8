"""The `numweld` command."""

import gc
import sys


def main() -> None:
    # A parser and a second Python take as long as many a script. With no options, neither is needed.
    if sys.argv[1:2] == ["run"] and not (sys.argv[2:] or "-")[0].startswith("-"):
        gc.disable()  # Imports make little garbage. It is on again before the script runs.
        from numweld.scripts import in_process

        in_process.run_if_possible(sys.argv[2:])
        gc.enable()
    from numweld.cli._group import commands

    commands(prog_name="numweld")
