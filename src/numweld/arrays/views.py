"""Functions that give views, or ask only about shapes and dtypes. NumPy runs them on ghosts, so no data moves."""

from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib import stride_tricks

from numweld.arrays import forms, sharing, values
from numweld.arrays.array import Array, Declined, become, form_of, ndarray, over, root, same_view, stand_in, thin
from numweld.arrays.dispatch import both, function_for, implements
from numweld.graph.node import FUSABLE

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
    model = stand_in(x)
    return _as_view(x, model, take(model))


def _as_view(x: Array, model: Any, found: Any) -> Any:
    if found is model:
        return x
    if isinstance(found, (tuple, list)):
        return type(found)(_as_view(x, model, item) for item in found)
    if found.__class__ is not numpy.ndarray:  # an element, or a subclass
        raise Declined
    if x._host is not None:
        return thin(found, root(x)) if found.dtype in FUSABLE else found
    return sharing.view(x, *same_view(model, found))


def _ours(value: Any) -> Array:
    if not isinstance(value, Array):
        raise Declined
    return value


def _register_first(native: Any) -> None:
    @implements(native, kind="view")
    def of_first(*args: Any, **kwargs: Any) -> Any:
        if args and args[0].__class__ in (list, tuple):
            args = function_for(numpy.asarray)(args[0]), *args[1:]
        return through(_ours(args[0] if args else None), lambda model: native(model, *map(_plain, args[1:]), **kwargs))


def _plain(value: Any) -> Any:
    return values.peek(value) if isinstance(value, Array) else value


def _register_each(native: Any) -> None:
    @implements(native, kind="view")
    def of_each(*args: Any, subok: bool = False) -> Any:
        arrays = [
            x if isinstance(x, Array) else values.as_array([x]).reshape(()) if numpy.isscalar(x) else values.as_array(x)
            for x in args
        ]
        models = [stand_in(x) for x in arrays]
        found = native(*models)
        if found.__class__ is numpy.ndarray:
            return _as_view(arrays[0], models[0], found)
        for model, view in zip(models, found, strict=True):
            if view is not model and native is numpy.broadcast_arrays:
                view.flags.writeable = model.flags.writeable  # in place of a flag that warns when it is read
        return tuple(map(_as_view, arrays, models, found))


def _register_question(native: Any) -> None:
    @implements(native, kind="view")
    def question(*args: Any, **kwargs: Any) -> Any:
        return (
            native(*[stand_in(x) if isinstance(x, Array) else x for x in args], **kwargs)
            if not any(isinstance(x, Array) for x in kwargs.values())
            else _ours(None)
        )


for _native in _OF_FIRST_ARGUMENT:
    _register_first(_native)
for _native in _OF_EACH_ARGUMENT:
    _register_each(_native)
for _native in _QUESTIONS:
    _register_question(_native)


@implements(stride_tricks.as_strided, kind="view")
def as_strided(x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True) -> Any:
    if _ours(x)._host is not None:
        raise Declined
    form, distance = same_view(stand_in(x), stride_tricks.as_strided(stand_in(x), shape, strides, writeable=writeable))
    start = x._offset + distance + form.low
    if start < 0 or start + form.span > x._storage.nbytes():
        raise Declined
    return sharing.view(x, form, distance)


@implements(numpy.ndarray.view, kind="view")
def view(x: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = tuple(numpy.ndarray if item is ndarray else item for item in args)
    kwargs = {name: numpy.ndarray if item is ndarray else item for name, item in kwargs.items()}
    return through(_ours(x), lambda model: model.view(*args, **kwargs))


@implements(numpy.ndarray.reshape, kind="view")
def reshape_method(x: Any, /, *shape: Any, order: Any = "C", copy: Any = None) -> Any:
    if not shape:
        raise Declined
    return reshape(x, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(numpy.reshape, kind="view")
def reshape(a: Any, /, shape: Any = None, order: Any = "C", *, copy: Any = None) -> Any:
    x = _ours(a)
    if x._host is not None or shape is None or order not in ("C", "F") or copy not in (None, True, False):
        raise Declined
    if not copy:
        try:
            return through(x, lambda model: model.reshape(shape, order=order, copy=False))
        except ValueError:
            if copy is False:
                raise
    layout = forms.dense(x.shape, x.dtype, tuple(range(x.ndim))[:: 1 if order == "C" else -1])
    layout.ghost().reshape(shape, order=order)  # NumPy's own error
    return through(values.copied(x, layout, values.device_for([x], x.size)), lambda m: m.reshape(shape, order=order))


@implements(*both("ravel"), kind="view")
def ravel(a: Any, order: Any = "C") -> Any:
    flags = stand_in(_ours(a)).flags
    if (flags.c_contiguous and order in ("C", "A", "K")) or (flags.f_contiguous and order in ("F", "A", "K")):
        return through(a, lambda model: model.ravel(order))
    if order == "K" and all(a.strides):
        return flatten(a.transpose(forms.order_of(a)))
    return flatten(a, order)


@implements(numpy.ndarray.flatten)
def flatten(x: Any, /, order: Any = "C") -> Any:
    if order not in ("C", "F", "A"):
        raise Declined
    device = values.device_for([_ours(x)], x.size)
    fortran = order == "F" or (order == "A" and stand_in(x).flags.f_contiguous)
    layout = forms.dense(x.shape, x.dtype, tuple(range(x.ndim))[:: -1 if fortran else 1])
    return over(values.copied(x, layout, device)._storage, forms.dense((x.size,), x.dtype))


@implements(numpy.real, kind="view")
def real(val: Any) -> Any:
    return through(_ours(val), lambda model: model.real) if _ours(val).dtype.kind == "c" else val


@implements(numpy.imag, kind="view")
def imag(val: Any) -> Any:
    if _ours(val).dtype.kind == "c":
        return through(val, lambda model: model.imag)
    zeros: Any = numpy.zeros_like(val, order="A")
    change(zeros, lambda model: model.setflags(write=False))
    return zeros


def change(x: Array, alter: Callable[[Any], None]) -> None:
    """Change the shape, dtype or flags of the object `x` itself, as `alter` changes a NumPy array's."""
    if x._host is not None:
        return alter(x._host)
    model = x._form.ghost().view()
    alter(model)
    changed = sharing.view(x, forms.form_of(model), 0)
    if not isinstance(changed, Array):
        raise TypeError(f"An array of numweld's cannot take the dtype {model.dtype} in place. Use x.view(dtype).")
    become(x, changed)


def set_writeable(x: Array, writeable: Any) -> None:
    if writeable and x._host is None and x._base is not None and not form_of(x._base).writeable:
        raise ValueError("cannot set WRITEABLE flag to True of this array")
    change(x, lambda model: model.setflags(write=writeable))
