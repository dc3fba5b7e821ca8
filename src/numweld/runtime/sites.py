"""Find the line of the user's program that asked for a piece of work."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from types import CodeType

import numpy

from numweld import _native

# A code object and a bytecode offset. The line number is looked up only when it is shown.
Site = tuple[CodeType, int]

# contextlib's frames lie between our own `with` statements and the generators that they enter.
_native.config.our_folders = f"{Path(__file__).parent.parent}/", f"{Path(numpy.__file__).parent}/", contextlib.__file__
user_site: Callable[[], Site] = _native.user_site  # the nearest line outside numweld and NumPy


def line_of(site: Site) -> int:
    code, offset = site
    return next((line for start, end, line in code.co_lines() if start <= offset < end and line), code.co_firstlineno)


def describe(site: Site | None) -> str:
    """A site as `file.py:12`."""
    return "an unknown line" if site is None else f"{site[0].co_filename}:{line_of(site)}"
