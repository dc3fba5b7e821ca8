"""Every `NUMWELD_*` environment variable, with its default and the way it is read."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from numweld import cgroups
from numweld.errors import SettingError

T = TypeVar("T")

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


class Setting(Generic[T]):
    """One variable. Unset and empty both mean the default."""

    def __init__(self, name: str, parse: Callable[[str], T], default: Callable[[], T]) -> None:
        self.name = name
        self._parse = parse
        self._default = default
        REGISTRY[name] = self

    def is_set(self) -> bool:
        return bool(os.environ.get(self.name, "").strip())

    def get(self) -> T:
        text = os.environ.get(self.name, "").strip()
        if not text:
            return self._default()
        try:
            return self._parse(text)
        except ValueError as error:
            raise SettingError(f"{self.name}={text!r} is not valid: {error}") from None


REGISTRY: dict[str, Setting[Any]] = {}


def check_all() -> None:
    """Raise for a bad setting now, and not in the middle of a script."""
    for setting in REGISTRY.values():
        if setting.is_set():
            setting.get()


def parse_size(size: str | int) -> int:
    """Bytes in a size such as "512MiB" or "2GB". GB is 10**9 and GiB is 2**30."""
    match = _SIZE.fullmatch(str(size))
    if match is None:
        raise SettingError(f"expected a size such as 512MB or 2GiB, got {size!r}")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def format_size(size: float) -> str:
    """A size as people say it, in the decimal units that `parse_size` reads."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.4g} TB"


def _one_of(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if re.fullmatch(pattern, text.lower()) is None:
            raise ValueError(f"expected {expected}")
        return text.lower()

    return parse


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ValueError(f"expected a whole number, {least} or more")
        return int(text)

    return parse


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _user_cache() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("numweld")


DEVICE = Setting("NUMWELD_DEVICE", _one_of(r"auto|cpu|cuda(:\d+)?", "auto, cpu, cuda or cuda:N"), lambda: "auto")
FUSE = Setting("NUMWELD_FUSE", _one_of("auto|always|never", "auto, always or never"), lambda: "auto")
DEBUG = Setting("NUMWELD_DEBUG", _whole(0), lambda: 0)
VERIFY = Setting("NUMWELD_VERIFY", _whole(0), lambda: 0)
THREADS = Setting("NUMWELD_THREADS", _whole(1), cgroups.usable_cores)
CACHE_DIR = Setting("NUMWELD_CACHE_DIR", _path, _user_cache)
CACHE_SIZE = Setting("NUMWELD_CACHE_SIZE", parse_size, lambda: 10**9)
MEMORY_LIMIT: Setting[int | None] = Setting("NUMWELD_MEMORY_LIMIT", parse_size, lambda: None)
SPILL = Setting("NUMWELD_SPILL", _one_of("auto|always|never", "auto, always or never"), lambda: "auto")
INVENTORY: Setting[Path | None] = Setting("NUMWELD_INVENTORY", _path, lambda: None)
LEASE_DIR: Setting[Path | None] = Setting("NUMWELD_LEASE_DIR", _path, lambda: None)
LIMITS: Setting[Path | None] = Setting("NUMWELD_LIMITS", _path, lambda: None)

# Set by numweld for its own child processes, never by users.
LEASE_PARENT = Setting("NUMWELD_LEASE_PARENT", str, lambda: "")
WATCHDOG = Setting("NUMWELD_WATCHDOG", str, lambda: "")
REDIRECT = Setting("NUMWELD_REDIRECT", str, lambda: "")
