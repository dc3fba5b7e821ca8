"""Pinned host memory for the buffers that a GPU has no room for. Pinning is slow, so freed blocks are reused."""

from typing import Any

import cupy

from numweld import cgroups

_runtime = cupy.cuda.runtime
_NO_MEMORY = 2  # cudaErrorMemoryAllocation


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
        pinned = cupy.cuda.PinnedMemory(nbytes, _runtime.hostAllocPortable | _runtime.hostAllocMapped)
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(pinned.ptr, nbytes, pinned, self._ordinal), 0)


def is_on_host(address: int) -> bool:
    return _runtime.pointerGetAttributes(address).type == _runtime.memoryTypeHost
