"""The processor time and memory that this process may really use. A container sees the whole host's, and gets less."""

import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_MEMORY = Path("/proc/meminfo")
_ROOT = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that it may run on, or fewer if a quota allows less time than they have."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas()])


def usable_memory() -> int:
    files = [folder / name for folder in _folders("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(n for f in files for n in _numbers(f))])


def spare_memory() -> int:
    """What it could pin now, leaving an eighth of its memory free. Pinning too much would have it killed."""
    usable, free = usable_memory(), []
    with suppress(OSError):
        free += [1024 * int(x.split()[1]) for x in _MEMORY.read_text().splitlines() if x.startswith("MemAvailable:")]
    for folder in _folders("memory"):
        for names in (("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes")):
            if found := _numbers(*(folder / name for name in names)):
                free.append(found[0] - found[1] + _cached_files(folder))
    return min([usable, *free]) - usable // 8


def _cached_files(folder: Path) -> int:
    """Bytes that a group is charged for, and that the system would take back before killing anything."""
    with suppress(OSError):
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        return int(counts.get("total_inactive_file", counts.get("inactive_file", 0)))
    return 0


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
