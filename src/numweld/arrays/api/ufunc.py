"""The objects that stand for NumPy's ufuncs, with `reduce`, `accumulate`, `outer` and `at`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.api import operators
from numweld.arrays.dispatch.registry import function_for
from numweld.arrays.functions import ufunc_methods, ufuncs


class _EitherKind(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return instance.__class__ in (cls, numpy.ufunc)


class ufunc(metaclass=_EitherKind):
    """Everything but its calls and methods is the NumPy ufunc's own."""

    __module__ = "numweld"
    __slots__ = ("__call__", "__dict__", "_native")
    __call__: Callable[..., Any]

    def __init__(self, native: Any) -> None:
        self._native = native
        self.__dict__["__doc__"] = native.__doc__
        quick: Any = {(1, 1): operators.unary, (2, 1): operators.binary}.get((native.nin, native.nout))
        operate, count = (quick(native, depth=3), native.nin) if quick else (None, -1)

        def call(*args: Any, **kwargs: Any) -> Any:
            if len(args) == count and not kwargs:
                return operate(*args)  # type: ignore[misc]
            return ufuncs.call(native, args, kwargs)

        self.__call__ = call

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._native, name)
        if name in ("reduce", "accumulate", "reduceat", "outer", "at"):
            if name in ufunc_methods.REGISTER:
                ufunc_methods.REGISTER[name](self._native, found)
            found = self.__dict__[name] = function_for(found)
        return found

    def __repr__(self) -> str:
        return repr(self._native)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._native

    def __hash__(self) -> int:
        return hash(self._native)

    def __reduce__(self) -> Any:
        return ufunc_for, (self._native,)


@functools.cache
def ufunc_for(native: Any) -> ufunc:
    return ufunc(native)
