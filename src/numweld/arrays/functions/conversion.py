"""Arrays from other data, and copies in another dtype or memory order."""

import functools
from typing import Any

import numpy

from numweld.arrays.core import layouts, ownership, residency, values
from numweld.arrays.core.array import Array, claim, layout_of, stand_in, wrap
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout, Shape
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import policy
from numweld.arrays.dispatch.registry import function_for, implements
from numweld.arrays.indexing.assignment import warn_if_imaginary_is_lost
from numweld.graph.node import FUSABLE
from numweld.runtime import selection
from numweld.runtime.device import DType


@functools.lru_cache(1 << 10)
def layout_like(source: Layout, dtype: DType, order: str, shape: Shape) -> Layout:
    flags = source.shape_only().flags  # a sample is never contiguous
    if order == "A" or (order == "K" and len(shape) == len(source.shape) and flags.forc):
        order = "F" if flags.fnc else "C"
    return layouts.like(numpy.empty_like(source.sample(), dtype, order, shape=[min(n, 2) for n in shape]), shape)  # type: ignore[call-overload]


def _converted(x: Array, dtype: DType, order: Any, copy: Any) -> Array:
    if not copy and dtype == x.dtype and (order == "K" or stand_in(x).flags["FORC" if order == "A" else order]):
        return x
    if copy is False:
        raise Declined("it needs a copy, and `copy` is False")
    device = policy.device_for([x], x.size)
    warn_if_imaginary_is_lost(x.dtype, dtype)
    layout = layout_like(layout_of(x), dtype, order, x.shape)
    if (
        dtype == x.dtype
        and not residency.is_at_home(x, device)
        and all(x.strides)
        and layouts.order_of(layout) == layouts.order_of(x)
    ):
        return values.upload(values.peek(x), device)
    return values.copied(x, layout, device)


def checked_order(order: Any, default: str) -> str:
    order = default if order is None else order
    if order not in ("K", "A", "C", "F"):
        raise Declined("its order is not one of NumPy's")
    return order


@implements(numpy.ndarray.astype, pure=False)
def astype_method(
    x: Any, /, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: Any = True, copy: Any = True
) -> Array:
    x, dtype = as_array(x), fusable(dtype)
    if casting != "unsafe" and not ask_numpy(numpy.can_cast, x.dtype, dtype, casting):
        raise Declined("the cast is not allowed")
    return _converted(x, dtype, checked_order(order, "K"), bool(copy) or None)


@implements(numpy.astype, pure=False)
def astype(x: Any, dtype: Any, /, *, copy: Any = True) -> Array:
    if not isinstance(x, Array):
        raise Declined("the operand is not an array of ours")
    return astype_method(x, dtype, copy=copy)


@implements(numpy.ndarray.copy)
def copy_method(x: Any, /, order: Any = "C") -> Array:
    return copy(x, checked_order(order, "C"))


@implements(numpy.copy)
def copy(a: Any, order: Any = "K", subok: Any = False) -> Array:
    x = as_array(a)
    return _converted(x, x.dtype, checked_order(order, "K"), True)


@implements(numpy.array, pure=False)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", subok: Any = False, ndmin: Any = 0
) -> Any:
    if not isinstance(copy, bool | None) or ndmin.__class__ is not int:
        raise Declined("`copy` or `ndmin` is unusual")
    if isinstance(object, Array):
        x = object
    elif object.__class__ in (list, tuple):
        first = object
        while first.__class__ in (list, tuple) and first:
            first = first[0]
        if not isinstance(first, Array):
            return _from_host(object, dtype, copy, order, subok, ndmin)
        if copy is False or residency.is_on_host(first):
            raise Declined("its pieces are on the host, or `copy` is False")
        x, copy = _stacked(object), None
    elif ownership.is_gpu_array(object):
        x = ownership.from_gpu(object)
    else:
        return _from_host(object, dtype, copy, order, subok, ndmin)
    x = _converted(x, x.dtype if dtype is None else fusable(dtype), checked_order(order, "K"), copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _stacked(items: Any) -> Array:
    """A list of arrays, or of such lists, that are not all on the host."""
    pieces = [_stacked(item) if item.__class__ in (list, tuple) else as_array(item) for item in items]
    if len({piece.shape for piece in pieces}) != 1:
        raise Declined("its pieces have several shapes")
    return function_for(numpy.concatenate)([piece[None] for piece in pieces]).astype(
        numpy.result_type(*[p.dtype for p in pieces]), "C", copy=False
    )


def _from_host(source: Any, dtype: Any, copy: Any, order: Any, subok: Any, ndmin: int) -> Any:
    """Anything that NumPy can make an array of. On the CPU it is shared if NumPy would share it."""
    is_asked = copy is False or (hasattr(source, "__array__") and not isinstance(source, numpy.ndarray))
    holder = [numpy.array(source, dtype, copy=copy if is_asked else None, order=order, subok=subok, ndmin=ndmin)]
    if holder[0].__class__ is not numpy.ndarray:
        return holder[0].copy("K") if copy and not ownership.is_alone(holder, 0) else holder[0]
    if ownership.is_alone(holder, 0):
        return ownership.owned(holder[0])
    share = wrap if ownership.is_held_elsewhere(holder, 0) else claim
    host = holder[0]
    if policy.is_small(host.size) or not host.ndim or host.dtype not in FUSABLE:
        return claim(host.copy("K")) if copy else share(host)
    device = selection.current_device()
    if copy or (copy is None and not device.is_host and not _is_mapped(host)):
        if config.on_numpy and not device.is_host:
            return ownership.owned(host.copy("K"))
        return values.upload(host if all(host.strides) else host.copy("K"), device)
    return (
        wrap(host)
        if selection.is_default_kind(device) or not device.is_host or not layouts.layout_of(host).regular
        else ownership.foreign(host, device)
    )


def _is_mapped(host: Any) -> bool:
    """Whether writes to it are meant to reach a file."""
    while isinstance(host, numpy.ndarray) and not isinstance(host, numpy.memmap):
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
