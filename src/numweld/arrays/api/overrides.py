"""A user's `__array_ufunc__` and `__array_function__` are given our functions, so that `ufunc is np.add`."""

import functools
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy

from numweld.arrays.api.namespace import ours
from numweld.arrays.dispatch import fallback
from numweld.arrays.dispatch.fronts import Function

OVERRIDES = "__array_ufunc__", "__array_function__"


def given_ours(method: Any) -> Any:
    """The method, with our version of NumPy's callable as its first argument. Other code is left as it is."""
    if not isinstance(method, FunctionType) or hasattr(method, "__wrapped__") or not _names_ours(method):
        return method

    @functools.wraps(method)
    def override(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        is_numpys = getattr(numpy, getattr(function, "__name__", ""), None) is function
        is_numpys = is_numpys or str(getattr(function, "__module__", "")).startswith("numpy.")
        return method(self, ours(function) if is_numpys else function, *args, **kwargs)

    return override


def _names_ours(method: FunctionType) -> bool:
    """Whether its code refers to numweld, or to one of its functions."""
    named = [method.__globals__.get(name) for name in method.__code__.co_names]
    return any(isinstance(x, Function) or (isinstance(x, ModuleType) and x is sys.modules["numweld"]) for x in named)


def _translate(kind: type) -> None:
    for owner in kind.__mro__:
        for name in OVERRIDES:
            if (method := given_ours(vars(owner).get(name))) is not vars(owner).get(name):
                setattr(owner, name, method)


fallback.on_override.append(_translate)
