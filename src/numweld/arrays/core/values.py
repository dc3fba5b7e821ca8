"""An array's values in another place: on a device, as a new array made of nodes, or on the host."""

import functools
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from types import FrameType
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld import thresholds
from numweld.arrays.core import layouts, ownership, residency, snapshots, structured
from numweld.arrays.core.array import Array, classes, over
from numweld.arrays.core.config import config
from numweld.arrays.core.layouts import Layout
from numweld.arrays.core.reading import locate, read_along
from numweld.arrays.core.recording import Recipe, record, store
from numweld.arrays.core.residency import is_at_home
from numweld.graph.library import LibraryCall, Strided
from numweld.graph.node import Node, cast, op
from numweld.lazy import pending, tiers
from numweld.lazy.flush import flush
from numweld.lazy.lock import lock
from numweld.lazy.storage import Storage, for_good
from numweld.lazy.tape import tape
from numweld.runtime import host_memory, selection
from numweld.runtime.device import Device, Stream
from numweld.runtime.sites import user_site

_HELD_BY_A_CALL = 3  # references: the caller's stack, the tuple of arguments, and `getrefcount`


def bring(x: Array, device: Device, size: int) -> Array:
    """`x`, or its present values, in a storage on `device`, for an operation over `size` elements."""
    if is_at_home(x, device):
        return x
    host = peek(x)
    if (
        device.is_host
        and host.size >= max(thresholds.SMALL, size // 4)
        and host.flags.aligned
        and layouts.layout_of(host).regular
    ):
        alias = ownership.foreign(host, device)  # reading it at once costs no more than copying it
        alias._storage.value().owner = for_good
        return alias
    return (
        snapshots.of(x, device)
        if x._host is not None and host.size < config.small and all(host.strides)
        else upload(host, device)
    )


def upload(host: NDArray[Any], device: Device) -> Array:
    """A copy on `device` of a NumPy array that is not empty, in the same memory order and with the same broadcasts."""
    distinct = host if all(host.strides) else host[(*[slice(None if stride else 1) for stride in host.strides], ...)]
    layout = layouts.like(distinct, distinct.shape)
    storage = Storage(device)
    with lock:
        pending.make_room(layout.nbytes)
        with storage.stream as stream:
            if device.is_host:
                buffer = stream.allocate(layout.nbytes)
                layout.over(buffer.memory, 0)[...] = distinct
            else:
                tiers.charge_for_copy(layout.nbytes)
                buffer = stream.take(
                    distinct.ravel("K").view(numpy.uint8) if distinct.flags.forc else _packed(distinct, layout)
                )
        storage.hold(buffer, layout.dtype if (unit := structured.storage_dtype(layout.dtype)) is None else unit)
    if distinct.shape != host.shape:
        strides = tuple(own if stride else 0 for own, stride in zip(layout.strides, host.strides, strict=True))
        layout = layouts.layout(host.shape, strides, layout.dtype, True)
    return over(storage, layout)


def _packed(host: NDArray[Any], layout: Layout) -> NDArray[numpy.uint8]:
    memory, _ = host_memory.pool.allocate(layout.nbytes)
    layout.over(memory, 0)[...] = host
    return memory


def build(device: Device, layout: Layout, make: Callable[..., Node], *arrays: Array) -> Array:
    """A new array of the dense `layout`, whose node `make` builds from `arrays` once they are on the device."""
    with lock:
        pending.look_if_due()
        brought = [bring(x, device, layout.size) for x in arrays]
        pending.begin(selection.stream_on(device))
        node, storage = make(*brought), Storage(device)
        if node.owner is not None or node.buffer is not None:
            node = cast(node, layout.dtype)
        pending.attach(storage, node, user_site())
    return over(storage, layout)


def call_library(
    device: Device,
    layout: Layout,
    describe: Callable[..., LibraryCall],
    arrays: Sequence[Array],
    scalars: Any,
    now: bool,
) -> Array:
    """A new array of the dense `layout` that the library computes. `describe` is given where each operand lies."""
    storage = Storage(device)
    with lock:
        pending.look_if_due()
        arrays = [bring(x, device, 0) for x in arrays]
        if now:
            pending.make_room(layout.nbytes)
        pending.begin(selection.stream_on(device))
        sources, places = [], []
        for x in arrays:
            (source, first), own = locate(x), x._layout
            sources.append(source)
            places.append(Strided(first * own.itemsize, own.shape, own.strides, own.dtype))
        node = Node(op("call", layout.dtype, layout.size, describe(tuple(places))), (*sources, *scalars))
        if now or tape.at_once:
            # Off the tape, no other thread can be drawn into computing it as well.
            tape.at_once, node.site = tape.eager, user_site()
            flush([node])
            storage.node, node.owner = node, weakref.ref(storage)
        else:
            pending.attach(storage, node, user_site())
    return over(storage, layout)


def follow(recipe_for: Callable[..., Recipe], x: Array, device: Device, *details: Any) -> Array:
    """Record an operation on `x` alone, by the recipe for its layout and `details`."""
    with lock:
        if not is_at_home(x, device):
            x = bring(x, device, recipe_for(layouts.dense(x.shape, x.dtype), *details).layout.size)
        return record(recipe_for(x._layout, *details), (x,), None, device)


@functools.lru_cache(1 << 10)
def _copy(source: Layout, layout: Layout) -> Recipe:
    return Recipe(
        op("copy", layout.dtype, layout.size, (layout.dtype,)),
        layout,
        [layouts.access(source, layouts.loop_order_of(layout))],
    )


def copied(x: Array, layout: Layout, device: Device) -> Array:
    """The elements of `x` as a new array of the dense `layout`."""
    return follow(_copy, x, device, layout)


def overwrite(target: Array, host: NDArray[Any]) -> None:
    """Give an array that must stay on its device the values of a NumPy array of its shape."""
    with lock:
        source = upload(host, target._storage.device)
        pending.begin(target._storage.stream)
        store(target, read_along(source, layouts.loop_order_of(target._layout)), user_site())


def to_device(x: Array, device: Device) -> Array:
    if residency.home_of(x) is device or not x.size:
        return x
    host = peek(x)
    return upload(host if all(host.strides) else host.copy(), device)


def compute(arrays: Iterable[Array]) -> None:
    """Run the work that these wait on, together. Those that are on the host stay there."""
    nodes = [x._storage.node for x in arrays if x._host is None]
    pending.compute([node for node in nodes if node is not None])


def issue(arrays: Sequence[Array]) -> set[Stream]:
    """Put these arrays' values on their devices, and return the streams to wait for."""
    compute(arrays)
    with lock:
        stored = [x for x in arrays if x._host is None]
        for x in stored:
            x._storage.check()
        stored = [x for x in stored if not (config.on_numpy and residency.is_on_host(x))]
        nodes = [x._storage.value() for x in stored if residency.is_at_home(x, x._storage.device)]
        pending.compute(nodes)
        return {node.buffer.stream for node in nodes if node.buffer}


def peek(x: Array) -> NDArray[Any]:
    """The values of `x` on the host, to be read at once and not changed. Its storage stays where it is."""
    if residency.is_on_host(x):
        return residency.host_view(x)
    storage, layout = x._storage, x._layout
    if not storage.device.is_host and layout.regular and layout.span > 2 * layout.nbytes + (1 << 16):
        return peek(copied(x, layouts.dense(layout.shape, layout.dtype, layouts.order_of(layout)), storage.device))
    storage.settle()
    with lock:
        if storage.host is not None:  # another thread has moved it meanwhile
            return residency.host_view(x)
        buffer: Any = storage.computed().buffer
        start = x._offset + layout.low
        if not storage.device.is_host:
            tiers.charge_for_copy(layout.span)
        with storage.stream as stream:
            return layout.over(stream.fetch(buffer, start, start + layout.span), -layout.low)


def scalar_of(result: Array, arguments: tuple[Any, ...]) -> Any:
    """The one element of a call's result. An argument that only the call holds, as in `sum(a * b)`, is not stored."""
    if result._layout is not None and (node := result._storage.node) is not None and node.buffer is None:
        places = [place for place in range(len(arguments)) if sys.getrefcount(arguments[place]) <= _HELD_BY_A_CALL]
        if places and sys.version_info >= (3, 14):  # a function's variable is then passed without a new reference
            variables = _variables_of(sys._getframe(1).f_back)
            places = [place for place in places if id(arguments[place]) not in variables]
        pending.compute([node], [x._storage.node for x in map(arguments.__getitem__, places) if _has_own_storage(x)])
    return peek(result)[()]


def _variables_of(frame: FrameType | None) -> set[int]:
    return set(map(id, frame.f_locals.values())) if frame and frame.f_locals is not frame.f_globals else set()


def _has_own_storage(x: Any) -> bool:
    """Whether no other array can reach it. Each count includes the argument of `getrefcount`."""
    if type(x) is not classes.handle or x._selected or x._layout is None:
        return False
    return (
        sys.getrefcount(x._storage) == 2
        if x._base is None
        else sys.getrefcount(x._storage) + sys.getrefcount(x._base) == 5
    )
