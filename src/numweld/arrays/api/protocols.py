"""The protocols by which NumPy, and libraries built on it, send their calls on our arrays back to us."""

import sys
from collections.abc import Collection
from typing import Any

import numpy

from numweld.arrays.api.ufunc import ufunc_for
from numweld.arrays.core.array import Array
from numweld.arrays.dispatch import fallback
from numweld.arrays.dispatch.interop import needs_real_arrays
from numweld.arrays.dispatch.registry import function_for
from numweld.arrays.functions import ufuncs


def array_ufunc(x: Array, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if getattr(numpy, ufunc.__name__, None) is not ufunc:
        return fallback.call(
            getattr(ufunc, method), inputs, kwargs, "the ufunc is not one of NumPy's own", raw=needs_real_arrays(1)
        )
    if method == "__call__":
        return ufuncs.call(ufunc, inputs, kwargs) if kwargs else ufunc_for(ufunc)(*inputs)
    return getattr(ufunc_for(ufunc), method)(*inputs, **kwargs)


def array_function(x: Array, function: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
    if not all(issubclass(kind, (Array, numpy.ndarray)) for kind in types):
        return NotImplemented
    plain = getattr(function, "__wrapped__", function)  # it does not dispatch again
    if any(kind is not numpy.ndarray and issubclass(kind, numpy.ndarray) for kind in types):
        return fallback.call(function, args, kwargs, "an operand is of a subclass")
    if needs_real_arrays(1):
        return fallback.call(plain, args, kwargs, "a library that needs NumPy's own arrays called it", raw=True)
    return function_for(function, plain)(*args, **kwargs)


def pandas_kind(x: Array) -> str:
    """pandas takes an array as a mask only if it is NumPy's or has this attribute, so only that check sees it."""
    frame: Any = sys._getframe(1)
    for _ in range(3):
        if frame is not None and frame.f_code.co_name == "is_bool_indexer":
            return "extension"
        frame = frame and frame.f_back
    raise AttributeError("_typ")
