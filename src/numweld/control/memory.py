"""`numweld.memory`: what a device's pool holds, its limit, and where its memory comes from.

Each function acts on the current device unless it is given another.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from numweld.control.devices import Device
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.lazy.tape import tape
from numweld.runtime import device as runtime
from numweld.runtime import selection
from numweld.settings import parse_size

__all__ = ["Stats", "allocator", "pinned_allocator", "release_cached", "set_allocator", "set_limit", "stats"]

_allocators: dict[runtime.Device, Callable[[int], object] | None] = {}


class Stats(NamedTuple):
    """In bytes. Pending arrays take no memory until they are computed."""

    used: int  # by live arrays
    cached: int  # freed blocks that are kept for reuse
    pinned: int  # host memory for staging copies, and for spilled arrays
    limit: int | None
    total: int  # all that the device has


def _device(name: str | int | None) -> runtime.Device:
    return selection.device_named(Device(name))


def stats(device: str | int | None = None) -> Stats:
    own = _device(device)
    return Stats(*own.memory_in_use(), own.pinned_bytes(), own.limit, own.properties()["memory"])


def set_limit(size: str | int | None, device: str | int | None = None) -> None:
    """Allow so many bytes, as in 2_000_000_000 or "2GB"; None lifts the limit. A lease's share still applies."""
    _device(device).limit = None if size is None else parse_size(size)


def release_cached(device: str | int | None = None) -> None:
    """Give freed blocks, staging memory and FFT plans back to the system."""
    gc.collect()
    with lock:
        _device(device).release_cached()


def set_allocator(allocate: Callable[[int], object] | None, device: str | int | None = None) -> None:
    """Take new arrays' memory from `allocate(nbytes)`, or from the pool again if that is None.

    It returns an owner of that many bytes, aligned to 16, which is dropped when they are no longer needed. For a GPU
    the owner has a `ptr` or `__cuda_array_interface__`; for the CPU it is a writable buffer.
    """
    if allocate is not None and not callable(allocate):
        raise TypeError(f"An allocator is a function from a number of bytes to memory, not {type(allocate).__name__}.")
    own = _device(device)
    with lock:
        if tape.stream is not None and tape.stream.device is own:
            pending.compute_all(spare_expansions=False)  # each array gets the allocator that it was made under
        own.set_allocator(allocate)
        _allocators[own] = allocate


@contextmanager
def allocator(allocate: Callable[[int], object] | None, device: str | int | None = None) -> Iterator[None]:
    """`set_allocator` for the length of a `with` block."""
    name = Device(device)
    before = _allocators.get(_device(name))
    set_allocator(allocate, name)
    try:
        yield
    finally:
        try:
            set_allocator(before, name)
        finally:
            _device(name).set_allocator(before)


def pinned_allocator(nbytes: int) -> object:
    """An allocator of pinned host memory, for arrays larger than the GPU. Kernels reach it at the link's speed."""
    return selection.current_stream().device.allocate_on_host(nbytes)
