"""What each of NumPy's names means in numweld: our class, our form of a function, or NumPy's own object."""

import functools
from typing import Any

import numpy

from numweld.arrays import creation, handoff
from numweld.arrays.array import ndarray
from numweld.arrays.dispatch import function_for
from numweld.arrays.ufunc_objects import ufunc, ufunc_for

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
        return handoff.call(self._native.__getitem__, (key,), {})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)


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
    return creation.on_device(native) if native in _TAKE_A_DEVICE else function_for(native)
