"""CuPy's memory pools. On a GPU they are CuPy's own, which numweld allocates from; on the CPU, numweld's one pool."""

from typing import Any

import numpy

from numweld.control import memory
from numweld.lazy import pending
from numweld.scripts.cupy_api import bridge
from numweld.scripts.cupy_api.provider import cupy_for, has_gpu


class _GpuPool(bridge.Proxy):
    """Pending arrays take no memory, so they are computed before the pool is asked anything."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        pending.compute_all(spare_expansions=False)
        return super().__getattr__(name)


class _CpuPool:
    def __init__(self, allocator: Any = None) -> None:
        pass

    def _stats(self) -> memory.Stats:
        pending.compute_all(spare_expansions=False)
        return memory.stats()

    def malloc(self, size: int) -> Any:
        return numpy.empty(size, numpy.uint8)

    def used_bytes(self) -> int:
        return self._stats().used

    def free_bytes(self) -> int:
        return self._stats().cached

    def total_bytes(self) -> int:
        return self.used_bytes() + self.free_bytes()

    def get_limit(self) -> int:
        return memory.stats().limit or 0

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        memory.set_limit((size if fraction is None else int(fraction * memory.stats().total)) or None)

    def free_all_blocks(self, stream: Any = None) -> None:
        memory.release_cached()


class _CpuPinnedPool(_CpuPool):
    """Nothing is pinned where there is no GPU."""

    def n_free_blocks(self) -> int:
        return 0

    def free_all_blocks(self, stream: Any = None) -> None:
        pass


def _set_allocator(allocator: Any = None) -> None:
    from numweld.runtime.cuda.device import CudaDevice

    cupy = cupy_for("An allocator")
    pending.compute_all(spare_expansions=False)  # each array gets the allocator that it was made under
    cupy.cuda.set_allocator(bridge.original(allocator))
    CudaDevice.malloc = staticmethod(cupy.cuda.alloc)


def names() -> tuple[dict[str, Any], dict[str, Any]]:
    """What `cupy` and `cupy.cuda` have for memory."""
    if has_gpu():
        return {"get_default_memory_pool": lambda: _GpuPool(cupy_for("A pool").get_default_memory_pool())}, {
            "MemoryPool": lambda *args: _GpuPool(cupy_for("A pool").cuda.MemoryPool(*map(bridge.original, args))),
            "set_allocator": _set_allocator,
            "set_pinned_memory_allocator": lambda allocator=None: cupy_for("A pool").cuda.set_pinned_memory_allocator(
                bridge.original(allocator)
            ),
            # NumPy reads it as a buffer, which a proxy is not.
            "alloc_pinned_memory": lambda size: cupy_for("Pinned memory").cuda.alloc_pinned_memory(size),
        }
    return {"get_default_memory_pool": _CpuPool, "get_default_pinned_memory_pool": _CpuPinnedPool}, {
        "MemoryPool": _CpuPool,
        "PinnedMemoryPool": _CpuPinnedPool,
        "set_allocator": lambda allocator=None: None,
        "set_pinned_memory_allocator": lambda allocator=None: None,
        "alloc_pinned_memory": _CpuPool().malloc,
    }
