"""Sorting, searching and counting: a few routines of the device's library, and the functions built on them."""

from typing import Any

import numpy

from numweld.arrays import forms, library, values
from numweld.arrays.array import Array, Declined, form_of
from numweld.arrays.assignment import assign
from numweld.arrays.dispatch import both, function_for, implements
from numweld.arrays.elementwise import SCALARS
from numweld.arrays.folding import axes_of, note_bounds
from numweld.arrays.selections import compact
from numweld.arrays.statistics import bounds
from numweld.codegen.cuda_scatter import FEW_PLACES
from numweld.runtime.device import Device

_WORTH_A_TALLY = 1 << 15
_concatenate = function_for(numpy.concatenate)


def _device(*arrays: Array) -> Device:
    device = values.device_for(arrays, max(x.size for x in arrays))
    if not library.composes(device) or not all(x.size for x in arrays):
        raise Declined
    return device


def _sorted(name: str, a: Any, axis: Any, **options: Any) -> Array:
    x = values.as_array(a)
    device = _device(x)
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    model = values.rehearse(getattr(numpy, name), form_of(x).miniature(), axis, **options)
    if not x.ndim or x.dtype.kind == "c":
        raise Declined
    result = library.arranged(library.call(device, name, x, axis=int(axis)), model)
    if name == "argsort":
        note_bounds(result, 0, x.shape[axis] - 1)
    return result


@implements(numpy.sort, kind="library")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return _sorted("sort", a, axis, kind=kind, stable=stable)


@implements(*both("argsort"), kind="library")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return _sorted("argsort", a, axis, kind=kind, stable=stable)


@implements(numpy.ndarray.sort, kind="library", pure=False)
def sort_in_place(x: Any, /, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    if axis is None or not isinstance(x, Array):
        raise Declined
    assign(x, sort(x, axis, kind, stable=stable))


def _check_places(a: Any, kth: Any, axis: Any) -> None:
    x, places = values.as_array(a), values.rehearse(numpy.asarray, kth)
    extent = x.size if axis is None else x.shape[axes_of(axis, x.ndim)[0]]
    if places.dtype.kind != "i" or places.ndim > 1 or not ((-extent <= places) & (places < extent)).all():
        raise Declined


@implements(numpy.partition, kind="library")
def partition(a: Any, kth: Any, axis: Any = -1) -> Array:
    """A sorted array is partitioned at every place."""
    _check_places(a, kth, axis)
    return sort(a, axis)


@implements(*both("argpartition"), kind="library")
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Array:
    _check_places(a, kth, axis)
    return argsort(a, axis)


@implements(numpy.ndarray.partition, kind="library", pure=False)
def partition_in_place(x: Any, /, kth: Any, axis: Any = -1) -> None:
    _check_places(x, kth, axis)
    sort_in_place(x, axis)


@implements(*both("nonzero"), kind="library")
def nonzero(a: Any) -> Any:
    x = values.as_array(a)
    if not x.ndim:
        raise Declined
    found = library.call(_device(x), "nonzero", x.astype(bool, copy=False))
    for indices, extent in zip(found, x.shape, strict=True):
        note_bounds(indices, 0, extent - 1)
    return found


@implements(*both("searchsorted"), kind="library", scalars=True)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, keys = values.as_array(a), values.as_array(numpy.asarray(v) if v.__class__ in SCALARS else v)
    dtype, device = numpy.result_type(table.dtype, keys.dtype), _device(table, keys)
    if table.ndim != 1 or side not in ("left", "right") or sorter is not None or dtype.kind == "c":
        raise Declined
    dtype = numpy.dtype(float) if dtype.kind == "f" else dtype  # CuPy would take a subnormal float32 for zero
    return library.call(device, "searchsorted", *[x.astype(dtype, "C", copy=False) for x in (table, keys)], side=side)


@implements(numpy.unique, kind="library")
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    *,
    equal_nan: Any = True,
) -> Any:
    x = values.as_array(ar)
    _device(x)
    flat = x.ravel()
    order: Any = argsort(flat) if return_index or return_inverse else None
    ordered = sort(flat) if order is None else flat[order]
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and x.dtype.kind == "f":
        differs &= ordered[:-1] == ordered[:-1]  # NaNs come last
    first = _concatenate([numpy.ones(1, bool), differs])
    found = [compact(ordered, first)]
    if return_index:
        found.append(compact(order, first))
    if return_inverse:
        inverse = function_for(numpy.empty_like)(order)
        inverse[order] = first.cumsum() - 1
        found.append(inverse.reshape(x.shape))
    if return_counts:
        starts = _concatenate([first.nonzero()[0], numpy.array([x.size])])
        found.append(starts[1:] - starts[:-1])
    return tuple(found) if len(found) > 1 else found[0]


@implements(numpy.isin, kind="library")
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    x, table = values.as_array(element), values.as_array(test_elements)
    _device(x, table)
    if not x.ndim or (x.dtype.kind != table.dtype.kind and "f" not in (x.dtype.kind, table.dtype.kind)):
        raise Declined
    table = function_for(numpy.sort)(table, None)
    nearest = table[searchsorted(table, x).clip(0, table.size - 1)]
    return (nearest != x if invert else nearest == x).astype(bool, "C", copy=False)


@implements(numpy.bincount, kind="library")
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    arrays = [values.as_array(item) for item in (x, weights) if item is not None]
    device, bins = _device(*arrays), arrays[0]
    if bins.ndim != 1 or not numpy.can_cast(bins.dtype, "int64") or arrays[-1].shape != bins.shape:
        raise Declined
    if not isinstance(minlength, (int, numpy.integer)) or minlength < 0 or arrays[-1].dtype.kind == "c":
        raise Declined
    least, most = bounds(bins)
    if least < 0:
        raise Declined
    length = int(minlength) if most < minlength else max(int(minlength), int(bins.max()) + 1)
    bins = bins.astype("int64", "C", copy=False)
    if weights is not None and length <= FEW_PLACES and bins.size >= _WORTH_A_TALLY:
        return library.call(device, "tally", bins, arrays[1].astype(float, "C", copy=False), length).sum(0)
    form = forms.dense((length,), numpy.dtype("int64" if weights is None else "float64"))
    totals = values.build(device, form, lambda: values.filled(form.dtype.type(0), form.dtype, length))
    amounts = numpy.int64(1) if weights is None else arrays[1].astype(float, "C", copy=False)
    library.call(device, "scatter", totals, bins, amounts, "add", writes=True)
    return totals


@implements(numpy.histogram, kind="library")
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x = values.as_array(a)
    _device(x)
    if isinstance(bins, str) or x.dtype.kind not in "iuf":
        raise Declined
    if weights is not None and ((weights := values.as_array(weights)).shape != x.shape or weights.dtype.kind != "f"):
        raise Declined
    bins = values.peek(bins).copy() if isinstance(bins, Array) else bins
    ends = numpy.array([x.min(), x.max()]) if range is None and not numpy.ndim(bins) else numpy.zeros(1, x.dtype)
    edges = values.rehearse(numpy.histogram_bin_edges, ends, bins, range)
    x, count = x.ravel(), len(edges) - 1
    if count < 1:
        raise Declined
    # Place 0 is below the first edge, and the last is above the last edge, which belongs to its bin.
    places = searchsorted(edges, x, "right") - (x == edges[-1]) * numpy.count_nonzero(edges == edges[-1])
    note_bounds(places, 0, count + 1)
    totals = bincount(places, None if weights is None else weights.ravel(), count + 2)[1:-1]
    totals = totals.astype(totals.dtype if weights is None else weights.dtype)
    if density:
        totals = totals / numpy.diff(edges).astype(float) / totals.sum()
    return totals, function_for(numpy.array)(edges)
