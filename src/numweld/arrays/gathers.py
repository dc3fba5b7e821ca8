"""Indexing with arrays: reads fuse into their consumers, and writes go to the device's library."""

import math
import operator
from typing import Any, NamedTuple

import numpy

from numweld.arrays import elementwise, forms, library, reading, sharing, values
from numweld.arrays.array import Array, Declined, form_of, over
from numweld.arrays.assignment import converted
from numweld.arrays.dispatch import both, implements
from numweld.arrays.elementwise import SCALARS
from numweld.arrays.folding import axes_of
from numweld.arrays.forms import Shape
from numweld.arrays.mode import SMALL
from numweld.arrays.statistics import bounds
from numweld.fusion import pending
from numweld.graph.node import Node, op
from numweld.runtime.device import Device


class _Lookup(NamedTuple):
    """A key taken apart. Its slices and new axes are already applied to `source`."""

    source: Array
    indices: dict[int, Any]  # by axis of `source`: an integer, or an array of them
    key: tuple[Any, ...]  # the same kind of key, for the miniature of `source`
    place: int  # where the indices' axes go among the others
    chosen: Shape  # the indices' broadcast shape

    def others(self, of: Shape) -> list[int]:
        return [n for axis, n in enumerate(of) if axis not in self.indices]

    def with_chosen(self, others: list[int], chosen: Shape) -> Shape:
        return (*others[: self.place], *chosen, *others[self.place :])

    @property
    def shape(self) -> Shape:
        return self.with_chosen(self.others(self.source.shape), self.chosen)

    def arrays(self) -> list[Array]:
        return [self.source, *(index for index in self.indices.values() if isinstance(index, Array))]


def gather(x: Array, key: tuple[Any, ...]) -> Array:
    if all(_is_whole(item) or item is None or item is ... or isinstance(item, slice) for item in key):
        if not any(isinstance(item, (Array, numpy.ndarray)) for item in key):
            raise Declined
        found = values.rehearse(operator.getitem, x, tuple(int(item) if _is_whole(item) else item for item in key))
        return found.copy("K") if isinstance(found, Array) else found
    lookup = _take_apart(x, key)
    shape = lookup.shape
    device = values.device_for(lookup.arrays(), math.prod(shape))
    form = forms.like(values.rehearse(operator.getitem, form_of(lookup.source).miniature(), lookup.key), shape)
    walk = forms.walk_of(form)
    with pending.lock:
        source = values.bring(lookup.source, device, form.size)
        strides = lookup.with_chosen(lookup.others(source.strides), (0,) * len(lookup.chosen))
        way = forms.way(forms.form(shape, strides, form.dtype, True), walk)

        def make(offsets: Array) -> Node:
            node, first = reading.locate(source)
            detail = way.shape, way.strides, first
            return Node(op("gather", form.dtype, form.size, detail), (node, values.read_along(offsets, walk)))

        return values.build(device, form, make, _offsets(lookup, source.strides))


def scatter(x: Array, key: tuple[Any, ...], value: Any, fold: str = "") -> None:
    """`x[key] = value`, where the last of equal indices wins; or `ufunc.at` for the ufunc named `fold`."""
    device = values.device_of([y for y in (x, *key, value) if isinstance(y, Array)])
    if device is None or not library.composes(device) or not form_of(x).writeable or not x.size or not all(x.strides):
        raise Declined
    if not values.is_at_home(x, device):
        if x.size >= SMALL:
            raise Declined
        copy = values.upload(values.peek(x), device)  # a small table, and many indices
        scatter(copy, key, value, fold)
        numpy.copyto(sharing.mirror(x), values.peek(copy))
        return
    lookup = _take_apart(x, key)
    shape, source = lookup.shape, lookup.source
    values.device_for(lookup.arrays(), math.prod(shape))
    value = converted(value, x.dtype, len(shape))
    if elementwise.broadcast(shape, value.shape) != shape:
        raise Declined
    places: Any = _offsets(lookup, source.strides)
    pairs = zip(lookup.others(source.shape), lookup.others(source.strides), strict=True)
    for number, (extent, stride) in enumerate(pairs):
        after = len(shape) - 1 - number - len(lookup.chosen) * (number >= lookup.place)
        places = places + (numpy.arange(extent) * (stride // x.itemsize)).reshape(-1, *[1] * after)
    form = source._form
    memory = over(x._storage, forms.dense((form.span // x.itemsize,), x.dtype), source._offset + form.low)
    places = _flat(places - form.low // x.itemsize, shape, numpy.dtype("int64"), device)
    news = _flat(value, shape, x.dtype, device) if fold or isinstance(value, Array) else value
    library.call(device, "scatter", memory, places, news, fold, writes=True)


def _flat(value: Any, shape: Shape, dtype: Any, device: Device) -> Array:
    """A new flat array of `value` broadcast to `shape`."""
    form = forms.dense(shape, dtype)
    if isinstance(value, Array):
        full = values.copied(value, form, device)
    else:
        full = values.build(device, form, lambda: values.filled(value, dtype, form.size))
    return full.reshape(-1)


def _offsets(lookup: _Lookup, strides: Shape) -> Array:
    """How many elements each chosen one lies from the source's first. It broadcasts against the result."""
    total: Any = 0
    for axis, index in lookup.indices.items():
        extent, step = lookup.source.shape[axis], strides[axis] // lookup.source.itemsize
        least, most = bounds(index) if isinstance(index, Array) else (index, index)
        if not -extent <= least <= most < extent:
            raise Declined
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
    if used > x.ndim or sum(item is ... for item in items) > 1:
        raise Declined
    basic: list[Any] = []
    model: list[Any] = []
    indices: dict[int, Any] = {}
    masks: dict[int, Shape] = {}
    for item in items:
        if item is ...:
            basic += [slice(None)] * (x.ndim - used)
            model.append(...)
        elif item is None or isinstance(item, slice):
            basic.append(item)
            model.append(slice(None))
        else:
            if _is_mask(item):
                masks[len(basic)] = item.shape
            for index in item.nonzero() if _is_mask(item) else [item]:
                indices[len(basic)] = index
                basic.append(slice(None))
                model.append(form_of(index).miniature() if isinstance(index, Array) else 0)
    source = values.rehearse(operator.getitem, x, (*basic, ...))
    chosen = elementwise.broadcast(*[index.shape for index in indices.values() if isinstance(index, Array)])
    if not chosen or any(source.shape[axis : axis + len(shape)] != shape for axis, shape in masks.items()):
        raise Declined
    advanced = [k for k, item in enumerate(model) if item is not ... and not isinstance(item, slice)]
    together = advanced[-1] - advanced[0] == len(advanced) - 1
    return _Lookup(source, indices, tuple(model), min(indices) if together else 0, chosen)


def _item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if _is_whole(item):
        return int(item)
    index = values.as_array(item)
    if index.dtype.kind not in "biu" or not index.ndim:
        raise Declined
    return index


def _is_whole(item: Any) -> bool:
    if isinstance(item, (Array, numpy.ndarray, numpy.generic)):
        return item.dtype.kind in "iu" and not item.ndim
    return isinstance(item, int) and not isinstance(item, bool)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype == bool


@implements(*both("take"))
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    x, index = values.as_array(a), values.as_array(numpy.asarray(indices) if indices.__class__ in SCALARS else indices)
    if out is not None or index.dtype.kind != "i" or not x.size or not x.ndim or isinstance(axis, tuple):
        raise Declined
    values.device_for([x, index], max(x.size, index.size))
    x, axis = (x.ravel(), 0) if axis is None else (x, axes_of(axis, x.ndim)[0])
    if mode in ("wrap", "clip"):
        index = index.astype("int64", copy=False)
        index = index % x.shape[axis] if mode == "wrap" else index.clip(0, x.shape[axis] - 1)
    elif mode != "raise":
        raise Declined
    found = gather(x, (*[slice(None)] * axis, index))
    return found.astype(x.dtype, "C", copy=False) if isinstance(found, Array) else found
