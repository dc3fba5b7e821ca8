"""Mathematical functions that NumPy has in C, written in fused operations."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy

from numweld import thresholds
from numweld.arrays.core.array import SCALARS, Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import elementwise, policy
from numweld.arrays.dispatch.elementwise import Rule
from numweld.arrays.dispatch.registry import GPU_LIBRARY, both, function_for, implements
from numweld.arrays.functions import ufuncs
from numweld.arrays.functions.creation import REALS
from numweld.arrays.functions.reductions import into
from numweld.arrays.indexing.assignment import WHERE
from numweld.arrays.indexing.bounds import bounds
from numweld.runtime.device import DType

_where = function_for(numpy.where)


def _all_as_result(samples: Sequence[Any], result: DType) -> Sequence[DType]:
    return [result] * len(samples)


_CLIP = Rule("clip", numpy.clip, _all_as_result)
_AT_LEAST = Rule("maximum", lambda x, low, out=None: numpy.clip(x, low, None, out), _all_as_result)
_AT_MOST = Rule("minimum", lambda x, high, out=None: numpy.clip(x, None, high, out), _all_as_result)


@implements(numpy.ndarray.clip)
def clip_method(x: Any, /, min: Any = None, max: Any = None, out: Any = None) -> Any:
    if (min is None and max is None) or not (out is None or isinstance(out, Array)):
        raise Declined("it has no bound, or `out` is not an array of ours")
    rule = _AT_MOST if min is None else _AT_LEAST if max is None else _CLIP
    return elementwise.apply(rule, [item for item in (x, min, max) if item is not None], out)


@implements(numpy.clip)
def clip(a: Any, a_min: Any = ..., a_max: Any = ..., out: Any = None, *, min: Any = ..., max: Any = ...) -> Any:
    if a_min is ... and a_max is ...:
        return clip_method(a, None if min is ... else min, None if max is ... else max, out)
    if min is not ... or max is not ...:
        raise Declined("its bounds are given in two ways")
    return clip_method(a, a_min, a_max, out)


@implements(*both("round"), numpy.around, pure=False)
def round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    x = as_array(a)
    if x.dtype.kind != "f" or decimals.__class__ is not int or abs(decimals) > 22 or not x.ndim:
        raise Declined("the array is not of floats, or `decimals` is unusual")
    policy.device_for([x], x.size)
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
    return ufuncs.fused(numpy.conjugate, [x]) if as_array(x).dtype.kind == "c" else x


@implements(*both("trace"))
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return as_array(a).diagonal(offset, axis1, axis2).sum(-1, dtype)


@implements(numpy.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if condlist.__class__ not in (list, tuple) or choicelist.__class__ not in (list, tuple):
        raise Declined("it is not given two lists")
    conditions = [as_array(condition) for condition in condlist]
    choices = [x if x.__class__ in SCALARS else as_array(x) for x in (*choicelist, default)]
    samples = [numpy.zeros(1, x.dtype) if isinstance(x, Array) else x for x in choices]
    dtype = ask_numpy(numpy.select, [numpy.zeros(1, x.dtype) for x in conditions], samples[:-1], samples[-1]).dtype
    policy.device_for(conditions, max(x.size for x in conditions))
    *choices, result = [
        x.astype(dtype, copy=False) if isinstance(x, Array) else numpy.array(x).astype(dtype)[()] for x in choices
    ]
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        result = elementwise.apply(WHERE, [condition, choice, result])
    return result.astype(dtype, "C", copy=False)


@implements(numpy.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    if multi_index.__class__ not in (list, tuple) or not multi_index:
        raise Declined("it is not given a list of index arrays")
    indices = [as_array(index) for index in multi_index]
    policy.device_for(indices, max(index.size for index in indices))
    ask_numpy(numpy.ravel_multi_index, [numpy.zeros(1, index.dtype) for index in indices], dims)
    total: Any = 0
    for index, extent in zip(indices, numpy.ravel(numpy.asarray(dims)).tolist(), strict=True):
        least, most = bounds(index)
        if least < 0 or most >= extent or not index.ndim:
            raise Declined("an index is out of bounds, or has no axes")
        total = total * extent + index.astype("int64", copy=False)
    return total


@implements(numpy.interp, runs=GPU_LIBRARY)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = arrays = [as_array(item) for item in (x, xp, fp)]
    policy.device_for(arrays, x.size)
    if any(item.dtype.kind == "c" for item in arrays):
        raise Declined("it has complex operands")
    if not x.ndim or xp.ndim != 1 or xp.shape != fp.shape or xp.size < 2:
        raise Declined("its table is not two vectors of one length")
    x, xp, fp = (item.astype(float, "C", copy=False) for item in arrays)
    if not {left.__class__, right.__class__} <= {type(None), *REALS} or not (xp[1:] >= xp[:-1]).all():
        raise Declined("its table is not sorted, or `left` or `right` is unusual")
    below = (xp.searchsorted(x, "right") - 1).clip(0, xp.size - 2)
    x0, x1, y0, y1 = xp[below], xp[1:][below], fp[below], fp[1:][below]
    with numpy.errstate(all="ignore"):
        slope = (y1 - y0) / (x1 - x0)
        y = slope * (x - x0) + y0
        y = _where(y == y, y, slope * (x - x1) + y1)  # from the other end, if this one is infinite
    y = _where((x == x0) | ((y != y) & (y0 == y1)), y0, y)
    y = _where(x > xp[-1:], fp[-1:] if right is None else float(right), _where(x == xp[-1:], fp[-1:], y))
    return _where(x != x, x, _where(x < xp[:1], fp[:1] if left is None else float(left), y))


@implements(numpy.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Array:
    x = as_array(x)
    if x.ndim != 1 or N.__class__ is not int or not 1 < N <= thresholds.MOST_PIECES:
        raise Declined("it is not a vector with a few powers")
    policy.device_for([x], x.size)
    x = x.astype(numpy.promote_types(x.dtype, int), copy=False)
    powers = [function_for(numpy.ones_like)(x), *itertools.accumulate([x] * (N - 1), operator.mul)]
    return function_for(numpy.stack)(powers if increasing else powers[::-1], 1).astype(x.dtype, "C", copy=False)
