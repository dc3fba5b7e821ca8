"""A parallel memcpy on spinning threads, for copies too short to repay starting or waking a thread."""

import ctypes
import functools

from numweld import settings
from numweld._native import COPY_KERNEL
from numweld.runtime.cpu.thread_pool import pool

_MOST_THREADS = 4  # more would share a core with the Python thread, and slow it by spinning
_PIECE = 128 << 10


@functools.cache
def _threads() -> int:
    return min(_MOST_THREADS, settings.THREADS.get())


def copy(target: int, source: int, nbytes: int) -> None:
    ends = (ctypes.c_void_p * 2)(target, source)
    pool.run(COPY_KERNEL, ctypes.addressof(ends), nbytes, _PIECE, _threads())
