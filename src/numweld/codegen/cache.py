"""The disk cache of compiled kernels. It is disposable: whatever cannot be read or written is compiled again."""

import contextlib
import hashlib
import os
from pathlib import Path

from numweld import settings

_DIGEST = 32
_SUFFIX = ".kernel"
_TRIMS_PER_CAP = 60  # on average, while as many bytes are written as the cap allows


def key(compiler: str, source: str) -> str:
    return hashlib.sha256(f"{compiler}\0{source}".encode()).hexdigest()


def read(compiler: str, source: str) -> bytes | None:
    path = _path(compiler, source)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    binary = content[_DIGEST:]
    if content[:_DIGEST] != _checksum(path, binary):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used go first
    return binary


def write(compiler: str, source: str, binary: bytes) -> None:
    path = _path(compiler, source)
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary = path.with_name(f"unfinished-{os.urandom(8).hex()}{_SUFFIX}")  # `tempfile` is slow to import
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_checksum(path, binary) + binary)
            os.replace(temporary, path)
        except OSError:
            os.unlink(temporary)
            raise
        _keep_within_cap(path, _DIGEST + len(binary))


def _path(compiler: str, source: str) -> Path:
    return settings.CACHE_DIR.get() / "kernels" / (key(compiler, source) + _SUFFIX)


def _checksum(path: Path, binary: bytes) -> bytes:
    """The checksum covers the file's name too, to detect one entry copied over another."""
    return hashlib.sha256(path.name.encode() + binary).digest()


def _keep_within_cap(written: Path, added: int) -> None:
    """Trim to nine tenths of the cap. Listing a full folder is slow, so entries draw lots for it, by their hashes."""
    cap, folder = settings.CACHE_SIZE.get(), written.parent
    if int(written.name[:8], 16) * cap >= _TRIMS_PER_CAP * added << 32:
        return
    entries = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):
            facts = path.stat()
            entries.append((facts.st_mtime_ns, facts.st_size, path))
    excess = sum(size for _, size, _ in entries) - (cap - cap // 10)
    for _, size, path in sorted(entries):
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= size
