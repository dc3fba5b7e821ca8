"""Finds GPU kernels in the installed wheels that `numweld pack` made. One that cannot be used is ignored with a note.

A pack is a folder that an entry point names. It holds `pack.json`, and each binary as `sm_90/<hash>.cubin`.
"""

import functools
import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

GROUP = "numweld.packs"
MANIFEST = "pack.json"
FORMAT = 1

_COMPILER = re.compile(r"nvrtc \((?P<major>\d+), \d+\) sm_(?P<architecture>\d+) (?P<options>.*)", re.DOTALL)
_log = logging.getLogger("numweld")
_collections: list[dict[str, bytes]] = []


class _UnfitError(Exception):
    pass


class _Pack:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self._is_damaged = self.has_served = False
        self._said: set[str] = set()

    def read(self, file: str, major: int, architecture: int) -> bytes | None:
        if self._is_damaged:
            return None
        try:
            path = f"{self._target(major, architecture)}/{file}"
            if path not in self._manifest["sha256"]:
                return None
            binary = (self._folder / path).read_bytes()
            if hashlib.sha256(binary).hexdigest() != self._manifest["sha256"][path]:
                raise ValueError(path)
        except _UnfitError as reason:
            self.note(f"is ignored: {reason}")
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            self._is_damaged = True
            self.note("is ignored: it is damaged. Install it again")
        else:
            self.has_served = True
            return binary
        return None

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            _log.warning("numweld: the kernel pack %a %s.", self.name, text)

    @functools.cached_property
    def _manifest(self) -> Any:
        return json.loads((self._folder / MANIFEST).read_bytes())

    def _target(self, major: int, architecture: int) -> str:
        """A cubin needs a driver of its own major version of CUDA or a later one, and nothing of its minor version."""
        facts = self._manifest
        if facts["format"] != FORMAT or facts["generator"] != generator():
            raise _UnfitError("it was made by another version of numweld. Run `numweld pack` again")
        if facts["nvrtc"][0] > major:
            raise _UnfitError(f"it was compiled by a later CUDA than this machine's {major}")
        if str(architecture) not in facts["serves"]:
            raise _UnfitError(f"it has nothing for this GPU. Run `numweld pack` with --arch {architecture}")
        return facts["serves"][str(architecture)]


def read(compiler: str, source: str) -> bytes | None:
    """The binary that `compiler` would make of `source`, or one as good, if a pack has it."""
    match = _COMPILER.fullmatch(compiler)
    if match is None or _collections:  # While building a pack, never reuse an installed one.
        return None
    file = _file_name(match["options"], source)
    for pack in _installed():
        if (binary := pack.read(file, int(match["major"]), int(match["architecture"]))) is not None:
            return binary
    for pack in _installed():
        if pack.has_served:
            pack.note("lacks some of this run's kernels, so they are compiled")
    return None


@contextmanager
def collecting() -> Iterator[dict[str, bytes]]:
    """Collect every GPU binary requested in the `with` block, keyed by its path in a pack."""
    _collections.append({})
    try:
        yield _collections[-1]
    finally:
        _collections.pop()


def offer(compiler: str, binaries: Mapping[str, bytes | None]) -> None:
    """Add these binaries, keyed by source, to the pack that is being collected, if there is one."""
    if _collections and (match := _COMPILER.fullmatch(compiler)):
        for source, binary in binaries.items():
            _collections[-1][f"sm_{match['architecture']}/{_file_name(match['options'], source)}"] = binary or b""


@functools.cache
def generator() -> str:
    """A fingerprint of the code that plans and writes kernels. Unlike a version number, it tells checkouts apart."""
    package = Path(__file__).parent.parent
    files = [file for layer in ("fusion", "codegen", "graph") for file in sorted((package / layer).rglob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in [*files, package / "thresholds.py"])).hexdigest()


def _file_name(options: str, source: str) -> str:
    return hashlib.sha256(f"{options}\0{source}".encode()).hexdigest() + ".cubin"


@functools.cache
def _installed() -> list[_Pack]:
    """The installed packs, found by entry point. Their code is never imported."""
    from importlib.metadata import entry_points

    try:
        entries = entry_points(group=GROUP)
    except (OSError, ValueError, TypeError) as error:  # Any installed package's damaged metadata stops the search.
        _log.warning("numweld: kernel packs are ignored, since the installed entry points cannot be read: %a", error)
        return []
    return [_Pack(entry.name, Path(str(entry.dist.locate_file(entry.value)))) for entry in entries if entry.dist]
