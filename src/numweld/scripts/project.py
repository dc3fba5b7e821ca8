"""Finds the project that a program belongs to, and the packages that the user has included in it or excluded."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from numweld.errors import ScriptError

_MARKERS = "pyproject.toml", "setup.py", "setup.cfg", ".git"
NEVER_REDIRECTED = "numpy", "numweld"


class Project(NamedTuple):
    folder: str  # the script's, or the working folder
    root: str
    choices: dict[str, bool]  # by dotted name: True if it is included, False if it is excluded


def find_project(folder: str, include: Iterable[str] = (), exclude: Iterable[str] = ()) -> Project:
    """`include` and `exclude` add to those of the project's `[tool.numweld]`, and override them."""
    start = Path(folder).resolve()
    root = _root_above(start)
    file = root / "pyproject.toml"
    choices = _configured(file) if os.path.isfile(file) else {}
    return Project(str(start), str(root), choices | _choices(include, exclude, "--"))


def _root_above(start: Path) -> Path:
    """The nearest folder that is marked as a project, else the working folder if it holds `start`."""
    home = Path(os.path.expanduser("~")).resolve()
    # A home folder that is kept in git, or worked from, holds far more than one project.
    above = [start, *(parent for parent in start.parents[:-1] if not home.is_relative_to(parent))]
    marked = (folder for folder in above if any(os.path.exists(folder / marker) for marker in _MARKERS))
    working = (folder for folder in above if folder.samefile(os.curdir))
    return next(marked, None) or next(working, start)


def _configured(file: Path) -> dict[str, bool]:
    try:
        data = file.read_bytes()
        if b"numweld" not in data:  # It has no settings of ours, so its faults need not stop the program.
            return {}
        import tomllib

        tools: Any = tomllib.loads(data.decode("utf-8-sig")).get("tool", {})
    except (OSError, ValueError) as error:
        raise ScriptError(f"{str(file)!r} cannot be read for its [tool.numweld]: {error}") from None
    where = f"in {str(file)!r}, tool.numweld"
    table = tools.get("numweld", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise ScriptError(f"{where} must be a table")
    for key, names in table.items():
        if key not in ("include", "exclude"):
            raise ScriptError(f"{where} has the key {key!r}; its keys are include and exclude")
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise ScriptError(f'{where}.{key} must be a list of names, such as ["mypkg"], and is {names!r}')
    return _choices(table.get("include", ()), table.get("exclude", ()), f"{where}.")


def _choices(include: Iterable[str], exclude: Iterable[str], prefix: str) -> dict[str, bool]:
    found: dict[str, bool] = {}
    for key, names in (("include", include), ("exclude", exclude)):
        for name in names:
            if not all(part.isidentifier() for part in name.split(".")):
                raise ScriptError(f"{prefix}{key} takes a name as it is imported, such as mypkg.solvers, not {name!r}")
            if key == "include" and name.partition(".")[0] in NEVER_REDIRECTED:
                raise ScriptError(f"{prefix}include cannot name {name!r}, since numweld itself runs on it")
            if found.setdefault(name, key == "include") != (key == "include"):
                raise ScriptError(f"{prefix}exclude names {name!r}, which is also included")
    return found
