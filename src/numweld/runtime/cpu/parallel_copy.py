"""A parallel memcpy on spinning threads, for copies too short to repay starting or waking a thread."""

import ctypes
import functools

from numweld import settings
from numweld.runtime.cpu import linker, thread_pool_source
from numweld.runtime.cpu.thread_pool import ThreadPool

_MOST_THREADS = 4  # more would share a core with the Python thread, and slow it by spinning
_PIECE = 128 << 10
_NAMES = "numweld_lead_copy", "numweld_help_copy"
_COPY = """
declare ptr @memcpy(ptr, ptr, i64)

define void @numweld_copy(ptr %ends, i64 %start, i64 %stop) {
  %both = load { ptr, ptr }, ptr %ends
  %target = extractvalue { ptr, ptr } %both, 0
  %source = extractvalue { ptr, ptr } %both, 1
  %to = getelementptr i8, ptr %target, i64 %start
  %from = getelementptr i8, ptr %source, i64 %start
  %size = sub i64 %stop, %start
  call ptr @memcpy(ptr %to, ptr %from, i64 %size)
  ret void
}
"""


@functools.cache
def _pool() -> tuple[ThreadPool, int]:
    linker.build(thread_pool_source.source(*_NAMES) + _COPY)
    pool = ThreadPool(min(_MOST_THREADS, settings.THREADS.get()), *map(linker.address, _NAMES))
    return pool, linker.address("numweld_copy")


def copy(target: int, source: int, nbytes: int) -> None:
    """Not reentrant, and `nbytes` must be positive. The first call loads LLVM."""
    pool, function = _pool()
    ends = (ctypes.c_void_p * 2)(target, source)
    pool.run(function, ctypes.addressof(ends), nbytes, _PIECE)
