"""A pool's worker uses only its share of the cores.

No pool tells its workers how many they are. But they are all children of one process, so each counts its siblings.
"""

import functools
import os
import sys
import time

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
    siblings = [each.pid for each in processes.all_processes() if each.parent == parent]
    workers = [each for each in siblings if b"resource_tracker" not in processes.proc_file(each, "cmdline")]
    return max(1, cgroups.usable_cores() // max(1, len(workers)))
