"""Give one process of a job a device of its own: a leased GPU, or its share of the CPU's cores."""

import os
from typing import Any

from numweld import cgroups, settings
from numweld.control.leasing import lease
from numweld.hardware import gpus
from numweld.runtime import selection


def lease_gpu(name: str, **request: Any) -> lease | None:
    """Lease a GPU and make it current in this thread, unless a device has been chosen already.

    With none free, `NUMWELD_DEVICE=cuda` is an error and `auto` takes the CPU.
    """
    asked = settings.DEVICE.get()
    if asked not in ("auto", "cuda") or selection.current.preferred or not gpus.visible_gpus():
        return None
    return lease(name, 1, fallback="cpu" if asked == "auto" else None, **request)


def cores() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def share_cores(processes: int) -> None:
    """Use an equal share of the cores among `processes`, unless NUMWELD_THREADS is set."""
    if not os.environ.get(settings.THREADS.name):
        cpu: Any = selection.device_named("cpu")
        cpu.threads = max(1, cgroups.usable_cores() // processes)
