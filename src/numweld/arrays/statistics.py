"""NumPy's reductions and scans as it names them: sums, extremes and their positions."""

from typing import Any

import numpy

from numweld.arrays import folding, sharing, values
from numweld.arrays.array import Array, Declined, over
from numweld.arrays.assignment import assign
from numweld.arrays.dispatch import both, implements
from numweld.arrays.elementwise import SCALARS
from numweld.arrays.mode import SMALL
from numweld.arrays.selections import Selection
from numweld.fusion import pending

UNSET: Any = numpy._NoValue  # NumPy's own functions pass it on


def into(out: Any, result: Array) -> Any:
    """The result, or `out` with the result in it. NumPy accumulates in the dtype of `out`, so they must agree."""
    if out is None:
        return result
    if not isinstance(out, Array) or (out.shape, out.dtype) != (result.shape, result.dtype):
        raise Declined
    assign(out, result)
    return out


def reduce(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any, keepdims: Any, initial: Any, where: Any) -> Any:
    keepdims = False if keepdims is UNSET else keepdims
    where = True if where is UNSET else where
    if a.__class__ is Selection and where is True and axis is None and not keepdims and ufunc is numpy.add:
        state = a._base
        a, where = state.values, state.mask[(..., *[None] * (state.values.ndim - state.mask.ndim))]
    x = values.as_array(a)
    if initial is not UNSET and initial.__class__ not in SCALARS:
        raise Declined
    if where is not True:
        mask = values.as_array(where)
        neutral = initial if ufunc.identity is None else ufunc.identity
        if neutral is UNSET or mask.dtype != bool or ufunc is numpy.bitwise_and:
            raise Declined
        shape, x = x.shape, numpy.where(mask, x, values.rehearse(x.dtype.type, neutral))  # type: ignore[assignment]
        if not isinstance(x, Array) or x.shape != shape:
            raise Declined
    result = folding.reduce(ufunc, x, axis, dtype, keepdims)
    if initial is not UNSET:
        first = values.rehearse(ufunc.reduce, numpy.zeros(0, result.dtype), dtype=result.dtype, initial=initial)
        result = _shaped(ufunc(first, result[None]), result.shape)
    return into(out, result)


def _shaped(x: Array, shape: tuple[int, ...]) -> Array:
    """A new array with axes of length one dropped, which is not a view."""
    view = x.reshape(shape)
    return sharing.owned(view._host.copy("K")) if view._host is not None else over(view._storage, view._form)


def _register(names: tuple[str, ...], ufunc: Any) -> None:
    natives = [getattr(owner, name, None) for name in names for owner in (numpy, numpy.ndarray)]

    def with_dtype(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = UNSET,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)

    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = UNSET, where: Any = True
    ) -> Any:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)

    def logical(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
        return reduce(ufunc, a, axis, None, out, keepdims, UNSET, where)

    chosen = logical if "logical" in ufunc.__name__ else extreme if ufunc.identity is None else with_dtype
    implements(*natives, scalars=True)(chosen)


_register(("sum",), numpy.add)
_register(("prod",), numpy.multiply)
_register(("max", "amax"), numpy.maximum)
_register(("min", "amin"), numpy.minimum)
_register(("any",), numpy.logical_or)
_register(("all",), numpy.logical_and)


@implements(*both("argmax"), scalars=True)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return into(out, folding.search("argmax", values.as_array(a), axis, keepdims is not UNSET and keepdims))


@implements(*both("argmin"), scalars=True)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return into(out, folding.search("argmin", values.as_array(a), axis, keepdims is not UNSET and keepdims))


def _accumulate(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    x = values.as_array(a)
    if isinstance(axis, tuple):
        raise Declined
    return into(out, folding.scan(ufunc, x.ravel() if axis is None else x, axis, dtype))


@implements(*both("cumsum"))
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _accumulate(numpy.add, a, axis, dtype, out)


@implements(*both("cumprod"))
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _accumulate(numpy.multiply, a, axis, dtype, out)


@implements(numpy.count_nonzero, scalars=True)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    x = values.as_array(a)
    values.device_for([x], x.size)
    total = folding.reduce(numpy.add, x.astype(bool, copy=False), axis, numpy.intp, keepdims)
    # Whether a whole count is a Python integer depends on NumPy's version.
    return type(numpy.count_nonzero([1]))(total) if axis is None and not keepdims else total


def bounds(x: Array) -> tuple[int, int]:
    """Limits that an integer array's elements lie within. Finding them waits for the device, so they are kept."""
    if not x.size:
        return 0, 0
    with pending.lock:
        node = None if x._host is not None or x._storage.is_shared() else x._storage.node
        notes = (node and node.notes) or {}
        key = "bounds", x.dtype, x.shape, x.strides, node and x._offset
        found = notes.get(key[:2]) or notes.get(key)
        if found is None:
            found = _extremes(x)
            if node is not None:
                node.notes = {**notes, key: found} if len(notes) < 16 else {key: found}
        return found


def _extremes(x: Array) -> tuple[int, int]:
    distinct = x[(*[slice(None if stride else 1) for stride in x.strides], ...)]
    if distinct.size < SMALL or sharing.is_on_host(x):
        host = values.peek(distinct)
        return int(host.min()), int(host.max())
    ends = [folding.reduce(ufunc, distinct, None) for ufunc in (numpy.minimum, numpy.maximum)]
    pending.compute([end._storage.node for end in ends])
    return int(values.peek(ends[0])), int(values.peek(ends[1]))
