"""Tables of GPUs and jobs, in which other users' text stays text."""

import os
from collections.abc import Callable

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from numweld.leases.wording import plain

Row = dict[str, str | list[str]]  # By heading: a cell's one line, or its several.

_UNWRAPPED_WIDTH = 20_000


def new_console() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH  # A wrapped name could not be found by grep.
    return console


def table(rows: list[Row]) -> Table:
    """Columns that are empty in every row are left out."""
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    result = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        cells = ([cell] if isinstance(cell := row[heading], str) else cell for heading in headings)
        result.add_row(*(Text("\n".join(map(plain, lines))) for lines in cells))  # As `Text`, nothing is markup.
    return result


def optional(text_of: Callable[[float], str], value: float | None) -> str:
    return "" if value is None else text_of(value)


def command_text(name: str, command: str | None) -> str:
    """The command without its program's folder, after the job's name if that says more."""
    program, space, arguments = (command or name).partition(" ")
    if command is None or program.startswith("'"):
        return name if command is None else f"{name}: {command}"
    short = os.path.basename(program)
    return f"{'' if short == name else f'{name}: '}{short}{space}{arguments}"
