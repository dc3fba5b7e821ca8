"""What each of NumPy's names means in numweld: our class, our version of a function, or NumPy's own object."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.api.ndarray import ndarray
from numweld.arrays.api.ufunc import ufunc, ufunc_for
from numweld.arrays.core import values
from numweld.arrays.core.array import Array
from numweld.arrays.dispatch.registry import front_for, function_for, general_for
from numweld.runtime import selection

_TAKE_A_DEVICE = frozenset[Any](
    [numpy.arange, numpy.asanyarray, numpy.asarray, numpy.array, numpy.astype, numpy.empty, numpy.empty_like, numpy.eye,
     numpy.full, numpy.full_like, numpy.linspace, numpy.ones, numpy.ones_like, numpy.zeros, numpy.zeros_like,
     numpy.from_dlpack, numpy.fft.fftfreq, numpy.fft.rfftfreq]
)  # fmt: skip
# Classes that write to their arguments, which they can do only to real arrays.
_WRITERS = (numpy.nditer,)


class _Indexed:
    """One of NumPy's objects that make arrays from an index, such as `mgrid`."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def __getitem__(self, key: Any) -> Any:
        return general_for(type(self._native).__getitem__)(self._native, key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Indexed, (self._native,)


def ours(value: Any) -> Any:
    if value is numpy.ndarray:
        return ndarray
    if value is numpy.ufunc:
        return ufunc
    if isinstance(value, numpy.ufunc):
        return ufunc_for(value)
    if any(value is indexed for indexed in (numpy.mgrid, numpy.ogrid, numpy.r_, numpy.c_)):
        return _Indexed(value)
    if not callable(value) or (isinstance(value, type) and value not in _WRITERS) or not hasattr(value, "__name__"):
        return value
    return _function(value)


@functools.cache
def _function(native: Any) -> Any:
    return _with_device(native) if native in _TAKE_A_DEVICE else function_for(native)


def _with_device(native: Any) -> Callable[..., Any]:
    """Our version of a function that takes `device=`, which makes that device current for the call."""
    function, general = function_for(native), general_for(native)

    def placed(*args: Any, **kwargs: Any) -> Any:
        if not kwargs or (device := kwargs.pop("device", None)) is None:
            return general(*args, **kwargs)
        chosen = selection.device_named(str(device))
        with selection.using(selection.stream_on(chosen)):
            result = function(*args, **kwargs)
        return values.to_device(result, chosen) if isinstance(result, Array) else result

    return front_for(native, placed)
