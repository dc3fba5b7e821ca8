"""Pinned host memory for the buffers that a GPU has no room for. Pinning is slow, so freed blocks are reused."""

import mmap
from contextlib import suppress
from typing import Any

import cupy
import numpy

from numweld import cgroups, settings
from numweld.runtime.threads import parallel_map

_runtime = cupy.cuda.runtime
_NO_MEMORY = 2  # cudaErrorMemoryAllocation
_PORTABLE_AND_MAPPED = 3
_MADV_WIPEONFORK = 18  # a forked child gets blank pages, so that the pinned ones are neither copied nor moved
_TOUCHED_AT_A_TIME = 1 << 26


class _Pinned:
    """CUDA's own allocator fills small pages on one core. Huge pages, touched by all cores, take a seventh as long."""

    def __init__(self, nbytes: int) -> None:
        self._memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE)
        for advice in (mmap.MADV_HUGEPAGE, _MADV_WIPEONFORK):
            with suppress(OSError):  # not every kernel has them
                self._memory.madvise(advice)
        memory = numpy.frombuffer(self._memory, numpy.uint8)
        parts = [memory[k : k + _TOUCHED_AT_A_TIME : mmap.PAGESIZE] for k in range(0, nbytes, _TOUCHED_AT_A_TIME)]
        parallel_map(lambda part: part.fill(0), parts, settings.THREADS.get())
        _runtime.hostRegister(memory.ctypes.data, nbytes, _PORTABLE_AND_MAPPED)
        self._registered, self._gpu = memory.ctypes.data, cupy.cuda.Device()
        self.address = _runtime.pointerGetAttributes(self._registered).devicePointer

    def __del__(self) -> None:
        try:
            self._gpu.synchronize()  # queued work may still use it
            _runtime.hostUnregister(self._registered)
        except Exception:  # it was never pinned, the device has faulted, or this is a forked child
            return


class SpillPool:
    """One of CuPy's pools, so that a block is reused in the order of its stream, as the GPU's own are."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        self._pool = cupy.cuda.MemoryPool(self._pin)
        self._pool.set_limit(size=0)

    def allocate(self, nbytes: int) -> Any:
        return self._pool.malloc(nbytes)

    def pinned_bytes(self) -> int:
        return self._pool.total_bytes()

    def release(self) -> None:
        self._pool.free_all_blocks()

    def _pin(self, nbytes: int) -> Any:
        """The pool answers CUDA's own error by freeing its spare blocks, and asks again before it gives up."""
        if nbytes > cgroups.spare_memory():
            raise _runtime.CUDARuntimeError(_NO_MEMORY)
        try:
            pinned = _Pinned(nbytes)
        except (OSError, _runtime.CUDARuntimeError) as refusal:
            raise _runtime.CUDARuntimeError(_NO_MEMORY) from refusal
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(pinned.address, nbytes, pinned, self._ordinal), 0)


def is_on_host(address: int) -> bool:
    return _runtime.pointerGetAttributes(address).type == _runtime.memoryTypeHost
