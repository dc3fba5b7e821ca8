"""Brings a wheel into the cache. A file appears there only once it is whole and its hash is right."""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path

from numweld import settings
from numweld.errors import WheelError
from numweld.settings import format_size
from numweld.wheels.archive import LARGEST_WHEEL
from numweld.wheels.links import Link
from numweld.wheels.web import get

# Given a file's name and size, opens a display that is told the size of each piece as it arrives.
Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], object]]]

_CHUNK = 1 << 18
_KEEP_SECONDS = 30 * 24 * 3600


def fetch(link: Link, progress: Progress) -> tuple[Path, bool]:
    """The wheel as a local file, its hash checked where the source gave one, and whether it had to be downloaded."""
    if link.path:
        _check_hash(link, link.path)
        return link.path, False
    if link.digest and (cached := _cached(link, link.digest)):
        with suppress(WheelError):
            _check_hash(link, cached)
            return cached, False
    with get(link.fetch_url or link.url, link.credential, "application/octet-stream, */*;q=0.1") as response:
        # With no hash, only the server can say whether the file at this address is still the one in the cache.
        stamp = response.headers.get("ETag") or response.headers.get("Last-Modified")
        identity = link.digest or (link.url, stamp, response.length)
        if not link.digest and stamp and (cached := _cached(link, identity)):
            return cached, False
        target = _place(link, identity)
        _save(link, response, target, progress)
    _drop_unused()
    return target, True


def discard(link: Link, path: Path) -> None:
    """Removes a download that proved to be damaged. A user's own file is never touched."""
    if link.path is None:
        shutil.rmtree(path.parent, ignore_errors=True)


def _root() -> Path:
    return settings.CACHE_DIR.get() / "wheels"


def _place(link: Link, identity: object) -> Path:
    return _root() / hashlib.sha256(repr(identity).encode()).hexdigest()[:32] / link.name.filename


def _cached(link: Link, identity: object) -> Path | None:
    path = _place(link, identity)
    if not path.is_file():
        return None
    with suppress(OSError):  # A read-only cache can still be read.
        path.parent.touch()
    return path


def _save(link: Link, response: HTTPResponse, target: Path, progress: Progress) -> None:
    filename, expected, received = link.name.filename, response.length, 0
    oversized = WheelError(f"{filename} is oversized: the limit for a wheel is {format_size(LARGEST_WHEEL)}")
    if (expected or 0) > LARGEST_WHEEL:
        raise oversized
    _root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_root(), prefix="partial-") as folder:
        partial = Path(folder) / filename
        with partial.open("wb") as file, progress(filename, expected) as advance:
            try:
                while chunk := response.read(_CHUNK):
                    received += file.write(chunk)
                    advance(len(chunk))
                    if received > LARGEST_WHEEL:
                        raise oversized
                whole = expected in (None, received)
            except (IncompleteRead, ConnectionError, TimeoutError):
                whole = False
        if not whole:
            total = f" of {format_size(expected)}" if expected else ""
            raise WheelError(f"the download of {filename} was cut after {format_size(received)}{total}: try again")
        _check_hash(link, partial)
        target.parent.mkdir(exist_ok=True)
        partial.replace(target)


def _check_hash(link: Link, path: Path) -> None:
    if link.digest is None:
        return
    algorithm, expected = link.digest
    with path.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    if found != expected:
        raise WheelError(f"{path.name} has the wrong hash: the source gives {algorithm} {expected}, and it has {found}")


def _drop_unused() -> None:
    for folder in _root().iterdir():
        with suppress(OSError):  # Another process may be doing the same.
            if time.time() - folder.stat().st_mtime > _KEEP_SECONDS:
                shutil.rmtree(folder)
