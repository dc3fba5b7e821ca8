"""The processor time and memory that this process may really use. A container sees the whole host's, and gets less."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_ROOT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that it may run on, or fewer if a quota allows less time than they have."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas()])


def usable_memory() -> int:
    files = [folder / name for folder in _folders("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(n for f in files for n in _numbers(f))])


@functools.cache
def _quotas() -> list[int]:
    """In cores. They are read once, since every call that shares its work among threads asks."""
    pairs = [
        _numbers(x / "cpu.max") or _numbers(x / "cpu.cfs_quota_us", x / "cpu.cfs_period_us") for x in _folders("cpu")
    ]
    return [math.ceil(pair[0] / pair[1]) for pair in pairs if len(pair) == 2 and min(pair) > 0]


def _folders(controller: str) -> Iterator[Path]:
    """This process's group and those above it, under version 1 or 2. A container may see its own as the root."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (_ROOT / controllers / folder for folder in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Empty if a file is missing, or says "max"."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
