"""Write values into an array or a view: all of it, or where a mask is true."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy

from numweld.arrays.core import residency
from numweld.arrays.core.array import SCALARS, Array, is_same_view, is_structured, layout_of
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import elementwise
from numweld.arrays.dispatch.elementwise import Rule
from numweld.arrays.dispatch.registry import implements
from numweld.runtime.device import DType


def _where(condition: Any, yes: Any, no: Any, out: Any = None) -> Any:
    return numpy.where(condition, yes, no)


def _condition_then_result(samples: Sequence[Any], result: DType) -> Sequence[DType]:
    return numpy.dtype(bool), result, result


WHERE = Rule("where", _where, _condition_then_result)
config.assignments = {}


@functools.cache
def _copy_as(dtype: DType) -> Rule:
    rule = Rule("copy", lambda x, out=None: numpy.empty_like(x, dtype), lambda samples, result: (result,))
    rule.recipes = config.assignments  # one table serves all dtypes, since each key has the target's layout
    return rule


def converted(value: Any, dtype: DType, ndim: int) -> Any:
    """What an assignment to an array of `dtype` takes from `value`: a scalar of that dtype, or an array."""
    if value.__class__ in SCALARS:
        cell = numpy.empty(1, dtype)
        cell[0] = value  # NumPy's own errors and warnings
        return cell[0]
    if value.__class__ in (list, tuple) and not any(isinstance(item, Array) for item in value[:1]):
        value = ask_numpy(numpy.array, value, dtype)
        if value.ndim > ndim:
            raise Declined("the value has more axes than its target")
    source = as_array(value)
    warn_if_imaginary_is_lost(source.dtype, dtype)
    spare = source.ndim - ndim
    return source[(*[0] * spare, ...)] if spare > 0 and source.shape[:spare] == (1,) * spare else source


def warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        numpy.zeros(1, source).astype(target)


def assign(target: Array, value: Any) -> None:
    """`target[...] = value`."""
    layout = layout_of(target)
    if is_structured(value):
        raise Declined("kernels do not handle this dtype")
    if isinstance(value, Array) and is_same_view(value, target) and layout.writeable:
        residency.check_not_freed(target)
        return  # the second half of `a[i] += b`
    is_ready = isinstance(value, Array) and value.dtype is layout.dtype and value.ndim <= len(layout.shape)
    elementwise.apply(
        _copy_as(layout.dtype), [value if is_ready else converted(value, layout.dtype, len(layout.shape))], target
    )


def choose(target: Array, mask: Any, value: Any) -> None:
    """Write `value` where `mask` is true. Both broadcast to the target."""
    value = converted(value, target.dtype, target.ndim)
    if value.dtype != target.dtype:
        value = value.real.astype(target.dtype) if target.dtype.kind not in "cb" else value.astype(target.dtype)
    elementwise.apply(WHERE, [mask, value, target], target)


@implements(numpy.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices and isinstance(condition, Array) and condition.ndim:
        return condition.nonzero()
    if len(choices) != 2:
        raise Declined("it is given neither two choices nor an array of ours alone")
    return elementwise.apply(WHERE, [condition, *choices])


@implements(numpy.copyto, pure=False)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Array):
        raise Declined("the target is not an array of ours")
    src = src if src.__class__ in SCALARS else as_array(src)
    cell = numpy.zeros(1, dst.dtype)
    ask_numpy(
        numpy.copyto, cell, src if src.__class__ in SCALARS else numpy.zeros(0, src.dtype).sum(dtype=src.dtype), casting
    )
    src = cell[0] if src.__class__ in SCALARS else src
    if where is True:
        return assign(dst, src)
    mask = as_array(where)
    if mask.dtype != bool:
        raise Declined("`where` is not boolean")
    choose(dst, mask, src)


@implements(numpy.ndarray.fill, pure=False)
def fill(x: Any, value: Any, /) -> None:
    if not isinstance(x, Array) or value.__class__ not in SCALARS or not layout_of(x).writeable:
        raise Declined("the value is not a number, or the array is not a writeable one of ours")
    cell = numpy.empty(1, x.dtype)
    cell.fill(value)
    assign(x, cell[0])


@implements(numpy.putmask, pure=False)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if not (isinstance(a, Array) and isinstance(mask, Array) and type(values) in SCALARS) or mask.shape != a.shape:
        raise Declined("the value is not a number, or the mask has another shape")
    cell = numpy.empty(1, a.dtype)
    numpy.putmask(cell, [True], values)
    choose(a, mask, cell[0])
