"""The objects that stand for NumPy's ufuncs, with `reduce`, `accumulate`, `outer` and `at`."""

import functools
from typing import Any

import numpy

from numweld.arrays.api import operators
from numweld.arrays.core.config import config
from numweld.arrays.dispatch.fronts import Function
from numweld.arrays.dispatch.registry import function_for
from numweld.arrays.functions import ufunc_methods, ufuncs


class _EitherKind(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return type(instance) in (cls, numpy.ufunc)


class ufunc(Function, metaclass=_EitherKind):
    """Everything but its calls and methods is the NumPy ufunc's own."""

    __module__ = "numweld"

    def __init__(self, native: Any) -> None:
        def general(*args: Any, **kwargs: Any) -> Any:
            return ufuncs.call(native, args, kwargs)

        super().__init__(native, general, **operators.warm_path(native))
        self.__doc__, self.__wrapped__ = native.__doc__, native

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._native, name)
        if name in ("reduce", "accumulate", "reduceat", "outer", "at"):
            if name in ufunc_methods.REGISTER:
                ufunc_methods.REGISTER[name](self._native, found)
            found = self.__dict__[name] = function_for(found)
        return found

    def __reduce__(self) -> Any:
        return ufunc_for, (self._native,)


@functools.cache
def ufunc_for(native: Any) -> ufunc:
    return ufunc(native)


config.shown_classes |= {numpy.ufunc: ufunc, _EitherKind: type}
