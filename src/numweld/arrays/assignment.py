"""Write values into an array or a view: all of it, or where a mask is true."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy

from numweld.arrays import elementwise, values
from numweld.arrays.array import Array, Declined, form_of, ndarray
from numweld.arrays.dispatch import implements
from numweld.arrays.elementwise import SCALARS, Rule
from numweld.runtime.device import DType


def _where(condition: Any, yes: Any, no: Any, out: Any = None) -> Any:
    return numpy.where(condition, yes, no)


def _condition_then_result(models: Sequence[Any], result: DType) -> Sequence[DType]:
    return numpy.dtype(bool), result, result


WHERE = Rule("where", _where, _condition_then_result)


@functools.cache
def _copy_as(dtype: DType) -> Rule:
    return Rule("copy", lambda x, out=None: numpy.empty_like(x, dtype), lambda models, result: (result,))


def converted(value: Any, dtype: DType, ndim: int) -> Any:
    """What an assignment to an array of `dtype` takes from `value`: a scalar of that dtype, or an array."""
    if value.__class__ in SCALARS:
        cell = numpy.empty(1, dtype)
        cell[0] = value  # NumPy's own errors and warnings
        return cell[0]
    if value.__class__ in (list, tuple) and not any(isinstance(item, Array) for item in value[:1]):
        value = values.rehearse(numpy.array, value, dtype)
        if value.ndim > ndim:
            raise Declined
    source = values.as_array(value)
    warn_if_imaginary_is_lost(source.dtype, dtype)
    spare = source.ndim - ndim
    return source[(*[0] * spare, ...)] if spare > 0 and source.shape[:spare] == (1,) * spare else source


def warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        numpy.zeros(1, source).astype(target)


def assign(target: Array, value: Any) -> None:
    """`target[...] = value`."""
    same_memory = (
        isinstance(value, Array) and value._host is None and target._host is None and value._storage is target._storage
    )
    if same_memory and value._form is target._form and value._offset == target._offset and target._form.writeable:
        target._storage.check()
        return  # the second half of `a[i] += b`
    form = target._form or target._host
    is_ready = value.__class__ is ndarray and value.dtype is form.dtype and value.ndim <= len(form.shape)
    elementwise.apply(
        _copy_as(form.dtype), [value if is_ready else converted(value, form.dtype, len(form.shape))], target
    )


def choose(target: Array, mask: Any, value: Any) -> None:
    """Write `value` where `mask` is true. Both broadcast to the target."""
    value = converted(value, target.dtype, target.ndim)
    if value.dtype != target.dtype:
        value = value.real.astype(target.dtype) if target.dtype.kind not in "cb" else value.astype(target.dtype)
    elementwise.apply(WHERE, [mask, value, target], target)


@implements(numpy.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return values.as_array(condition).nonzero() if isinstance(condition, Array) and condition.ndim else _decline()
    if len(choices) != 2:
        raise Declined
    return elementwise.apply(WHERE, [condition, *choices])


def _decline() -> Any:
    raise Declined


@implements(numpy.copyto, pure=False)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if not isinstance(dst, Array):
        raise Declined
    src = src if src.__class__ in SCALARS else values.as_array(src)
    cell = numpy.zeros(1, dst.dtype)
    values.rehearse(
        numpy.copyto, cell, src if src.__class__ in SCALARS else numpy.zeros(0, src.dtype).sum(dtype=src.dtype), casting
    )
    src = cell[0] if src.__class__ in SCALARS else src
    if where is True:
        return assign(dst, src)
    mask = values.as_array(where)
    if mask.dtype != bool:
        raise Declined
    choose(dst, mask, src)


@implements(numpy.ndarray.fill, pure=False)
def fill(x: Any, value: Any, /) -> None:
    if not isinstance(x, Array) or value.__class__ not in SCALARS or not form_of(x).writeable:
        raise Declined
    cell = numpy.empty(1, x.dtype)
    cell.fill(value)
    assign(x, cell[0])


@implements(numpy.putmask, pure=False)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if not (isinstance(a, Array) and isinstance(mask, Array) and type(values) in SCALARS) or mask.shape != a.shape:
        raise Declined
    cell = numpy.empty(1, a.dtype)
    numpy.putmask(cell, [True], values)
    choose(a, mask, cell[0])
