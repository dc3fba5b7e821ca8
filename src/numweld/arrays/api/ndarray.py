"""`numweld.ndarray`: the class of small arrays, which are real NumPy arrays, and the name that stands for all kinds."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

import numpy

from numweld import _native
from numweld.arrays.api import operators
from numweld.arrays.api.common import OwnMethods
from numweld.arrays.api.handle import Handle
from numweld.arrays.core.array import Array, classes
from numweld.arrays.dispatch import fallback, policy
from numweld.arrays.dispatch.registry import HOST, VIEW, function_for, how_it_runs, method_for
from numweld.graph.node import FUSABLE

_METHODS = {name: member for name, member in vars(numpy.ndarray).items() if name[0] != "_" and callable(member)}
_COMPUTING = {name: member for name, member in _METHODS.items() if how_it_runs(member) not in (VIEW, HOST)}
_empty = function_for(cast(Any, numpy.empty))


def _unbound(name: str) -> property:
    """`ndarray.name`, for a method that host arrays inherit from NumPy. It must take a handle too."""
    inherited = getattr(OwnMethods, name, _METHODS[name])

    @wraps(inherited)
    def method(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        return (getattr(Handle, name) if type(x) is Handle else inherited)(x, *args, **kwargs)

    method.__module__, method.__qualname__ = "numweld", f"ndarray.{name}"  # where pickle finds it
    return property(lambda cls: method)


class _EitherKind(type):
    """Makes `isinstance(x, numweld.ndarray)` true for handles, and for all of NumPy's arrays."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        if OwnMethods in bases:
            return super().__new__(cls, name, bases, members, **options)
        # A user's subclass counts on NumPy's view casting and finalisers, so it is made a subclass of NumPy's array.
        made = type(name, tuple(numpy.ndarray if base is ndarray else base for base in bases), members, **options)
        fallback.meet(made)
        return made

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Programs write `ndarray(shape)` for `empty(shape)`, so a large one must fuse too."""
        made = super().__call__(*args, **kwargs)
        if made.base is not None or not made.flags.forc or made.dtype not in FUSABLE or policy.is_small(made.size):
            return made
        return _empty(made.shape, made.dtype, "C" if made.flags.c_contiguous else "F")

    vars().update({name: _unbound(name) for name in _METHODS if name not in _COMPUTING})

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, (Array, numpy.ndarray))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, (Array, numpy.ndarray))


def _as_plain(inherited: Callable[..., Any]) -> Callable[..., Any]:
    """A method whose result would name our class. A user's subclass may call it too, and keeps its own name."""

    @wraps(inherited)
    def method(self: Any, /, *args: Any) -> Any:
        return inherited(_native.plain(self) if type(self) is ndarray else self, *args)

    return method


class ndarray(OwnMethods, numpy.ndarray[Any, Any], metaclass=_EitherKind):  # type: ignore[misc]
    """An array whose large operations are recorded and run as fused kernels."""

    __module__ = "numweld"
    __slots__ = ()
    __array_priority__ = -1.0  # any other subclass decides the class of a result

    # The methods that compute go through the registry. NumPy's own give views, and the operators are native.
    vars().update({name: method_for(member) for name, member in _COMPUTING.items()})
    __repr__ = _as_plain(numpy.ndarray.__repr__)
    __reduce__ = _as_plain(numpy.ndarray.__reduce__)  # a pickle holds a plain NumPy array, so that it opens anywhere
    __reduce_ex__ = _as_plain(numpy.ndarray.__reduce_ex__)


# To a program, both classes are `numweld.ndarray`. A pickle of the second finds it by this path.
Handle.__module__, Handle.__name__, Handle.__qualname__ = "numweld", "ndarray", "ndarray._Handle"
ndarray._Handle = Handle
classes.ndarray, classes.handle = ndarray, Handle
_native.set_classes(ndarray, Handle, operators.fronts())
_native.config.shown_classes |= {Handle: ndarray, numpy.ndarray: ndarray, _EitherKind: type}
