"""NumPy's reductions and scans as it names them: sums, extremes, means and variances."""

import math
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
_ONE_PASS_FROM = 4096  # a shorter row stays in registers from one pass to the next
_SAMPLED = 16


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


def _average(x: Array, axes: tuple[int, ...], dtype: Any, count: Any) -> Array:
    """The sum over `axes`, which are kept, over `count`. NumPy divides in float64 and rounds to the sum's dtype."""
    total: Any = folding.reduce(numpy.add, x, axes, dtype, True)
    if total.dtype.kind not in "fc":
        raise Declined
    exact = total.dtype.char == "f" and numpy.float32(count) == count  # then rounding twice changes nothing
    return total / numpy.float32(count) if exact else (total / count).astype(total.dtype, copy=False)


def _finish(x: Array, axes: tuple[int, ...], result: Array, out: Any, keepdims: Any) -> Any:
    if keepdims is UNSET or not keepdims:
        result = _shaped(result, tuple(n for k, n in enumerate(x.shape) if k not in axes))
    return into(out, result)


@implements(*both("mean"), scalars=True)
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    x = values.as_array(a)
    axes, half = folding.axes_of(axis, x.ndim), dtype is None and x.dtype.char == "e"
    if dtype is None:
        dtype = "float64" if x.dtype.kind in "biu" else "float32" if half else None
    result = _average(x, axes, dtype, numpy.intp(math.prod(x.shape[k] for k in axes)))
    return _finish(x, axes, result.astype(x.dtype) if half else result, out, keepdims)


def _variance(a: Any, axis: Any, dtype: Any, ddof: Any) -> tuple[Array, tuple[int, ...], Array]:
    x = values.as_array(a)
    axes = folding.axes_of(axis, x.ndim)
    count = numpy.intp(math.prod(x.shape[k] for k in axes))
    if ddof.__class__ not in (int, float) or not ddof < count or (dtype is not None and x.dtype.kind == "c"):
        raise Declined
    dtype = "float64" if dtype is None and x.dtype.kind in "biu" else dtype
    longest = max(axes, key=lambda axis: x.shape[axis], default=0)
    if count < _ONE_PASS_FROM or x.shape[longest] < _SAMPLED or x.dtype.char not in "fd" or dtype is not None:
        return x, axes, _average(_squared(x - _average(x, axes, dtype, count)), axes, dtype, count - ddof)
    # The mean of a sample is near enough the mean that one pass, corrected for the difference, loses no accuracy.
    part = x[(*[slice(None)] * longest, slice(x.shape[longest] // _SAMPLED))]
    gap = x - part.mean(axes, keepdims=True)
    spread, drift = _average(gap * gap, axes, None, count - ddof), _average(gap, axes, None, count)
    del gap, part
    corrected: Any = numpy.maximum(spread - drift * drift * float(count / (count - ddof)), 0)
    return x, axes, numpy.where(numpy.isinf(spread) & numpy.isfinite(drift), spread, corrected)  # type: ignore[return-value]


def _squared(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def _degrees(ddof: Any, correction: Any) -> Any:
    if correction is not UNSET and ddof != 0:
        raise Declined
    return ddof if correction is UNSET else correction


@implements(*both("var"), scalars=True)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    correction: Any = UNSET,
) -> Any:
    return _finish(*_variance(a, axis, dtype, _degrees(ddof, correction)), out, keepdims)


@implements(*both("std"), scalars=True)
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    correction: Any = UNSET,
) -> Any:
    x, axes, variance = _variance(a, axis, dtype, _degrees(ddof, correction))
    root: Any = numpy.sqrt(variance)
    del variance
    return _finish(x, axes, root, out, keepdims)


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
