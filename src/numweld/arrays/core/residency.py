"""Where an array's memory is, on its device or on the host, and NumPy's views of it."""

from collections.abc import Iterable
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays.core.array import Array, claim, over, root
from numweld.arrays.core.layouts import Layout
from numweld.errors import DeviceError
from numweld.lazy.lock import lock
from numweld.runtime import selection
from numweld.runtime.device import Device


def device_of(arrays: Iterable[Array]) -> Device | None:
    """The one GPU that any of them is on, else the CPU; None if all are wrappers."""
    device = None
    for x in arrays:
        if x._host is None:
            own = x._storage.device
            if device is None or device.is_host:
                device = own
            elif own is not device and not own.is_host:
                raise DeviceError(
                    f"One operation was given arrays on both {device.name} and {own.name}. "
                    f'Move one first, as in x.to_device("{device.name}").'
                )
    return device


def home_of(x: Array) -> Device:
    """The device that `x` belongs to. A wrapper belongs wherever small arrays are being left on the host."""
    if x._host is None:
        return x._storage.device
    device = selection.current_device()
    return device if selection.is_default_kind(device) else selection.default_device()


def is_at_home(x: Array, device: Device) -> bool:
    """Whether kernels on `device` work on the storage of `x` itself, rather than on a copy of its elements."""
    if x._host is not None or x._storage.device is not device:
        return False
    host = x._storage.host
    return host is None or (not x._storage.is_shared() and (device.is_host or 2 * x._layout.nbytes >= host.nbytes))


def host_view(x: Array) -> NDArray[Any]:
    """The elements of `x` on the host, to be used at once and never kept. Hold the lock to write to them."""
    if x._host is not None:
        return x._host
    x._storage.settle()
    with lock:
        return x._layout.over(x._storage.to_host(), x._offset)


def lend(x: Array) -> NDArray[Any]:
    """The elements of `x` for others to keep and change. While they do, its operations are not deferred."""
    return x._host if x._host is not None else x._layout.over(x._storage.lend(), x._offset)


def is_on_host(x: Array) -> bool:
    return x._host is not None or x._storage.host is not None


def is_in_host_memory(x: Array) -> bool:
    """Whether NumPy could have its values with no work and no copy."""
    if is_on_host(x):
        return True
    node = x._storage.node
    return node is not None and node.buffer is not None and x._storage.device.is_host and can_lend(x)


def is_shared(x: Array) -> bool:
    """Whether code that numweld cannot see may change its values."""
    return x._host is not None or x._storage.is_shared()


def can_lend(x: Array) -> bool:
    """False for GPU memory whose address another library has."""
    return x._host is not None or x._storage.can_move_to_host()


def view(x: Array, layout: Layout, distance: int) -> Any:
    """A view of the storage of `x`. One that kernels cannot address is left to NumPy."""
    offset = x._offset + distance
    if not layout.size:
        return claim(layout.over(numpy.empty(layout.span, numpy.uint8), -layout.low))
    if (layout.regular or layout.has_records) and not offset % layout.itemsize:
        return over(x._storage, layout, offset, root(x))
    return claim(layout.over(x._storage.lend(), offset))


def check_not_freed(x: Array) -> None:
    if x._host is None:
        x._storage.check()


def free(x: Array) -> None:
    """Release this array's memory now. Any later use of it, or of a view of it, is an error.

    A small array is NumPy's own, and others may hold its address, so it is left as it is.
    """
    if x._host is None:
        x._storage.free()
