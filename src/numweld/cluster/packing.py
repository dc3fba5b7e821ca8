"""`pack` and `unpack`: between a list of arrays and one flat buffer, in one launch."""

import numbers
from collections.abc import Iterable
from typing import Any, cast

import numpy
from numpy.typing import DTypeLike, NDArray

from numweld.arrays.core import device_memory, layouts, residency, values
from numweld.arrays.core.addresses import Addresses
from numweld.arrays.core.array import Array, wrap
from numweld.cluster import lists
from numweld.cluster.lists import ArrayList
from numweld.codegen import table_copy
from numweld.control.protocols import HostOrGpuArray
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.runtime import activity, selection
from numweld.runtime.device import Device, DType, Stream
from numweld.runtime.sites import user_site


def pack(
    arrays: Iterable[HostOrGpuArray | None], dtype: DTypeLike | None = None, *, scale: float = 1.0
) -> NDArray[Any]:
    """The elements of `arrays` in C order, end to end and times `scale`, as one new flat array.

    `dtype` is a float type, by default the widest in the list. Empty arrays and None take no room.
    """
    items = lists.checked_list(arrays)
    chosen = items.packing.widest if dtype is None else lists.float_type(dtype)
    return cast("NDArray[Any]", gather(items, chosen, _real(scale), device_for(items.arrays)))


def unpack(buffer: HostOrGpuArray, arrays: Iterable[HostOrGpuArray | None], scale: float = 1.0) -> None:
    """Write a packed `buffer`, times `scale`, into `arrays`, which have the shapes that it was packed from."""
    items, flat = lists.checked_list(arrays), lists.as_array(buffer, "The buffer")
    lists.float_type(flat.dtype)
    items.packing.check_writeable()
    if flat.shape != (items.packing.size,):
        raise ValueError(
            f"These arrays need a flat buffer of {items.packing.size} elements, and this one has shape {flat.shape}."
        )
    scatter(flat, items, _real(scale), device_for([flat, *items.arrays]))


def device_for(arrays: list[Array]) -> Device:
    """The GPU that any of them is on, else the CPU if any is there, else the current device."""
    return residency.device_of(arrays) or selection.current_stream().device


def gather(items: ArrayList, dtype: DType, scale: float, device: Device) -> Array:
    if not items.arrays:
        return wrap(numpy.empty(0, dtype))
    layout = layouts.dense((items.packing.size,), dtype)
    with lock:
        stream = selection.stream_on(device)
        pending.begin(stream)
        sources = Addresses(items.arrays, stream, writing=False)
        with stream:
            buffer = stream.allocate(layout.nbytes)
            addresses = sources.find()
            table = lists.table(items.packing, sources.staged)
            _launch("pack", stream, table, table.with_addresses(addresses), buffer.address, dtype, scale, items)
        return device_memory.array_over(buffer, layout)


def scatter(flat: Array, items: ArrayList, scale: float, device: Device) -> None:
    if not items.arrays:
        return
    if flat.size > 1 and flat.strides != (flat.itemsize,):
        flat = flat.copy()
    with lock:
        stream, packing = selection.stream_on(device), items.packing
        pending.begin(stream)
        if not residency.is_at_home(flat, device) and not device.is_host:
            flat = values.upload(values.peek(flat), device)
        elif not residency.is_at_home(flat, device):
            flat = wrap(values.peek(flat))
        source = Addresses([flat], stream, writing=False)
        targets = Addresses(items.arrays, stream, writing=True)
        with stream:
            addresses, (start,) = targets.find(), source.find()
            table = lists.table(packing, targets.staged)
            words = table.with_addresses(addresses)
            firsts = words[: table.arrays]
            if ((firsts + packing.lows < start + flat.nbytes) & (firsts + packing.highs > start)).any():
                # The arrays may be views of the buffer, which must not change while it is read.
                flat = gather(lists.checked_list([flat]), flat.dtype, 1.0, device)
                source = Addresses([flat], stream, writing=False)
                (start,) = source.find()
            _launch("unpack", stream, table, words, start, flat.dtype, scale, items)
            targets.deliver()


def _launch(
    name: str,
    stream: Stream,
    table: table_copy.Table,
    words: Any,
    flat: int,
    dtype: DType,
    scale: float,
    items: ArrayList,
) -> None:
    on_device, site = stream.take(words.view(numpy.uint8)), user_site()
    call = table_copy.prepare(stream, table, on_device.address, flat, dtype.itemsize, name == "pack", scale)
    activity.recent_launches.append((name, site))
    with activity.doing("kernel", name, items.packing.nbytes + table.size * dtype.itemsize, stream, site):
        stream.launch(*call)


def _real(scale: Any) -> float:
    if not isinstance(scale, (float, numbers.Real)):
        raise TypeError(f"A scale is a real number, not a {type(scale).__name__}.")
    return float(scale)
