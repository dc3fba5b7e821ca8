"""Where CuPy's arrays differ from NumPy's: explicit copies to and from the host, and no scalars."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy

import numweld
from numweld.arrays.core import ownership, residency
from numweld.arrays.core.array import INTEGERS, Array, classes
from numweld.arrays.dispatch import interop
from numweld.scripts.cupy_api import bridge
from numweld.scripts.cupy_api.exchange import no_scalar
from numweld.scripts.cupy_api.provider import cupy_for, has_gpu
from numweld.scripts.cupy_api.streams import Device

_GIVE_SCALARS = "all any argmax argmin dot max mean min prod searchsorted std sum take trace var"


def without_scalars(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if isinstance(result, tuple):
            return getattr(result, "_make", tuple)(map(no_scalar, result))
        return no_scalar(result)

    return call


def is_cupys(value: Any) -> bool:
    """Whether it would be a CuPy array: one of ours, or one that a library made with CuPy itself."""
    return isinstance(value, Array) or (type(value).__module__ == "cupy" and ownership.is_gpu_array(value))


class _OnDevice(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return is_cupys(instance)

    def __getattr__(cls, name: str) -> Any:
        return getattr(classes.handle, name)


class ndarray(metaclass=_OnDevice):
    """Unlike `numweld.ndarray`, it does not count NumPy's arrays as instances."""

    def __new__(cls, shape: Any, dtype: Any = float, memptr: Any = None, strides: Any = None, order: Any = "C") -> Any:
        if memptr is None and strides is None:
            return numweld.empty(shape, dtype, order)
        return bridge.call(cupy_for("An array over a pointer").ndarray, (shape, dtype, memptr, strides, order), {})


def asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, *, blocking: bool = True) -> Any:
    if not (isinstance(a, Array) or ownership.is_gpu_array(a)):
        return numpy.asarray(a, order=order)
    return _get(ownership.as_array(a), stream, order, out)


def _get(x: Array, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True) -> Any:
    if out is not None:
        _check_match(x, out, "out")
    with stream or nullcontext():
        if out is None:
            return numpy.asarray(interop.to_numpy(x), order=order)
        if has_gpu():  # straight into `out`, which may be pinned
            bridge.call(cupy_for("get").ndarray.get, (x,), {"out": out})
        else:
            out[...] = interop.to_numpy(x)
    return out


def _set(x: Array, arr: Any, stream: Any = None) -> None:
    _check_match(x, arr, "The array to copy")
    with stream or nullcontext():
        x[...] = numweld.array(arr)


def _check_match(x: Array, host: Any, role: str) -> None:
    if not isinstance(host, numpy.ndarray) or isinstance(host, Array):
        raise TypeError(f"{role} must be a numpy.ndarray, not {type(host).__name__}.")
    if host.dtype != x.dtype:
        raise TypeError(f"{role} has dtype {host.dtype}, and the device's array has {x.dtype}.")
    if host.shape != x.shape:
        raise ValueError(f"{role} has shape {host.shape}, and the device's array has {x.shape}.")


def array(
    obj: Any,
    dtype: Any = None,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    *,
    blocking: bool = False,
) -> Any:
    """It never shares the host's memory, and it brings an array of another device to the current one."""
    if isinstance(obj, Array):
        obj = obj.to_device(Device())
    elif not ownership.is_gpu_array(obj):
        copy = True
    return numweld.array(obj, dtype, copy=bool(copy) or None, order=order or "K", ndmin=ndmin)


def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, blocking: bool = False) -> Any:
    return array(a, dtype, copy, order)


def fuse(function: Any = None, *, kernel_name: str | None = None) -> Any:
    """Everything is fused already."""
    return fuse if function is None else function


def _pointer(x: Array) -> Any:
    """Whoever takes an address never says when they are done, so work on `x` is no longer deferred."""
    cupy = cupy_for("An array's data pointer")
    if x.size:
        interop.cuda_array_interface(x)
    return bridge.call(cupy.ndarray.data.__get__, (x,), {})


def extend_arrays() -> None:
    """Give numweld's arrays CuPy's methods, for the rest of this process."""
    for own in (classes.handle, classes.ndarray):
        _extend(own)


def _extend(own: Any) -> None:
    get_item = own.__getitem__

    def index(x: Array, key: Any) -> Any:
        places = key if key.__class__ is tuple else (key,)
        is_element = INTEGERS.issuperset(map(type, places)) and len(places) == x.ndim
        return get_item(x, (*places, ...)) if is_element else no_scalar(get_item(x, key))

    own.__getitem__, own.get, own.set, own.data = index, _get, _set, property(_pointer)
    own.__iter__ = lambda x: map(x.__getitem__, range(len(x)))
    own.device = property(lambda x: Device(residency.home_of(x).name))
    for name in _GIVE_SCALARS.split():
        setattr(own, name, without_scalars(getattr(own, name)))


NAMES = {
    "ndarray": ndarray,
    "asnumpy": asnumpy,
    "array": array,
    "asarray": asarray,
    "asanyarray": asarray,
    "ascontiguousarray": lambda a, dtype=None: array(a, dtype, False, "C", ndmin=1),
    "asfortranarray": lambda a, dtype=None: array(a, dtype, False, "F", ndmin=1),
    "fuse": fuse,
}
