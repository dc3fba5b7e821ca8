"""Functions that give views, or ask about shapes and dtypes. NumPy runs them on shape-only arrays."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib import stride_tricks

from numweld.arrays.core import layouts, residency, values
from numweld.arrays.core.array import (
    Array,
    become,
    classes,
    is_wrapper,
    layout_of,
    locate_view,
    offset_of,
    relaid,
    root,
    stand_in,
    storage_of,
    wrap,
)
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import policy
from numweld.arrays.dispatch.registry import VIEW, both, function_for, implements
from numweld.runtime.host_memory import bytes_from

_OF_FIRST_ARGUMENT = (
    *both("transpose"), *both("swapaxes"), *both("squeeze"), *both("diagonal"), numpy.moveaxis, numpy.rollaxis,
    numpy.expand_dims, numpy.broadcast_to, numpy.flip, numpy.fliplr, numpy.flipud, numpy.rot90, numpy.matrix_transpose,
    numpy.split, numpy.array_split, numpy.hsplit, numpy.vsplit, numpy.dsplit, numpy.unstack,
    numpy.linalg.diagonal, numpy.linalg.matrix_transpose, stride_tricks.sliding_window_view,
)  # fmt: skip
_OF_EACH_ARGUMENT = numpy.atleast_1d, numpy.atleast_2d, numpy.atleast_3d, numpy.broadcast_arrays
_QUESTIONS = (
    numpy.shape, numpy.ndim, numpy.size, numpy.result_type, numpy.can_cast, numpy.common_type, numpy.iscomplexobj,
    numpy.isrealobj, numpy.isfortran, numpy.isscalar, numpy.iterable,
)  # fmt: skip


def through(x: Array, take: Callable[[Any], Any]) -> Any:
    """What `take` gives of the stand-in of `x`, as views of `x`."""
    shape_only = stand_in(x)
    return _as_view(x, shape_only, take(shape_only))


def _as_view(x: Array, shape_only: Any, found: Any) -> Any:
    if found is shape_only:
        return x
    if isinstance(found, (tuple, list)):
        return type(found)(_as_view(x, shape_only, item) for item in found)
    if found.__class__ is not numpy.ndarray:  # an element, or a subclass
        raise Declined("the result is an element, or of a subclass")
    if is_wrapper(x):
        return wrap(found, root(x))
    return residency.view(x, *locate_view(shape_only, found))


def _ours(value: Any) -> Array:
    if not isinstance(value, Array):
        raise Declined("the operand is not an array of ours")
    return value


def _register_first(native: Any) -> None:
    @implements(native, runs=VIEW)
    def of_first(*args: Any, **kwargs: Any) -> Any:
        if args and args[0].__class__ in (list, tuple):
            args = function_for(numpy.asarray)(args[0]), *args[1:]
        return through(
            _ours(args[0] if args else None), lambda shape_only: native(shape_only, *map(_plain, args[1:]), **kwargs)
        )


def _plain(value: Any) -> Any:
    return values.peek(value) if isinstance(value, Array) else value


def _register_each(native: Any) -> None:
    @implements(native, runs=VIEW)
    def of_each(*args: Any, subok: bool = False) -> Any:
        arrays = [
            x if isinstance(x, Array) else as_array([x]).reshape(()) if numpy.isscalar(x) else as_array(x) for x in args
        ]
        stand_ins = [stand_in(x) for x in arrays]
        found = native(*stand_ins)
        if found.__class__ is numpy.ndarray:
            return _as_view(arrays[0], stand_ins[0], found)
        for shape_only, view in zip(stand_ins, found, strict=True):
            if view is not shape_only and native is numpy.broadcast_arrays:
                view.flags.writeable = shape_only.flags.writeable  # in place of a flag that warns when it is read
        return tuple(map(_as_view, arrays, stand_ins, found))


def _register_question(native: Any) -> None:
    @implements(native, runs=VIEW)
    def question(*args: Any, **kwargs: Any) -> Any:
        return native(*map(_shape_only, args), **{name: _shape_only(x) for name, x in kwargs.items()})


def _shape_only(value: Any) -> Any:
    return stand_in(value) if isinstance(value, Array) else value


for _native in _OF_FIRST_ARGUMENT:
    _register_first(_native)
for _native in _OF_EACH_ARGUMENT:
    _register_each(_native)
for _native in _QUESTIONS:
    _register_question(_native)


@implements(stride_tricks.as_strided, runs=VIEW)
def as_strided(x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Any:
    storage = storage_of(_ours(x))
    if storage is None:
        raise Declined("the array is a wrapper, whose memory NumPy knows")
    layout, distance = locate_view(
        stand_in(x), stride_tricks.as_strided(stand_in(x), shape, strides, writeable=writeable)
    )
    start = offset_of(x) + distance + layout.low
    if start < 0 or start + layout.span > storage.nbytes():
        raise Declined("the view reaches outside the array's memory")
    return residency.view(x, layout, distance)


@implements(numpy.ndarray.view, runs=VIEW)
def view(x: Any, /, *args: Any, **kwargs: Any) -> Any:
    def plain(item: Any) -> Any:
        return numpy.ndarray if item is classes.ndarray or item is classes.handle else item

    args, kwargs = tuple(map(plain, args)), {name: plain(item) for name, item in kwargs.items()}
    classes_asked = [item for item in (*args, *kwargs.values()) if isinstance(item, type)]
    if any(issubclass(kind, numpy.ndarray) and kind is not numpy.ndarray for kind in classes_asked):
        raise Declined("a subclass's own code runs on the view, so it needs the real memory")
    return through(_ours(x), lambda shape_only: shape_only.view(*args, **kwargs))


@implements(numpy.ndarray.reshape, runs=VIEW)
def reshape_method(x: Any, /, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    if not shape:
        raise Declined("it is given no shape")
    return reshape(x, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(numpy.reshape, runs=VIEW)
def reshape(a: Any, /, shape: Any = None, order: Any = "C", *, copy: Any = None) -> Any:
    x = _ours(a)
    if is_wrapper(x) or shape is None or order not in ("C", "F") or not isinstance(copy, bool | None):
        raise Declined("the array is a wrapper, or an argument is unusual")
    if not copy:
        try:
            return through(x, lambda shape_only: shape_only.reshape(shape, order=order, copy=False))
        except ValueError:
            if copy is False:
                raise
    dense = layouts.dense(x.shape, x.dtype, tuple(range(x.ndim))[:: 1 if order == "C" else -1])
    dense.shape_only().reshape(shape, order=order)  # NumPy's own error
    return through(
        values.copied(x, dense, policy.device_for([x], x.size)), lambda copy: copy.reshape(shape, order=order)
    )


@implements(*both("ravel"), runs=VIEW)
def ravel(a: Any, order: Any = "C") -> Any:
    flags = stand_in(_ours(a)).flags
    if (flags.c_contiguous and order in ("C", "A", "K")) or (flags.f_contiguous and order in ("F", "A", "K")):
        return through(a, lambda shape_only: shape_only.ravel(order))
    if order == "K" and all(a.strides):
        return ravel(a.transpose(layouts.order_of(a)))
    return flatten(a, order)


@implements(numpy.ndarray.flatten)
def flatten(x: Any, /, order: Any = "C") -> Any:
    if order not in ("C", "F", "A"):
        raise Declined("its order is 'K'")
    device = policy.device_for([_ours(x)], x.size)
    fortran = order == "F" or (order == "A" and stand_in(x).flags.f_contiguous)
    dense = layouts.dense(x.shape, x.dtype, tuple(range(x.ndim))[:: -1 if fortran else 1])
    return relaid(values.copied(x, dense, device), layouts.dense((x.size,), x.dtype))


@implements(numpy.real, runs=VIEW)
def real(val: Any) -> Any:
    return through(_ours(val), lambda shape_only: shape_only.real) if _ours(val).dtype.kind == "c" else val


@implements(numpy.imag, runs=VIEW)
def imag(val: Any) -> Any:
    if _ours(val).dtype.kind == "c":
        return through(val, lambda shape_only: shape_only.imag)
    zeros: Any = numpy.zeros_like(val, order="A")
    change(zeros, lambda shape_only: shape_only.setflags(write=False))
    return zeros


def change(x: Array, alter: Callable[[Any], None]) -> None:
    """Change the shape, dtype or flags of the object `x` itself, as `alter` changes a NumPy array's."""
    if type(x) is not classes.handle:
        return alter(x)
    shape_only = stand_in(x).view()
    alter(shape_only)
    if is_wrapper(x):
        return become(x, wrap(shape_only))
    become(x, residency.view(x, layouts.layout_of(shape_only), 0))


def set_strides(x: Array, strides: Any) -> None:
    """NumPy checks them against the memory of the array's base, so it is given a base as long as the storage."""
    if (storage := storage_of(x)) is None:
        return change(x, lambda host: setattr(host, "strides", strides))
    zeros = layouts.dense((storage.nbytes(),), numpy.dtype(numpy.uint8)).shape_only()
    shape_only: Any = layout_of(x).over(bytes_from(zeros, zeros.size), offset_of(x))
    shape_only.strides = strides
    become(x, residency.view(x, layouts.layout_of(shape_only), 0))


def set_writeable(x: Array, writeable: Any) -> None:
    if writeable and not is_wrapper(x) and x.base is not None and not layout_of(x.base).writeable:
        raise ValueError("cannot set WRITEABLE flag to True of this array")
    change(x, lambda shape_only: shape_only.setflags(write=writeable))
