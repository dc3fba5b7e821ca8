"""A pool's worker uses only its share of the cores.

No pool tells its workers how many they are. But they are all children of one process, so each counts its siblings.
"""

import functools
import os
import sys
import time
from pathlib import Path

from numweld import cgroups, settings
from numweld.hardware import processes

_COUNTS_A_SECOND = 4  # a pool may start its workers one by one


def share_of(threads: int) -> int:
    """How many of `threads` to use now. NUMWELD_THREADS, if it is set, is for each process."""
    module = sys.modules.get("multiprocessing.process")
    if module is None or module.parent_process() is None:
        return threads
    return min(threads, _share(os.getpid(), int(time.monotonic() * _COUNTS_A_SECOND)))


@functools.lru_cache(1)
def _share(pid: int, period: int) -> int:
    if os.environ.get(settings.THREADS.name):
        return settings.THREADS.get()
    parent = os.getppid()
    lists = [
        processes.proc_file(parent, f"task/{task.name}/children") for task in Path(f"/proc/{parent}/task").glob("*")
    ]
    commands = [processes.proc_file(int(sibling), "cmdline") for sibling in b" ".join(lists).split()]
    workers = [command for command in commands if command and b"resource_tracker" not in command]
    return max(1, cgroups.usable_cores() // max(1, len(workers)))
