"""Sorts by several keys, and the set functions, from the device's stable sort. `api/borrowed.py` has the other sets."""

from collections.abc import Sequence
from typing import Any

import numpy

from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch.reduction import axes_of
from numweld.arrays.dispatch.registry import GPU_LIBRARY, function_for, implements
from numweld.arrays.functions.sorting import argsort, device_for, searchsorted, sort
from numweld.arrays.indexing.masks import compact

_MOST_KEYS = 64  # each takes a sort, and NumPy's comparison of rows stops at the first that differs
_concatenate = function_for(numpy.concatenate)


def _order_by(keys: Sequence[Any], axis: int = -1) -> Any:
    """The stable order by the last key, then by the one before it, and so on."""
    along = function_for(numpy.take_along_axis)
    order = argsort(keys[0], axis, stable=True)
    for key in keys[1:]:
        order = along(order, argsort(along(key, order, axis), axis, stable=True), axis)
        note_bounds(order, 0, order.shape[axis] - 1)
    return order


@implements(numpy.lexsort, runs=GPU_LIBRARY)
def lexsort(keys: Any, axis: Any = -1) -> Array:
    if not (keys.__class__ in (list, tuple) or as_array(keys).ndim > 1) or not 0 < len(keys) <= _MOST_KEYS:
        raise Declined("its keys are not a short sequence of arrays")
    arrays = [as_array(key) for key in keys]
    device_for(*arrays)
    if len({key.shape for key in arrays}) > 1 or axis.__class__ is not int:
        raise Declined("its keys differ in shape, or its axis is not an integer")
    return _order_by(arrays, axis).astype(numpy.intp, "C", copy=False)


@implements(numpy.unique, runs=GPU_LIBRARY)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    x = as_array(ar)
    device_for(x)
    order: Any = None
    if axis is None:
        flat = x.ravel()
        order = argsort(flat, stable=True) if return_index or return_inverse else None
        ordered = sort(flat) if order is None else flat[order]
        differs = ordered[1:] != ordered[:-1]
        if equal_nan and x.dtype.kind == "f":
            differs &= ordered[:-1] == ordered[:-1]  # NaNs come last
    else:
        if x.ndim != 2 or axis.__class__ is not int or axes_of(axis, 2) != (0,) or x.shape[1] > _MOST_KEYS:
            raise Declined("it is not over the short rows of a matrix")
        if x.dtype.kind == "f" and numpy.isnan(x).any():
            raise Declined("a row has a NaN")
        ordered = x[order := _order_by([*x.T][::-1])]
        differs = (ordered[1:] != ordered[:-1]).any(1)
    first = _concatenate([numpy.ones(1, bool), differs])
    found = [compact(ordered, first).astype(x.dtype, "C", copy=False)]
    if return_index:
        found.append(compact(order, first))
    if return_inverse:
        inverse = function_for(numpy.empty_like)(order)
        inverse[order] = first.cumsum() - 1
        found.append(inverse.reshape(x.shape) if axis is None else inverse)
    if return_counts:
        starts = _concatenate([first.nonzero()[0], numpy.array([len(first)])])
        found.append(starts[1:] - starts[:-1])
    return tuple(found) if len(found) > 1 else found[0]


@implements(numpy.isin, runs=GPU_LIBRARY)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False, *, kind: Any = None) -> Any:
    x, table = as_array(element), as_array(test_elements)
    device_for(x, table)
    if not x.ndim or (x.dtype.kind != table.dtype.kind and "f" not in (x.dtype.kind, table.dtype.kind)):
        raise Declined("the array has no axes, or the two dtypes have no exact common one")
    if kind not in (None, "sort"):
        raise Declined("it asks for NumPy's table")
    table = function_for(numpy.sort)(table, None)
    nearest = table[searchsorted(table, x).clip(0, table.size - 1)]
    return (nearest != x if invert else nearest == x).astype(bool, "C", copy=False)


@implements(numpy.setdiff1d, runs=GPU_LIBRARY)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Array:
    x = as_array(ar1)
    device_for(x, as_array(ar2))
    x = x.ravel() if assume_unique else function_for(numpy.unique)(x)
    return compact(x, function_for(numpy.isin)(x, ar2, invert=True))
