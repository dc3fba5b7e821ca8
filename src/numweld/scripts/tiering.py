"""Starts a script's tiers (see `lazy/tiers.py`), and ends them where its counts would depend on timing."""

import functools
import os
import sys
import threading

from numweld import settings, thresholds
from numweld._native import config
from numweld.scripts.device_name import usable_gpu

# They can take an array's address on a GPU, which a small array has only there.
GPU_LIBRARIES = frozenset("cuda cudf cupy cupyx jax mpi4py numba pycuda taichi tensorflow torch triton warp".split())  # noqa: SIM905
_began_on_gpu = False


def keep_on_a_named_gpu() -> None:
    """The script has imported one of `GPU_LIBRARIES`."""
    if _began_on_gpu:
        config.end_tiers()
        config.small = 0


def begin(on_numpy: bool) -> None:
    """Do nothing where the settings ask for a way of fusing or a limit, which only kernels' work keeps to."""
    if settings.FUSE.get() != "auto" or settings.MEMORY_LIMIT.is_set():
        return
    global _began_on_gpu
    config.is_tiered, config.on_numpy, _began_on_gpu = True, on_numpy, not on_numpy
    if not on_numpy or usable_gpu():  # the arrays, which read these, are not loaded yet
        thresholds.ALWAYS_FUSED = thresholds.ALWAYS_ON_A_GPU
    else:
        thresholds.SMALL = thresholds.SMALL_IN_TIERS
    start = threading.Thread.start

    @functools.wraps(start)
    def start_thread(thread: threading.Thread) -> None:
        if not thread.name.startswith("numweld"):
            config.end_tiers()
            if selection := sys.modules.get("numweld.runtime.selection"):
                selection.wake_default()  # or the thread could meet a GPU that is half awake
        start(thread)

    # Threads would add to the counts in any order, and a pool's worker gets whichever task is next.
    threading.Thread.start = start_thread  # type: ignore[method-assign,assignment]
    os.register_at_fork(after_in_child=config.end_tiers)
