"""The protocols by which NumPy, and libraries built on it, send their calls on our arrays back to us."""

import sys
from collections.abc import Collection
from typing import Any

import numpy

from numweld.arrays.api.ufunc import ufunc_for
from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import fallback
from numweld.arrays.dispatch.fronts import Function
from numweld.arrays.dispatch.libraries import expects_numpy
from numweld.arrays.dispatch.registry import function_for
from numweld.arrays.functions import ufuncs
from numweld.arrays.scipy import special

_FOR_A_LIBRARY = "a library that needs NumPy's own arrays called it"


def array_ufunc(x: Array, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if expects_numpy(sys._getframe(1).f_globals):
        return fallback.call(getattr(ufunc, method), inputs, kwargs, _FOR_A_LIBRARY, pure=method != "at", raw=True)
    if isinstance(ufunc, Function):  # ours, from a subclass that passes its call on
        return getattr(ufunc, method)(*inputs, **kwargs)
    if getattr(numpy, ufunc.__name__, None) is not ufunc:
        return _foreign_ufunc(ufunc, method, inputs, kwargs)
    if method == "__call__":
        return ufuncs.call(ufunc, inputs, kwargs) if kwargs else ufunc_for(ufunc)(*inputs)
    return getattr(ufunc_for(ufunc), method)(*inputs, **kwargs)


def _foreign_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    reason = "the ufunc is not one of NumPy's own"
    if method == "__call__":
        try:
            return special.fused(ufunc, inputs, **kwargs)
        except Declined as refusal:
            reason = refusal.reason
    return fallback.call(getattr(ufunc, method), inputs, kwargs, reason)


def array_function(x: Array, function: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
    if not all(issubclass(kind, (Array, numpy.ndarray)) for kind in types):
        return NotImplemented
    plain = getattr(function, "__wrapped__", function)  # it does not dispatch again
    if any(kind is not numpy.ndarray and not issubclass(kind, Array) for kind in types):
        return fallback.call(function, args, kwargs, "an operand is of a subclass")
    if expects_numpy(sys._getframe(1).f_globals):
        return fallback.call(plain, args, kwargs, _FOR_A_LIBRARY, raw=True)
    return function_for(function, plain)(*args, **kwargs)
