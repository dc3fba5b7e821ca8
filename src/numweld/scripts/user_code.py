"""Tells the user's own modules from installed libraries, even where those lie in the project's folder."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from threading import get_ident
from typing import Any
from urllib.parse import unquote, urlsplit

from numweld.scripts.project import NEVER_REDIRECTED, Project

_LIBRARY_FOLDERS = frozenset(["site-packages", "dist-packages"])
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_NUMWELD = Path(__file__).resolve().parents[1]


class UserCode:
    """The user's code: their project and editable installs, less what is installed there, and as they have chosen.

    `main` is whether they named this process's main module, which is then theirs wherever it lies.
    """

    def __init__(self, project: Project, main: bool = True) -> None:
        self._project = project
        self._mains = ("__main__", "__mp_main__") if main else ("__mp_main__",)
        self._path = list(sys.path)
        self._cache: dict[tuple[str, str | None], bool] = {}
        self._folders: dict[str, bool] = {}
        self._deciding: set[int] = set()  # threads

    def includes(self, namespace: Mapping[str, Any]) -> bool:
        """Whether the code that has these globals is the user's."""
        file = namespace.get("__file__")
        key = str(namespace.get("__name__")), file if isinstance(file, str) else None
        if key not in self._cache:
            if get_ident() in self._deciding:  # it is one that `pathlib` imports lazily, as it does from Python 3.15
                return False
            try:
                self._deciding.add(get_ident())
                self._cache[key] = self._decide(*key)
            finally:
                self._deciding.discard(get_ident())
        return self._cache[key]

    def _decide(self, name: str, file: str | None) -> bool:
        if name.partition(".")[0] in NEVER_REDIRECTED:
            return False
        if name not in self._mains and not self._project.choices and (file is None or self._is_elsewhere(file)):
            return False
        # A sibling may be a link, or reached by one.
        paths = [] if file is None else [Path(os.path.abspath(file)), Path(file).resolve()]
        if any(_NUMWELD in path.parents for path in paths):
            return False
        if (chosen := self._choice(name, paths)) is not None:
            return chosen
        return name in self._mains or any(_is_source_in(root, path) for path in paths for root in self._roots)

    def _is_elsewhere(self, file: str) -> bool:
        """A quick test that most of a library's hundreds of modules pass: no file in that folder is the user's."""
        folder = os.path.dirname(os.path.abspath(file))
        if folder not in self._folders:
            places = Path(folder, "_"), Path(os.path.dirname(file), "_").resolve()
            self._folders[folder] = not any(_is_in_sources(root, place) for root in self._roots for place in places)
        return self._folders[folder] and not os.path.islink(file)

    def _choice(self, name: str, paths: list[Path]) -> bool | None:
        """By the longest name that fits. A file counts by its place too, as test runners name modules their own way."""
        if not (choices := self._project.choices):
            return None
        names = [name]
        for entry in [self._project.root, *map(os.path.abspath, sys.path)]:
            names += [".".join(x.relative_to(entry).with_suffix("").parts) for x in paths if Path(entry) in x.parents]
        fitting = [chosen for chosen in choices if any(f"{each}.".startswith(f"{chosen}.") for each in names)]
        return choices[max(fitting, key=len)] if fitting else None

    @functools.cached_property
    def _roots(self) -> set[Path]:
        return {Path(self._project.folder), Path(self._project.root), *self._editable_projects()}

    def _editable_projects(self) -> Iterator[Path]:
        for entry in self._path:
            for origin in Path(entry).glob("*.dist-info/direct_url.json"):
                with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                    facts = json.loads(origin.read_bytes())
                    if facts["dir_info"]["editable"]:
                        yield Path(unquote(urlsplit(facts["url"]).path)).resolve()


def _is_source_in(root: Path, file: Path) -> bool:
    """Whether it is in or below `root`, and not part of an environment or a package that is installed there."""
    below = [parent for parent in file.parents if root in parent.parents]
    return _is_in_sources(root, file) and not any(_is_recorded(file, parent) for parent in (*below, root))


def _is_in_sources(root: Path, file: Path) -> bool:
    """As `_is_source_in`, by its folders' names alone."""
    if file.parts[: len(root.parts)] != root.parts:
        return False
    if _LIBRARY_FOLDERS.intersection(file.parts[len(root.parts) : -1]):
        return False
    return not (root in _STANDARD_LIBRARY.parents and _STANDARD_LIBRARY in file.parents)


def _is_recorded(file: Path, target: Path) -> bool:
    """Whether an installer put it in `target`, as `pip install --target` does."""
    row = os.fsencode(f"\n{file.relative_to(target)},")
    for record in target.glob("*.dist-info/RECORD"):
        with contextlib.suppress(OSError):
            if row in b"\n" + record.read_bytes():
                return True
    return False
