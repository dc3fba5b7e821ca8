"""Find the line of the user's program that asked for a piece of work."""

import sys
from pathlib import Path
from types import CodeType

import numpy

from numweld._native import config

# A code object and a bytecode offset. The line number is looked up only when it is shown.
Site = tuple[CodeType, int]

_PACKAGES = f"{Path(__file__).parent.parent}/", f"{Path(numpy.__file__).parent}/"
_our_files: set[str] = set()
users_files: set[str] = set()


def user_site(depth: int = 1) -> Site:
    """The nearest frame outside numweld and NumPy, looking no nearer than `depth` frames up."""
    frame = sys._getframe(depth)
    while True:
        code = frame.f_code
        if code.co_filename not in _our_files:
            if not code.co_filename.startswith(_PACKAGES):
                users_files.add(code.co_filename)
                return code, frame.f_lasti
            _our_files.add(code.co_filename)
        if frame.f_back is None:
            return code, frame.f_lasti
        frame = frame.f_back


def line_of(site: Site) -> int:
    code, offset = site
    return next((line for start, end, line in code.co_lines() if start <= offset < end and line), code.co_firstlineno)


def describe(site: Site | None) -> str:
    """A site as `file.py:12`."""
    return "an unknown line" if site is None else f"{site[0].co_filename}:{line_of(site)}"


config.user_site, config.users_files = user_site, users_files
