"""Starts a script on NumPy (see `lazy/tiers.py`), and ends the tiers where its counts would depend on timing."""

import functools
import os
import threading

from numweld import settings, thresholds
from numweld._native import config


def begin() -> None:
    """Do nothing where the settings ask for a GPU, a way of fusing or a limit, which only kernels' work keeps to."""
    if settings.DEVICE.get() != "cpu" or settings.FUSE.get() != "auto" or settings.MEMORY_LIMIT.is_set():
        return
    config.is_tiered = config.on_numpy = True
    thresholds.SMALL = thresholds.SMALL_IN_TIERS  # the arrays are not loaded yet
    start = threading.Thread.start

    @functools.wraps(start)
    def start_thread(thread: threading.Thread) -> None:
        if not thread.name.startswith("numweld"):
            config.end_tiers()
        start(thread)

    # Threads would add to the counts in any order, and a pool's worker gets whichever task is next.
    threading.Thread.start = start_thread  # type: ignore[method-assign,assignment]
    os.register_at_fork(after_in_child=config.end_tiers)
