"""Where an array's memory is, on its device or on the host, and NumPy's views of it."""

from collections.abc import Iterable
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays.core import layouts
from numweld.arrays.core.array import Array, base_and_views, become, over, root, wrap
from numweld.arrays.core.config import config, small_on
from numweld.arrays.core.layouts import Layout
from numweld.errors import DeviceError
from numweld.graph.node import FUSABLE
from numweld.lazy.lock import lock
from numweld.lazy.storage import Storage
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
    device = selection.current_stream().device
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
    found = x._host_view[0]
    if found is None:
        x._storage.settle()
        with lock:
            found = x._layout.over(x._storage.to_host(), x._offset)
            x._host_view = x._storage.share_view(found)
    return found


def at_rest(x: Array) -> NDArray[Any] | None:
    """As `host_view` for a small array that is on the host, even as part of a large one; None for any other."""
    host = x._host
    if host is not None:
        return host if host.size < config.small else None
    storage, layout = x._storage, x._layout
    host = storage.host
    return layout.over(host, x._offset) if host is not None and layout.size < small_on(storage.device) else None


def lend(x: Array) -> NDArray[Any]:
    """The elements of `x` for others to keep and change. While they do, its operations are not deferred."""
    return x._host if x._host is not None else x._layout.over(x._storage.lend(), x._offset)


def is_on_host(x: Array) -> bool:
    return x._host is not None or x._storage.host is not None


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
        empty = layout.over(numpy.empty(layout.span, numpy.uint8), -layout.low)
        return wrap(empty, root(x)) if layout.dtype in FUSABLE else empty
    if layout.regular and not offset % layout.itemsize:
        return over(x._storage, layout, offset, x if x._base is None else x._base)
    host = layout.over(x._storage.lend(), offset)
    return wrap(host, root(x)) if layout.dtype in FUSABLE else host


def check_not_freed(x: Array) -> None:
    if x._host is None:
        x._storage.check()


def free(x: Array) -> None:
    """Release this array's memory now. Any later use of it, or of a view of it, is an error."""
    if x._host is None:
        return x._storage.free()
    freed = Storage(selection.device_named("cpu"))
    for member in base_and_views(x):
        if member._host is not None:
            become(member, over(freed, layouts.layout_of(member._host)))
