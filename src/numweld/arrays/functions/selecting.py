"""Functions that pick, drop or place elements by masks and indices, written as indexing so that they stay on a GPU."""

import math
from typing import Any

import numpy

from numweld.arrays.core.array import INTEGERS, SCALARS, Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import policy
from numweld.arrays.dispatch.reduction import axes_of
from numweld.arrays.dispatch.registry import GPU_FUSED, GPU_LIBRARY, both, function_for, implements
from numweld.arrays.functions.sorting import device_for
from numweld.arrays.indexing import advanced, assignment
from numweld.arrays.indexing.bounds import bounds

_MOST_CHOICES = 16
_take, _where = function_for(numpy.take), function_for(numpy.where)


def _along(a: Any, axis: Any) -> tuple[Array, int]:
    x = as_array(a)
    if not x.ndim or not (axis is None or axis.__class__ is int):
        raise Declined("the array has no axes, or its axis is not an integer")
    return (x.ravel(), 0) if axis is None else (x, axes_of(axis, x.ndim)[0])


@implements(numpy.compress, runs=GPU_LIBRARY)
def compress(condition: Any, a: Any, axis: Any = None) -> Array:
    mask, (x, axis) = as_array(condition), _along(a, axis)
    device_for(mask, x)
    if mask.ndim != 1 or mask.size > x.shape[axis]:
        raise Declined("the condition is not a vector within the axis")
    return _take(x, mask.nonzero()[0], axis)


@implements(numpy.ndarray.compress, runs=GPU_LIBRARY)
def compress_method(a: Any, /, condition: Any, axis: Any = None) -> Array:
    return compress(condition, a, axis)


@implements(numpy.extract, runs=GPU_LIBRARY)
def extract(condition: Any, arr: Any) -> Array:
    return compress(as_array(condition).ravel(), arr)


@implements(numpy.delete, runs=GPU_LIBRARY)
def delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    x, axis = _along(arr, axis)
    device_for(x)
    if obj.__class__ not in INTEGERS and obj.__class__ is not slice:
        obj = as_array(obj)
        if obj.dtype.kind != "i" and (obj.dtype.kind != "b" or obj.shape != (x.shape[axis],)):
            raise Declined("what it deletes is neither integers nor a mask of the axis")
    if not x.flags.c_contiguous or (x.ndim > 1 and axis and isinstance(obj, Array)):
        raise Declined("NumPy's result would not be in C order")
    kept = function_for(numpy.full)(x.shape[axis], True)
    ask_numpy(kept.__setitem__, obj, False)
    return _take(x, kept.nonzero()[0], axis)


@implements(numpy.insert, runs=GPU_FUSED)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    x, axis = _along(arr, axis)
    device_for(x)
    if obj.__class__ is not int or abs(obj) > x.shape[axis] or not x.flags.c_contiguous:
        raise Declined("it is not at one place within the axis of an array in C order")
    news = ask_numpy(function_for(numpy.array), values, x.dtype, ndmin=x.ndim)
    if news.ndim > x.ndim:
        raise Declined("its values have too many axes")
    news = numpy.moveaxis(news, 0, axis)
    news = ask_numpy(numpy.broadcast_to, news, (*x.shape[:axis], news.shape[axis], *x.shape[axis + 1 :]))
    before, after = (x[(*[slice(None)] * axis, part)] for part in (slice(obj), slice(obj, None)))
    return function_for(numpy.concatenate)([before, news, after], axis).astype(x.dtype, "C", copy=False)


@implements(numpy.place, runs=GPU_FUSED, pure=False)
def place(arr: Any, mask: Any, vals: Any) -> None:
    chosen, news = as_array(mask), as_array(vals)
    if not isinstance(arr, Array) or chosen.shape != arr.shape or chosen.dtype != bool or news.dtype != arr.dtype:
        raise Declined("the target is not an array of ours, or the mask or the values do not match it")
    device_for(arr, chosen, news)
    ranks = (chosen.cumsum() - 1) % news.size
    note_bounds(ranks, 0, news.size - 1)
    assignment.choose(arr, chosen, news.ravel()[ranks].reshape(arr.shape))


def _register_triangle(native: Any) -> None:
    @implements(native, runs=GPU_LIBRARY, expands=True)
    def indices(n: Any, k: Any = 0, m: Any = None) -> Any:
        m = n if m is None else m
        if not all(x.__class__ is int for x in (n, k, m)) or min(n, m) < 1:
            raise Declined("its sides are not positive integers")
        if not policy.is_built_from_parts(policy.device_for_new(n * m)):
            raise Declined("on the CPU, NumPy's own routine is as quick")
        is_upper = native is numpy.triu_indices
        lower = function_for(numpy.tri)(n, m, k - is_upper, bool)
        return (~lower if is_upper else lower).nonzero()


_register_triangle(numpy.tril_indices)
_register_triangle(numpy.triu_indices)


def repeat_each(a: Array, counts: Array, axis: Any) -> Array:
    """`repeat`, with a count for each element."""
    policy.require_gpu([a, counts])
    x, axis = _along(a, axis)
    device_for(x, counts)
    if counts.shape != (x.shape[axis],) or counts.dtype.kind != "i" or not 0 <= counts.min() <= counts.max() < 1 << 31:
        raise Declined("its counts are not signed integers, one for each element, from 0 to 2**31")
    ends = counts.cumsum()
    sources = function_for(numpy.searchsorted)(ends, function_for(numpy.arange)(int(ends[-1])), "right")
    note_bounds(sources, 0, len(ends) - 1)
    return _take(x, sources, axis)


@implements(numpy.choose, runs=GPU_FUSED)
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Any:
    index: Any = as_array(a)
    if out is not None or choices.__class__ not in (list, tuple) or not 1 < len(choices) <= _MOST_CHOICES:
        raise Declined("it has `out`, or its choices are not a short list")
    if index.dtype.kind not in "bi" or mode not in ("raise", "wrap", "clip"):
        raise Declined("its indices are not signed integers, or its mode is unknown")
    choices = [x if x.__class__ in SCALARS else as_array(x) for x in choices]
    device_for(index, *[x for x in choices if isinstance(x, Array)])
    ask_numpy(numpy.broadcast_shapes, index.shape, *map(numpy.shape, choices))
    dtype = ask_numpy(
        numpy.choose, [0], [numpy.zeros(1, x.dtype) if isinstance(x, Array) else x for x in choices]
    ).dtype
    if mode == "raise" and index.dtype.kind == "i" and not 0 <= (ends := bounds(index))[0] <= ends[1] < len(choices):
        raise Declined("an index is out of bounds")
    index = index.astype("int64") % len(choices) if mode == "wrap" else index
    result, *others = (x.astype(dtype) if isinstance(x, Array) else numpy.array(x).astype(dtype)[()] for x in choices)
    for number, choice in enumerate(others):
        result = _where(index > number, choice, result)
    return result.astype(dtype, "C", copy=False)


@implements(*both("put"), runs=GPU_LIBRARY, pure=False)
def put(a: Any, ind: Any, v: Any, /) -> None:
    places = as_array(ind)
    if not isinstance(a, Array) or not a.flags.c_contiguous or places.dtype.kind != "i" or not places.ndim:
        raise Declined("the target is not an array of ours in C order, or its indices are not signed integers")
    if v.__class__ not in SCALARS and ((v := as_array(v).ravel()).size != places.size or v.dtype != a.dtype):
        raise Declined("its values repeat, or need a cast")
    advanced.scatter(a.reshape(-1), (places.ravel(),), v)


@implements(numpy.unravel_index, runs=GPU_FUSED)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    flat: Any = as_array(indices)
    policy.device_for([flat], flat.size)
    if shape.__class__ not in (list, tuple) or not shape or flat.dtype.kind != "i" or not flat.ndim:
        raise Declined("its shape is not a list, or its indices are not an array of signed integers")
    if order not in ("C", "F"):
        raise Declined("its order is not C or F")
    ask_numpy(numpy.unravel_index, list(bounds(flat)), shape, order)
    extents, flat, found = list(map(int, shape)), flat.astype(numpy.intp, "C", copy=False), []
    for axis, extent in enumerate(extents):
        found.append(flat // math.prod(extents[axis + 1 :] if order == "C" else extents[:axis]) % extent)
        note_bounds(found[-1], 0, extent - 1)
    return tuple(found)
