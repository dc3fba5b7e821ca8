"""What our two kinds of array have in common. `api/` derives the public classes, with the methods and operators.

A handle is a view of a storage (`_storage`, `_layout`, `_offset`); `native/handle.c` has its fields. A host array is a
real NumPy array, always current, and `_host` is a plain view of it. Host arrays are the small ones, and those over
memory that numweld does not own.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld import _native
from numweld.arrays.core import layouts
from numweld.arrays.core.layouts import Layout
from numweld.graph.node import FUSABLE
from numweld.lazy.storage import Storage
from numweld.runtime.host_memory import address_of

SCALARS = frozenset[type]([bool, int, float, complex, numpy.longlong, numpy.ulonglong, *(x.type for x in FUSABLE)])
INTEGERS = frozenset(kind for kind in SCALARS if kind is int or issubclass(kind, numpy.integer))
_Open: Any = object  # tells a type checker that there are more methods than it can see

over: Callable[..., "Array"] = _native.over
wrap: Callable[..., "Array"] = _native.wrap
claim: Callable[[NDArray[Any]], "Array"] = _native.claim


class _Classes:
    """The two subclasses of `Array`. `api/ndarray.py` enters them here."""

    __slots__ = ("handle", "ndarray")

    handle: Any
    ndarray: Any


classes = _Classes()


class Array(_Open):  # type: ignore[misc]
    """The values here are a host array's. A handle's own fields hide them."""

    __slots__ = ()

    _host: Any = property(_native.plain)
    _storage: Storage
    _layout: Any = None
    _offset: int  # in bytes
    _base: Any = None
    _selected: Any = None  # see `selections.py`


def relaid(x: Array, layout: Layout, shift: int = 0) -> Array:
    """Another layout over the storage of `x`, from `shift` bytes past its first element. It has no base."""
    return over(x._storage, layout, x._offset + shift)


def become(x: Array, other: Array) -> None:
    """Make the handle `x` stand for the elements of `other`."""
    x._become(other)


def root(x: Array) -> Array:
    """What a view of `x` has as its base."""
    return x if x._base is None else x._base


def base_of(x: Array) -> Any:
    """The `base` of a handle."""
    return None if x._selected else x._base


def has_views(x: Array) -> bool:
    """Whether any other handle has the storage of the handle `x`."""
    return sys.getrefcount(x._storage) > 2


def recipe_key(operands: Sequence[Any]) -> tuple[Any, ...]:
    """Each operand's layout if it has a storage, or else its type."""
    handle = classes.handle
    return tuple([x._layout if type(x) is handle and not x._selected else type(x) for x in operands])


def is_wrapper(x: Array) -> bool:
    """Whether it is a host array, or a handle that stands for one."""
    return x._layout is None


def is_structured(x: object) -> bool:
    """Whether it is a handle of records, which only NumPy works on."""
    return type(x) is classes.handle and not x._selected and x.dtype.names is not None  # type: ignore[attr-defined]


def storage_of(x: Array) -> Storage | None:
    return None if x._layout is None else x._storage


def offset_of(x: Array) -> int:
    """The bytes from the start of its storage to the first element of `x`."""
    return x._offset


def layout_of(x: Array) -> Layout:
    return x._layout or layouts.layout_of(x._host)


def stand_in(x: Array) -> Any:
    """A NumPy array with the layout of `x`, for questions that do not depend on its values."""
    return x._layout.shape_only() if x._host is None else x._host


def is_same_view(a: Array, b: Array) -> bool:
    """Whether they are the same elements of one storage, in the same order."""
    return (
        a._host is None and b._host is None and (a._storage, a._layout, a._offset) == (b._storage, b._layout, b._offset)
    )


def locate_view(whole: NDArray[Any], view: NDArray[Any]) -> tuple[Layout, int]:
    """The layout of `view`, and its distance in bytes from the array that it was taken from."""
    return layouts.layout_of(view), address_of(view) - address_of(whole)
