"""Sums, products, extremes and their positions, and cumulative sums and products."""

from typing import Any

import numpy

from numweld.arrays.core import ownership
from numweld.arrays.core.array import SCALARS, Array, is_wrapper, layout_of, relaid, stand_in
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.selections import selected
from numweld.arrays.dispatch import policy, reduction
from numweld.arrays.dispatch.registry import both, implements
from numweld.arrays.indexing.assignment import assign

UNSET: Any = numpy._NoValue  # NumPy's own functions pass it on


def into(out: Any, result: Array) -> Any:
    """The result, or `out` with the result in it. NumPy accumulates in the dtype of `out`, so they must agree."""
    if out is None:
        return result
    if not isinstance(out, Array) or (out.shape, out.dtype) != (result.shape, result.dtype):
        raise Declined("`out` is not an array of ours with the shape and dtype of the result")
    assign(out, result)
    return out


def reduce(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any, keepdims: Any, initial: Any, where: Any) -> Any:
    keepdims = False if keepdims is UNSET else keepdims
    where = True if where is UNSET else where
    if (state := selected(a)) and where is True and axis is None and not keepdims and ufunc is numpy.add:
        a, where = state.values, state.mask[(..., *[None] * (state.values.ndim - state.mask.ndim))]
    x = as_array(a)
    if initial is not UNSET and initial.__class__ not in SCALARS:
        raise Declined("`initial` is not a number")
    if where is not True:
        mask = as_array(where)
        neutral = initial if ufunc.identity is None else ufunc.identity
        if neutral is UNSET or mask.dtype != bool or ufunc is numpy.bitwise_and:
            raise Declined("`where` is not boolean, or the reduction has no neutral value")
        shape, x = x.shape, numpy.where(mask, x, ask_numpy(x.dtype.type, neutral))  # type: ignore[assignment]
        if not isinstance(x, Array) or x.shape != shape:
            raise Declined("`where` is small, or does not broadcast to the array")
    result = reduction.reduce(ufunc, x, axis, dtype, keepdims)
    if initial is not UNSET:
        first = ask_numpy(ufunc.reduce, numpy.zeros(0, result.dtype), dtype=result.dtype, initial=initial)
        result = _shaped(ufunc(first, result[None]), result.shape)
    return into(out, result)


def _shaped(x: Array, shape: tuple[int, ...]) -> Array:
    """A new array with axes of length one dropped, which is not a view."""
    view = x.reshape(shape)
    return ownership.owned(stand_in(view).copy("K")) if is_wrapper(view) else relaid(view, layout_of(view))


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
    implements(*natives, scalars=True, on_mask=_count if ufunc is numpy.add else None)(chosen)


def _count(mask: Any) -> Any:
    """NumPy's own sum widens each boolean first, and takes ten times as long."""
    return numpy.int_(numpy.count_nonzero(mask))


_register(("sum",), numpy.add)
_register(("prod",), numpy.multiply)
_register(("max", "amax"), numpy.maximum)
_register(("min", "amin"), numpy.minimum)
_register(("any",), numpy.logical_or)
_register(("all",), numpy.logical_and)


@implements(*both("argmax"), scalars=True)
def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return into(out, reduction.search("argmax", as_array(a), axis, keepdims is not UNSET and keepdims))


@implements(*both("argmin"), scalars=True)
def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return into(out, reduction.search("argmin", as_array(a), axis, keepdims is not UNSET and keepdims))


def _accumulate(ufunc: Any, a: Any, axis: Any, dtype: Any, out: Any) -> Any:
    x = as_array(a)
    if isinstance(axis, tuple):
        raise Declined("it is given several axes")
    return into(out, reduction.scan(ufunc, x.ravel() if axis is None else x, axis, dtype))


@implements(*both("cumsum"))
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _accumulate(numpy.add, a, axis, dtype, out)


@implements(*both("cumprod"))
def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return _accumulate(numpy.multiply, a, axis, dtype, out)


@implements(numpy.count_nonzero, scalars=True)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    x = as_array(a)
    policy.device_for([x], x.size)
    total = reduction.reduce(numpy.add, x.astype(bool, copy=False), axis, numpy.intp, keepdims)
    # Whether a whole count is a Python integer depends on NumPy's version.
    return type(numpy.count_nonzero([1]))(total) if axis is None and not keepdims else total
