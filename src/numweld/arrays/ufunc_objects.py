"""The objects that stand for NumPy's ufuncs, with `reduce`, `accumulate`, `outer` and `at`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays import folding, gathers, operators, statistics, ufuncs, values
from numweld.arrays.array import Array, Declined
from numweld.arrays.dispatch import function_for, implements
from numweld.arrays.elementwise import SCALARS

_SCATTERED = "add", "subtract", "multiply", "maximum", "minimum"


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
            if name in _METHODS:
                _METHODS[name](self._native, found)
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


def _only(out: Any) -> Any:
    return out[0] if out.__class__ is tuple and len(out) == 1 else out


def _register_reduce(native: Any, method: Any) -> None:
    @implements(method, scalars=True)
    def reduce(
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = statistics.UNSET,
        where: Any = True,
    ) -> Any:
        if native not in folding.REDUCIBLE:
            raise Declined
        return statistics.reduce(native, array, axis, dtype, _only(out), keepdims, initial, where)


def _register_accumulate(native: Any, method: Any) -> None:
    @implements(method)
    def accumulate(array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        return statistics.into(_only(out), folding.scan(native, values.as_array(array), axis, dtype))


def _register_outer(native: Any, method: Any) -> None:
    @implements(method)
    def outer(a: Any, b: Any, /, **kwargs: Any) -> Any:
        a, b = values.as_array(a), values.as_array(b)
        if native.nin != 2:
            raise Declined
        return ufuncs.fused(native, (a[(..., *[None] * b.ndim)], b), **kwargs)


def _register_at(native: Any, method: Any) -> None:
    @implements(method, kind="library", pure=False)
    def at(a: Any, indices: Any, b: Any = None, /) -> None:
        if not isinstance(a, Array) or native.__name__ not in _SCATTERED or a.dtype.kind in "bc" or a.dtype.char == "e":
            raise Declined
        # Unlike an operator, `at` gives a Python number its default dtype.
        b = numpy.asarray(b)[()] if b.__class__ in SCALARS else values.as_array(b)
        fits = isinstance(b, numpy.integer) and a.dtype.kind == "i" and b.astype(a.dtype) == b
        if not (fits or (isinstance(b, (Array, numpy.generic)) and numpy.result_type(a.dtype, b.dtype) == a.dtype)):
            raise Declined
        gathers.scatter(a, indices if isinstance(indices, tuple) else (indices,), b, native.__name__)


_METHODS = {
    "reduce": _register_reduce,
    "accumulate": _register_accumulate,
    "outer": _register_outer,
    "at": _register_at,
}
