"""Sorting and searching: a few routines of the device's library."""

from typing import Any

import numpy

from numweld.arrays.core import layouts, values
from numweld.arrays.core.array import SCALARS, Array, layout_of, storage_of
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import elementwise, library, policy
from numweld.arrays.dispatch.reduction import axes_of
from numweld.arrays.dispatch.registry import GPU_LIBRARY, LIBRARY, both, function_for, implements
from numweld.arrays.functions import threaded_sorts
from numweld.arrays.indexing import masks
from numweld.arrays.indexing.assignment import WHERE, assign
from numweld.graph.library import Axes, LibraryCall, Routine
from numweld.runtime.device import Device


def _argsort_on_cuda(xp: Any, out: Any, x: Any, axis: int, is_stable: bool) -> None:
    out[...] = x.argsort(axis)  # CuPy's is always stable


def _search_on_cuda(xp: Any, out: Any, table: Any, keys: Any, side: str) -> None:
    out[...] = xp.searchsorted(table, keys, side)


def _axes(call: LibraryCall) -> list[Axes]:
    ndim = len(call.result.shape)
    return [tuple(None if k == call.options[0] % ndim else k for k in range(ndim))] * (1 + len(call.operands))


_SORT = Routine("sort", threaded_sorts.sort, lambda xp, out, axis, is_stable: out.sort(axis), in_place=True, axes=_axes)
_ARGSORT = Routine("argsort", threaded_sorts.argsort, _argsort_on_cuda, axes=_axes)
_SEARCH = Routine("searchsorted", threaded_sorts.search, _search_on_cuda)


def device_for(*arrays: Array) -> Device:
    if not all(x.size for x in arrays):
        raise Declined("an operand is empty")
    return policy.device_for(arrays, max(x.size for x in arrays))


def _sorted(routine: Routine, a: Any, axis: Any, kind: Any, stable: Any) -> Array:
    x = as_array(a)
    device = device_for(x)
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    sample = ask_numpy(getattr(numpy, routine.name), layout_of(x).sample(), axis, kind=kind, stable=stable)
    if not x.ndim or x.dtype.kind == "c":
        raise Declined("the array has no axes, or is complex")
    # A GPU sorts floats by their bits, which would put a NaN with its sign set first, and -0.0 before 0.0.
    if x.dtype.kind == "f" and policy.is_built_from_parts(device):
        keys = x + 0 if routine is _ARGSORT else x
        x = elementwise.apply(WHERE, [x == x, keys, numpy.nan])
    layout = layouts.like(sample, x.shape) if device.is_host else layouts.dense(x.shape, sample.dtype)
    storage = storage_of(x)
    if routine.in_place and not (
        storage and layout_of(x) is layout and storage.nbytes() == x.nbytes and x.base is None
    ):
        x = values.copied(x, layout, device)
    is_stable = bool(stable) or kind is not None and kind[:1] in ("s", "S", "m", "M", b"s", b"m")  # noqa: RUF021
    work = 8 * x.size * x.shape[axis].bit_length()
    result = library.record(routine, device, layout, x, options=(int(axis), is_stable), work=work)
    return library.arranged(result, sample)


@implements(numpy.sort, runs=LIBRARY, slow=True)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return _sorted(_SORT, a, axis, kind, stable)


@implements(*both("argsort"), runs=LIBRARY, slow=True)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    result = _sorted(_ARGSORT, a, axis, kind, stable)
    note_bounds(result, 0, result.shape[-1 if axis is None else axis] - 1)
    return result


@implements(numpy.ndarray.sort, runs=LIBRARY, pure=False)
def sort_in_place(x: Any, /, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    if axis is None or not isinstance(x, Array):
        raise Declined("it has no axis, or the array is not one of ours")
    policy.require_gpu_or_threads([x], x.size)
    assign(x, sort(x, axis, kind, stable=stable))


def _check_places(a: Any, kth: Any, axis: Any) -> None:
    x, places = as_array(a), ask_numpy(numpy.asarray, kth)
    extent = x.size if axis is None else x.shape[axes_of(axis, x.ndim)[0]]
    if places.dtype.kind != "i" or places.ndim > 1 or not ((-extent <= places) & (places < extent)).all():
        raise Declined("its places are not integers within the axis")


@implements(numpy.partition, runs=GPU_LIBRARY)
def partition(a: Any, kth: Any, axis: Any = -1) -> Array:
    """A sorted array is partitioned at every place."""
    _check_places(a, kth, axis)
    return sort(a, axis)


@implements(*both("argpartition"), runs=GPU_LIBRARY)
def argpartition(a: Any, kth: Any, axis: Any = -1) -> Array:
    _check_places(a, kth, axis)
    return argsort(a, axis)


@implements(numpy.ndarray.partition, runs=GPU_LIBRARY, pure=False)
def partition_in_place(x: Any, /, kth: Any, axis: Any = -1) -> None:
    _check_places(x, kth, axis)
    sort_in_place(x, axis)


@implements(*both("nonzero"), runs=LIBRARY)
def nonzero(a: Any) -> Any:
    x = as_array(a)
    if not x.ndim:
        raise Declined("the array has no axes")
    policy.require_gpu_or_threads([x], x.size)
    found = masks.nonzero(x.astype(bool, copy=False), device_for(x))
    for indices, extent in zip(found, x.shape, strict=True):
        note_bounds(indices, 0, extent - 1)
    return found


@implements(*both("searchsorted"), runs=LIBRARY, scalars=True)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    table, keys = as_array(a), as_array(numpy.asarray(v) if v.__class__ in SCALARS else v)
    policy.require_gpu_or_threads([table, keys], keys.size)
    dtype, device = numpy.result_type(table.dtype, keys.dtype), device_for(table, keys)
    if table.ndim != 1 or side not in ("left", "right") or sorter is not None or dtype.kind == "c":
        raise Declined("the table is not a real vector, or it has a sorter")
    if dtype.kind == "f" and not device.is_host:  # CuPy would take a subnormal float32 for zero
        dtype = numpy.dtype(float)
    operands = [x.astype(dtype, "C", copy=False) for x in (table, keys)]
    found = library.record(_SEARCH, device, layouts.dense(keys.shape, numpy.dtype("intp")), *operands, options=(side,))
    note_bounds(found, 0, table.size)
    return found


def _without_nans(a: Any, axis: Any) -> Array:
    x = as_array(a)
    device_for(x)
    if axis is not None or x.dtype.kind != "f":
        raise Declined("it has an axis, or its values are not floats")
    if not (numbers := masks.compact(x, as_array(x == x))).size:
        raise Declined("all its values are NaN")
    return numbers


@implements(numpy.nanmedian, runs=GPU_LIBRARY)
def nanmedian(a: Any, axis: Any = None) -> Any:
    return function_for(numpy.median)(_without_nans(a, axis))


@implements(numpy.nanpercentile, runs=GPU_LIBRARY)
def nanpercentile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear") -> Any:
    return function_for(numpy.percentile)(_without_nans(a, axis), q, method=method)


@implements(numpy.nanquantile, runs=GPU_LIBRARY)
def nanquantile(a: Any, q: Any, axis: Any = None, *, method: Any = "linear") -> Any:
    return function_for(numpy.quantile)(_without_nans(a, axis), q, method=method)
