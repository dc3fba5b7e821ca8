"""Indexing with arrays: reads fuse into their consumers, and writes go to the device's library."""

import math
import operator
from typing import Any, NamedTuple

import numpy

from numweld import thresholds
from numweld.arrays.core import layouts, reading, residency, values
from numweld.arrays.core.array import SCALARS, Array, layout_of, relaid, storage_of
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.layouts import Shape
from numweld.arrays.core.ownership import as_array, owned
from numweld.arrays.dispatch import elementwise, library, policy
from numweld.arrays.dispatch.reduction import axes_of
from numweld.arrays.dispatch.registry import GPU_LIBRARY, both, implements
from numweld.arrays.indexing.assignment import converted
from numweld.arrays.indexing.bounds import bounds
from numweld.codegen.targets import backend_for
from numweld.graph.node import Node, filled, op
from numweld.lazy.lock import lock
from numweld.runtime.device import Device

_MOST_ITEMS = 32  # NumPy has limits of its own beyond this


class _Lookup(NamedTuple):
    """A key taken apart. Its slices and new axes are already applied to `source`."""

    source: Array
    indices: dict[int, Any]  # by axis of `source`: an integer, or an array of them
    key: tuple[Any, ...]  # the same kind of key, for the sample of `source`
    place: int  # where the indices' axes go among the others
    chosen: Shape  # the indices' broadcast shape

    def others(self, of: Shape) -> list[int]:
        return [n for axis, n in enumerate(of) if axis not in self.indices]

    def with_chosen(self, others: list[int], chosen: Shape) -> Shape:
        return (*others[: self.place], *chosen, *others[self.place :])

    @property
    def shape(self) -> Shape:
        return self.with_chosen(self.others(self.source.shape), self.chosen)

    def chooses_nothing(self) -> bool:
        """Whether its index arrays are empty and none can fail. NumPy would want the array on the host anyway."""
        pairs = [(index, self.source.shape[axis]) for axis, index in self.indices.items()]
        return all(not index.size if isinstance(index, Array) else -n <= index < n for index, n in pairs)

    def arrays(self) -> list[Array]:
        return [self.source, *(index for index in self.indices.values() if isinstance(index, Array))]


def gather(x: Array, key: tuple[Any, ...]) -> Array:
    if all(_is_whole(item) or item is None or item is ... or isinstance(item, slice) for item in key):
        if not any(isinstance(item, (Array, numpy.ndarray)) for item in key):
            raise Declined("the key has no array in it")
        found = ask_numpy(operator.getitem, x, tuple(int(item) if _is_whole(item) else item for item in key))
        return found.copy("K") if isinstance(found, Array) else found
    lookup = _take_apart(x, key)
    shape = lookup.shape
    if lookup.chooses_nothing():
        return owned(numpy.empty(shape, x.dtype))
    device = policy.device_for(lookup.arrays(), math.prod(shape))
    layout = layouts.like(ask_numpy(operator.getitem, layout_of(lookup.source).sample(), lookup.key), shape)
    loops = layouts.loop_order_of(layout)
    with lock:
        source = values.bring(lookup.source, device, layout.size)
        strides = lookup.with_chosen(lookup.others(source.strides), (0,) * len(lookup.chosen))
        access = layouts.access(layouts.layout(shape, strides, layout.dtype, True), loops)

        def make(offsets: Array) -> Node:
            node, first = reading.locate(source)
            detail = access.shape, access.strides, first
            return Node(op("gather", layout.dtype, layout.size, detail), (node, reading.read_along(offsets, loops)))

        return values.build(device, layout, make, _offsets(lookup, source.strides))


def scatter(x: Array, key: tuple[Any, ...], value: Any, fold: str = "") -> None:
    """`x[key] = value`, where the last of equal indices wins; or `ufunc.at` for the ufunc named `fold`."""
    device = residency.device_of([y for y in (x, *key, value) if isinstance(y, Array)])
    if device is None or not policy.is_built_from_parts(device):
        raise Declined("on the host, NumPy's own scatter is as quick")
    if not layout_of(x).writeable or not x.size or not all(x.strides):
        raise Declined("the target is read-only, empty or broadcast")
    may_overlap = isinstance(value, Array) and storage_of(value) is storage_of(x) is not None
    if may_overlap and len(key) == 1 and _is_mask(key[0]):
        raise Declined("NumPy reads the values as it writes, which shows where they overlap the target")
    if not residency.is_at_home(x, device):
        if x.size >= thresholds.SMALL:
            raise Declined("the target is large, and on the host")
        copy = values.upload(values.peek(x), device)  # a small table, and many indices
        scatter(copy, key, value, fold)
        numpy.copyto(residency.lend(x), values.peek(copy))
        return
    lookup = _take_apart(x, key)
    shape, source = lookup.shape, lookup.source
    if not (is_empty := lookup.chooses_nothing()):
        policy.device_for(lookup.arrays(), math.prod(shape))
    value = converted(value, x.dtype, len(shape))
    if elementwise.broadcast(shape, value.shape) != shape:
        raise Declined("the value's shape does not fit")
    if is_empty:
        return
    places: Any = _offsets(lookup, source.strides)
    pairs = zip(lookup.others(source.shape), lookup.others(source.strides), strict=True)
    for number, (extent, stride) in enumerate(pairs):
        after = len(shape) - 1 - number - len(lookup.chosen) * (number >= lookup.place)
        places = places + (numpy.arange(extent) * (stride // x.itemsize)).reshape(-1, *[1] * after)
    layout = layout_of(source)
    memory = relaid(source, layouts.dense((layout.span // x.itemsize,), x.dtype), layout.low)
    places = _flat(places - layout.low // x.itemsize, shape, numpy.dtype("int64"), device)
    news = _flat(value, shape, x.dtype, device) if fold or isinstance(value, Array) else value
    write_at(memory, places, news, fold, device)


def write_at(memory: Array, places: Array, news: Any, fold: str, device: Device) -> None:
    """Write or combine values at places in a flat array. Equal places are taken in the order in which they come."""

    def write(xp: Any, *args: Any) -> None:
        backend_for(device).scatter(*args)

    library.call_now("scatter", write, device, memory, places, news, fold, writes=True)


def _flat(value: Any, shape: Shape, dtype: Any, device: Device) -> Array:
    """A new flat array of `value` broadcast to `shape`."""
    layout = layouts.dense(shape, dtype)
    if isinstance(value, Array):
        full = values.copied(value, layout, device)
    else:
        full = values.build(device, layout, lambda: filled(value, dtype, layout.size))
    return full.reshape(-1)


def _offsets(lookup: _Lookup, strides: Shape) -> Array:
    """How many elements each chosen one lies from the source's first. It broadcasts against the result."""
    total: Any = 0
    for axis, index in lookup.indices.items():
        extent, step = lookup.source.shape[axis], strides[axis] // lookup.source.itemsize
        least, most = bounds(index) if isinstance(index, Array) else (index, index)
        if not -extent <= least <= most < extent:
            raise Declined("an index is out of bounds")
        if isinstance(index, Array):
            index = index.astype("int64", copy=False)
        if least < 0:
            index = index + (index < 0) * extent
        index = index if step == 1 else index * step
        total = index if total.__class__ is int and total == 0 else total + index
    return total[(..., *[None] * (lookup.source.ndim - len(lookup.indices) - lookup.place))]


def _take_apart(x: Array, key: tuple[Any, ...]) -> _Lookup:
    items = [_item(item) for item in key]
    used = sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in items)
    if used > x.ndim or len(items) > _MOST_ITEMS or sum(item is ... for item in items) > 1:
        raise Declined("the key has too many items")
    basic: list[Any] = []
    sample: list[Any] = []
    indices: dict[int, Any] = {}
    masks: dict[int, Shape] = {}
    for item in items:
        if item is ...:
            basic += [slice(None)] * (x.ndim - used)
            sample.append(...)
        elif item is None or isinstance(item, slice):
            basic.append(item)
            sample.append(slice(None))
        else:
            if _is_mask(item):
                masks[len(basic)] = item.shape
            for index in item.nonzero() if _is_mask(item) else [item]:
                indices[len(basic)] = index
                basic.append(slice(None))
                sample.append(layout_of(index).sample() if isinstance(index, Array) else 0)
    source = ask_numpy(operator.getitem, x, (*basic, ...))
    chosen = elementwise.broadcast(*[index.shape for index in indices.values() if isinstance(index, Array)])
    if not chosen or any(source.shape[axis : axis + len(shape)] != shape for axis, shape in masks.items()):
        raise Declined("the index arrays have no axes, or a mask does not fit")
    advanced = [k for k, item in enumerate(sample) if item is not ... and not isinstance(item, slice)]
    together = advanced[-1] - advanced[0] == len(advanced) - 1
    return _Lookup(source, indices, tuple(sample), min(indices) if together else 0, chosen)


def _item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if _is_whole(item):
        return int(item)
    index = as_array(item)
    if index.dtype.kind not in "biu" or not index.ndim:
        raise Declined("an index is not an array of integers or booleans")
    return index


def _is_whole(item: Any) -> bool:
    if isinstance(item, (Array, numpy.ndarray, numpy.generic)):
        return item.dtype.kind in "iu" and not item.ndim
    return isinstance(item, int) and not isinstance(item, bool)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype == bool


@implements(*both("take"))
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    x, index = as_array(a), as_array(numpy.asarray(indices) if indices.__class__ in SCALARS else indices)
    if out is not None or index.dtype.kind != "i" or not x.size or not x.ndim or isinstance(axis, tuple):
        raise Declined("it has `out`, or its indices or its axis are unusual")
    policy.device_for([x, index], max(x.size, index.size))
    x, axis = (x.ravel(), 0) if axis is None else (x, axes_of(axis, x.ndim)[0])
    if mode in ("wrap", "clip"):
        index = index.astype("int64", copy=False)
        index = index % x.shape[axis] if mode == "wrap" else index.clip(0, x.shape[axis] - 1)
    elif mode != "raise":
        raise Declined("its mode is not one of NumPy's")
    found = gather(x, (*[slice(None)] * axis, index))
    return found.astype(x.dtype, "C", copy=False) if isinstance(found, Array) else found


@implements(numpy.put_along_axis, runs=GPU_LIBRARY, pure=False)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    x, index = as_array(arr), as_array(indices)
    if axis is None or isinstance(axis, tuple) or index.ndim != x.ndim or index.dtype.kind not in "iu":
        raise Declined("it has no one axis, or its indices are not integers with the axes of the array")
    key: list[Any] = [numpy.arange(n).reshape(-1, *[1] * (x.ndim - 1 - k)) for k, n in enumerate(x.shape)]
    key[axes_of(axis, x.ndim)[0]] = index
    scatter(x, tuple(key), values)
