"""Tells the user's own modules from installed libraries, even where those lie in the script's folder."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

_LIBRARY_FOLDERS = frozenset(["site-packages", "dist-packages"])


class UserCode:
    """The user's code: the main module, and files in or below `folder` that are not part of an installed package."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder).resolve()
        named = {Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
        # Entries already on `sys.path` belong to the environment, unless the user named them in PYTHONPATH.
        self._environment = [path for entry in sys.path if (path := Path(entry).resolve()) not in named]
        self._cache: dict[str, bool] = {}

    def includes(self, namespace: Mapping[str, Any]) -> bool:
        """Whether the code that has these globals is the user's."""
        name, file = str(namespace.get("__name__")), namespace.get("__file__")
        if name in ("__main__", "__mp_main__"):
            return True
        if not isinstance(file, str) or name.partition(".")[0] in ("numpy", "numweld"):
            return False
        if file not in self._cache:
            paths = Path(os.path.abspath(file)), Path(file).resolve()  # A sibling may be a link, or reached by one.
            inside = [path for path in paths if self.folder in path.parents]
            self._cache[file] = bool(inside) and not self._is_installed(inside[0])
        return self._cache[file]

    def _is_installed(self, file: Path) -> bool:
        below = [parent for parent in file.parents if self.folder in parent.parents]
        return (
            any(parent.name in _LIBRARY_FOLDERS or parent in self._environment for parent in below)
            or any(_is_recorded(file, parent) for parent in (*below, self.folder))
            or (bool(below) and any(project in below for project in self._editable_projects()))
        )

    def _editable_projects(self) -> Iterator[Path]:
        for entry in self._environment:
            for origin in entry.glob("*.dist-info/direct_url.json"):
                with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                    facts = json.loads(origin.read_bytes())
                    if facts["dir_info"]["editable"]:
                        yield Path(unquote(urlsplit(facts["url"]).path)).resolve()


def _is_recorded(file: Path, target: Path) -> bool:
    """Whether an installer put it in `target`, as `pip install --target` does."""
    row = os.fsencode(f"\n{file.relative_to(target)},")
    for record in target.glob("*.dist-info/RECORD"):
        with contextlib.suppress(OSError):
            if row in b"\n" + record.read_bytes():
                return True
    return False
