"""Our callables: `native/front.c` settles small arrays and known recipes, and a `general` function has the rest."""

import enum
from collections.abc import Callable
from types import EllipsisType
from typing import Any

import numpy

from numweld._native import Front
from numweld.arrays.core.config import config

NOT_PURE = -1
NO_EXTENTS = frozenset[int | str]()
config.shown_classes = {}
config.plain_types = {bool, int, float, complex, str, bytes, range, slice, EllipsisType, *numpy.sctypeDict.values()}
config.plain_types.add(type(numpy._NoValue))


class Growth(enum.IntEnum):
    """How the front guesses the size of a result, from the arrays and from the arguments that are extents."""

    NO_KERNEL = 0  # it does not matter, since NumPy would get the call anyway
    BROADCAST = 1  # the arrays' broadcast size
    PRODUCT = 2  # the product of the arrays' sizes and the extents
    SQUARE = 3  # the square of that
    RANGE = 4  # from a start to a stop, by a step


class Function(Front):
    """It equals NumPy's own function, so that a table which is keyed by either finds both."""

    __name__: str
    __wrapped__: Callable[..., Any]
    remake: Callable[..., Any]  # gives ours for NumPy's function, when a pickle is opened

    def __eq__(self, other: object) -> bool:
        return other is self or (other._native if isinstance(other, Function) else other) == self._native

    def __hash__(self) -> int:
        return hash(self._native)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        if name in ("_implementation", "__wrapped__"):  # by the first, NumPy would call its own code on our arrays
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        if str(self.__dict__.get("__module__")).startswith("numweld"):
            return self.__name__
        return self.remake, (self.__wrapped__,)


class Method(Function):
    """One that binds to an instance."""


Method._bind_as_methods()
