"""New arrays: from other data, filled with one value, or counted out. Filled and counted ones start out pending."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays import folding, forms, sharing, values
from numweld.arrays.array import Array, Declined, form_of, over, stand_in, thin
from numweld.arrays.assignment import warn_if_imaginary_is_lost
from numweld.arrays.dispatch import both, function_for, implements
from numweld.arrays.elementwise import SCALARS
from numweld.arrays.forms import Form, Shape
from numweld.arrays.mode import small_on
from numweld.graph.node import FUSABLE, Node, op
from numweld.runtime import selection
from numweld.runtime.device import Device, DType

_WHOLE = frozenset(kind for kind in SCALARS if kind is int or issubclass(kind, numpy.integer))
_INT64 = numpy.dtype("int64")
_MOST_BYTES = 1 << 46  # beyond any machine, so NumPy refuses it at the call


def on_device(native: Any) -> Callable[..., Any]:
    """Our form of a function that takes `device=`, which makes that device current for the call."""
    function = function_for(native)

    def placed(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or (device := kwargs.pop("device", None)) is None:
            return function(*args, **kwargs)
        chosen = selection.device_named(str(device))
        with selection.using(selection.stream_on(chosen)):
            result = function(*args, **kwargs)
        return to_device(result, chosen) if isinstance(result, Array) else result

    placed.__dict__.update(function.__dict__)
    for name in ("__name__", "__qualname__", "__doc__"):
        setattr(placed, name, getattr(function, name))
    return placed


def home_of(x: Array) -> Device:
    """The device that `x` belongs to. A thin array belongs wherever small arrays are being left on the host."""
    if x._host is None:
        return x._storage.device
    device = selection.current_stream().device
    return device if selection.is_default_kind(device) else selection.default_device()


def to_device(x: Array, device: Device) -> Array:
    if home_of(x) is device or not x.size:
        return x
    host = values.peek(x)
    return values.upload(host if all(host.strides) else host.copy(), device)


def _extents(shape: Any) -> Shape:
    if shape.__class__ is int and shape >= 0:
        return (shape,)
    extents = shape if shape.__class__ in (tuple, list) else (shape,)
    if not _WHOLE.issuperset(map(type, extents)) or min(extents, default=0) < 0 or len(extents) > 32:
        raise Declined
    return tuple(map(int, extents))


def _filled(form: Form, value: Any, device: Device | None = None) -> Array:
    """`value` is a scalar of the form's dtype, or None to leave the elements unset."""
    if not form.size or form.size < small_on(device) or form.nbytes > _MOST_BYTES:
        raise Declined
    device = device or selection.current_stream().device
    if value is None:
        return values.build(device, form, lambda: Node(op("empty", form.dtype, form.size)))
    return values.build(device, form, lambda: values.filled(value, form.dtype, form.size))


def _new_form(shape: Any, dtype: Any, order: Any) -> Form:
    extents = _extents(shape)
    if not extents or order not in ("C", "F") or math.prod(extents) < small_on(None):
        raise Declined
    return forms.dense(extents, values.fusable(dtype), tuple(range(len(extents)))[:: 1 if order == "C" else -1])


def _form_like(x: Array, dtype: Any, order: Any, shape: Any) -> Form:
    shape = x.shape if shape is None else _extents(shape)
    if math.prod(shape) < small_on(values.device_of([x])):
        raise Declined
    return _like(form_of(x), x.dtype if dtype is None else values.fusable(dtype), _order(order, "K"), shape)


@functools.lru_cache(1 << 10)
def _like(source: Form, dtype: DType, order: str, shape: Shape) -> Form:
    flags = source.ghost().flags  # a miniature is never contiguous
    if order == "A" or (order == "K" and len(shape) == len(source.shape) and flags.forc):
        order = "F" if flags.fnc else "C"
    return forms.like(numpy.empty_like(source.miniature(), dtype, order, shape=[min(n, 2) for n in shape]), shape)  # type: ignore[call-overload]


def _register_constant(name: str, value: int | None) -> None:
    native = getattr(numpy, name)

    @implements(native, expands=True)
    def new(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
        if math.prod(_extents(shape)) < small_on(None):
            host = native(shape, dtype, order)
            return thin(host) if host.dtype in FUSABLE else host
        form = _new_form(shape, dtype, order)
        return _filled(form, None if value is None else form.dtype.type(value))

    @implements(getattr(numpy, f"{name}_like"))
    def like(a: Any, /, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None) -> Array:
        x = values.as_array(a)
        form = _form_like(x, dtype, order, shape)
        return _filled(form, None if value is None else form.dtype.type(value), values.device_of([x]))


_register_constant("empty", None)
_register_constant("zeros", 0)
_register_constant("ones", 1)


@implements(numpy.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    if fill_value.__class__ not in SCALARS:
        raise Declined
    value = values.rehearse(numpy.full, 1, fill_value, dtype)
    return _filled(_new_form(shape, value.dtype, order), value[0])


@implements(numpy.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
) -> Array:
    x = values.as_array(a)
    if fill_value.__class__ not in SCALARS:
        raise Declined
    form = _form_like(x, dtype, order, shape)
    return _filled(form, values.rehearse(numpy.full, 1, fill_value, form.dtype)[0], values.device_of([x]))


def positions(count: int, device: Device) -> Array:
    """0, 1, 2 and so on, as int64."""
    return values.build(device, forms.dense((count,), _INT64), lambda: Node(op("position", _INT64, count)))


@implements(numpy.arange)
def arange(*ends: Any, dtype: Any = None) -> Array:
    if not 1 <= len(ends) <= 3 or not {int, float, numpy.int64, numpy.float64}.issuperset(map(type, ends)):
        raise Declined
    start, stop, step = (0, ends[0], 1) if len(ends) == 1 else (*ends, 1)[:3]
    if not step or not all(abs(end) < 2**53 for end in ends):
        raise Declined
    count = math.ceil(min((stop - start) / step, _MOST_BYTES))
    if not max(3, small_on(None)) <= count < _MOST_BYTES // 16:
        raise Declined
    whole = all(end.__class__ in _WHOLE for end in ends)
    dtype = values.fusable(("int64" if whole else "float64") if dtype is None else dtype)
    if dtype.char not in "fd" and not (whole and dtype.kind in "iu"):
        raise Declined
    # NumPy stores the first two elements, and takes their difference as the step.
    first, second = ends = values.rehearse(
        numpy.array, [numpy.asarray(end).item() for end in (start, start + step)], dtype
    )
    delta = numpy.diff(ends)
    if (ends[:1] + delta)[0] != second or (not first and numpy.signbit(first + delta * 0) != numpy.signbit(first)):
        raise Declined
    result = positions(count, selection.current_stream().device).astype(dtype, copy=False)
    result = result if delta[0] == 1 else result * delta[0]
    result = result + first if first or delta[0] < 0 else result
    if dtype == _INT64:
        folding.note_bounds(result, *sorted((int(start), int(start + (count - 1) * step))))
    return result


def _converted(x: Array, dtype: DType, order: Any, copy: Any) -> Array:
    if not copy and dtype == x.dtype and (order == "K" or stand_in(x).flags["FORC" if order == "A" else order]):
        return x
    if copy is False:
        raise Declined
    device = values.device_for([x], x.size)
    warn_if_imaginary_is_lost(x.dtype, dtype)
    form = _like(form_of(x), dtype, order, x.shape)
    if (
        dtype == x.dtype
        and not values.is_at_home(x, device)
        and all(x.strides)
        and forms.order_of(form) == forms.order_of(x)
    ):
        return values.upload(values.peek(x), device)
    return values.copied(x, form, device)


def _order(order: Any, default: str) -> str:
    order = default if order is None else order
    if order not in ("K", "A", "C", "F"):
        raise Declined
    return order


@implements(numpy.ndarray.astype, pure=False)
def astype_method(
    x: Any, /, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True
) -> Array:
    x, dtype = values.as_array(x), values.fusable(dtype)
    if casting != "unsafe" and not values.rehearse(numpy.can_cast, x.dtype, dtype, casting):
        raise Declined
    return _converted(x, dtype, _order(order, "K"), bool(copy) or None)


@implements(numpy.astype, pure=False)
def astype(x: Any, dtype: Any, /, *, copy: Any = True) -> Array:
    if not isinstance(x, Array):
        raise Declined
    return astype_method(x, dtype, copy=copy)


@implements(numpy.ndarray.copy)
def copy_method(x: Any, /, order: Any = "C") -> Array:
    return copy(x, _order(order, "C"))


@implements(numpy.copy)
def copy(a: Any, order: Any = "K", subok: Any = False) -> Array:
    x = values.as_array(a)
    return _converted(x, x.dtype, _order(order, "K"), True)


@implements(numpy.array, pure=False)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = False, ndmin: Any = 0
) -> Any:
    if copy not in (True, False, None) or ndmin.__class__ is not int:
        raise Declined
    if isinstance(object, Array):
        x = object
    elif object.__class__ in (list, tuple):
        first = object
        while first.__class__ in (list, tuple) and first:
            first = first[0]
        if not isinstance(first, Array):
            return _from_host(object, dtype, copy, order, subok, ndmin)
        if copy is False or sharing.is_on_host(first):
            raise Declined
        x, copy = _stacked(object), None
    elif sharing.is_gpu_array(object):
        x = sharing.from_gpu(object)
    else:
        return _from_host(object, dtype, copy, order, subok, ndmin)
    x = _converted(x, x.dtype if dtype is None else values.fusable(dtype), _order(order, "K"), copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _stacked(items: Any) -> Array:
    """A list of arrays, or of such lists, that are not all on the host."""
    pieces = [_stacked(item) if item.__class__ in (list, tuple) else values.as_array(item) for item in items]
    if len({piece.shape for piece in pieces}) != 1:
        raise Declined
    return function_for(numpy.concatenate)([piece[None] for piece in pieces]).astype(
        numpy.result_type(*[p.dtype for p in pieces]), "C", copy=False
    )


def _from_host(source: Any, dtype: Any, copy: Any, order: Any, subok: Any, ndmin: int) -> Any:
    """Anything that NumPy can make an array of. On the CPU it is shared if NumPy would share it."""
    holder = [numpy.array(source, dtype, copy=False if copy is False else None, order=order, subok=subok, ndmin=ndmin)]
    if holder[0].__class__ is not numpy.ndarray or holder[0].dtype not in FUSABLE:
        return holder[0].copy("K") if copy and not sharing.is_alone(holder, 0) else holder[0]
    if sharing.is_alone(holder, 0):
        return sharing.owned(holder[0])
    host = holder[0]
    if host.size < max(1, small_on(None)) or not host.ndim:
        return thin(host.copy("K") if copy else host)
    device = selection.current_stream().device
    if copy or (copy is None and not device.is_host and not _is_mapped(host)):
        return values.upload(host if all(host.strides) else host.copy("K"), device)
    return (
        thin(host)
        if selection.is_default_kind(device) or not device.is_host or not forms.form_of(host).regular
        else sharing.foreign(host, device)
    )


def _is_mapped(host: Any) -> bool:
    """Whether writes to it are meant to reach a file."""
    while host.__class__ is numpy.ndarray:
        host = host.base
    return isinstance(host, numpy.memmap) and host.mode in ("r+", "w+")


@implements(numpy.asarray, pure=False)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


@implements(numpy.asanyarray, pure=False)
def asanyarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(a, dtype, copy=copy, order=order, subok=True)


@implements(numpy.ascontiguousarray, pure=False)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(numpy.asfortranarray, pure=False)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(*both("repeat"), expands=True)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    x = values.as_array(a)
    if repeats.__class__ not in _WHOLE or repeats < 1 or not x.ndim or isinstance(axis, tuple):
        raise Declined
    device = values.device_for([x], x.size * int(repeats))
    x, axis = (x.ravel(), 0) if axis is None else (x, folding.axes_of(axis, x.ndim)[0])
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    spread = forms.dense((*before, extent, int(repeats), *after), x.dtype)
    storage = values.copied(x[(*[slice(None)] * (axis + 1), None)], spread, device)._storage
    return over(storage, forms.dense((*before, extent * int(repeats), *after), x.dtype))
