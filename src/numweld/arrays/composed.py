"""Functions that NumPy has in C, or wraps in a way that cannot be borrowed, written in fused operations."""

from collections.abc import Sequence
from typing import Any

import numpy

from numweld.arrays import elementwise, library, ufuncs, values
from numweld.arrays.array import Array, Declined
from numweld.arrays.assignment import WHERE
from numweld.arrays.creation import positions
from numweld.arrays.dispatch import both, function_for, implements
from numweld.arrays.elementwise import SCALARS, Rule
from numweld.arrays.mode import small_on
from numweld.arrays.statistics import bounds, into
from numweld.runtime import selection
from numweld.runtime.device import DType

_where = function_for(numpy.where)
_REALS = frozenset([int, float, numpy.float64, numpy.int64])


def _all_as_result(models: Sequence[Any], result: DType) -> Sequence[DType]:
    return [result] * len(models)


_CLIP = Rule("clip", numpy.clip, _all_as_result)
_AT_LEAST = Rule("maximum", lambda x, low, out=None: numpy.clip(x, low, None, out), _all_as_result)
_AT_MOST = Rule("minimum", lambda x, high, out=None: numpy.clip(x, None, high, out), _all_as_result)


@implements(numpy.ndarray.clip)
def clip_method(x: Any, /, min: Any = None, max: Any = None, out: Any = None) -> Any:
    if (min is None and max is None) or not (out is None or isinstance(out, Array)):
        raise Declined
    rule = _AT_MOST if min is None else _AT_LEAST if max is None else _CLIP
    return elementwise.apply(rule, [item for item in (x, min, max) if item is not None], out)


@implements(numpy.clip)
def clip(a: Any, a_min: Any = ..., a_max: Any = ..., out: Any = None, *, min: Any = ..., max: Any = ...) -> Any:
    if a_min is ... and a_max is ...:
        return clip_method(a, None if min is ... else min, None if max is ... else max, out)
    if min is not ... or max is not ...:
        raise Declined
    return clip_method(a, a_min, a_max, out)


@implements(*both("round"), numpy.around, pure=False)
def round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x = values.as_array(a)
    if x.dtype.kind != "f" or decimals.__class__ is not int or abs(decimals) > 22 or not x.ndim:
        raise Declined
    values.device_for([x], x.size)
    scale = 10.0 ** abs(decimals)
    result: Any = (
        numpy.rint(x)
        if not decimals
        else numpy.rint(x * scale) / scale
        if decimals > 0
        else numpy.rint(x / scale) * scale
    )
    if decimals:  # NumPy rounds to decimals into a new C or Fortran array
        result = result.astype(x.dtype, "F" if x.flags.fnc else "C", copy=False)
    return into(out, result)


@implements(numpy.ndarray.conj, numpy.ndarray.conjugate, pure=False)
def conjugate(x: Any, /) -> Any:
    return ufuncs.fused(numpy.conjugate, [x]) if values.as_array(x).dtype.kind == "c" else x


@implements(*both("trace"))
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return values.as_array(a).diagonal(offset, axis1, axis2).sum(-1, dtype)


@implements(numpy.linspace)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None
) -> Any:
    if (
        not {start.__class__, stop.__class__} <= _REALS
        or not abs(start) + abs(stop) < 1e150
        or num.__class__ is not int
    ):
        raise Declined
    dtype = values.fusable(dtype)
    if num < max(2, small_on(None)) or dtype.kind != "f":
        raise Declined
    start, stop = float(start), float(stop)
    step = (stop - start) / (num - bool(endpoint))
    if not step:
        raise Declined
    places = positions(num, selection.current_stream().device)
    result = _where(places == num - 1, stop, places * step + start) if endpoint else places * step + start
    result = result.astype(dtype, copy=False)
    return (result, numpy.float64(step)) if retstep else result


@implements(numpy.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    M = N if M is None else M
    if {N.__class__, M.__class__, k.__class__} != {int} or min(N, M) < 2 or small_on(None) > N * M or abs(k) > N + M:
        raise Declined
    device = selection.current_stream().device
    return (positions(N, device)[:, None] + k == positions(M, device)).astype(values.fusable(dtype), copy=False)


@implements(numpy.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(numpy.diag, pure=False)
def diag(v: Any, k: Any = 0) -> Any:
    if not isinstance(v, Array) or v.ndim not in (1, 2) or (v.ndim == 1 and k != 0):
        raise Declined
    return v.diagonal(k) if v.ndim == 2 else _where(eye(v.size, dtype=bool), v, v.dtype.type(0))


@implements(numpy.fill_diagonal, pure=False)
def fill_diagonal(a: Any, val: Any) -> None:
    if not isinstance(a, Array) or a.ndim != 2 or val.__class__ not in SCALARS or not a.flags.writeable:
        raise Declined
    values.device_for([a], a.size)
    device = selection.current_stream().device if a._host is not None else a._storage.device
    function_for(numpy.putmask)(a, positions(len(a), device)[:, None] == positions(a.shape[1], device), val)


@implements(numpy.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if condlist.__class__ not in (list, tuple) or choicelist.__class__ not in (list, tuple):
        raise Declined
    conditions = [values.as_array(condition) for condition in condlist]
    choices = [x if x.__class__ in SCALARS else values.as_array(x) for x in (*choicelist, default)]
    models = [numpy.zeros(1, x.dtype) if isinstance(x, Array) else x for x in choices]
    dtype = values.rehearse(numpy.select, [numpy.zeros(1, x.dtype) for x in conditions], models[:-1], models[-1]).dtype
    values.device_for(conditions, max(x.size for x in conditions))
    *choices, result = [
        x.astype(dtype, copy=False) if isinstance(x, Array) else numpy.array(x).astype(dtype)[()] for x in choices
    ]
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = elementwise.apply(WHERE, [condition, choice, result])
    return result.astype(dtype, "C", copy=False)


@implements(numpy.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    if multi_index.__class__ not in (list, tuple) or not multi_index:
        raise Declined
    indices = [values.as_array(index) for index in multi_index]
    values.device_for(indices, max(index.size for index in indices))
    values.rehearse(numpy.ravel_multi_index, [numpy.zeros(1, index.dtype) for index in indices], dims)
    total: Any = 0
    for index, extent in zip(indices, numpy.ravel(numpy.asarray(dims)).tolist(), strict=True):
        least, most = bounds(index)
        if least < 0 or most >= extent or not index.ndim:
            raise Declined
        total = total * extent + index.astype("int64", copy=False)
    return total


@implements(numpy.interp, kind="library")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = arrays = [values.as_array(item) for item in (x, xp, fp)]
    if not library.composes(values.device_for(arrays, x.size)) or any(item.dtype.kind == "c" for item in arrays):
        raise Declined
    if not x.ndim or xp.ndim != 1 or xp.shape != fp.shape or xp.size < 2:
        raise Declined
    x, xp, fp = (item.astype(float, "C", copy=False) for item in arrays)
    if not {left.__class__, right.__class__} <= {type(None), *_REALS} or not (xp[1:] >= xp[:-1]).all():
        raise Declined
    below = (xp.searchsorted(x, "right") - 1).clip(0, xp.size - 2)
    x0, x1, y0, y1 = xp[below], xp[1:][below], fp[below], fp[1:][below]
    with numpy.errstate(all="ignore"):
        slope = (y1 - y0) / (x1 - x0)
        y = slope * (x - x0) + y0
        y = _where(y == y, y, slope * (x - x1) + y1)  # from the other end, if this one is infinite
    y = _where((x == x0) | ((y != y) & (y0 == y1)), y0, y)
    y = _where(x > xp[-1:], fp[-1:] if right is None else float(right), _where(x == xp[-1:], fp[-1:], y))
    return _where(x != x, x, _where(x < xp[:1], fp[:1] if left is None else float(left), y))
