"""The array's fields. `api/ndarray.py` derives the public class, with the methods and operators.

An array is either a view of a storage (`_storage`, `_layout`, `_offset`), or a wrapper of a NumPy array (`_host`).
Wrappers are the small arrays, and those over memory that numweld does not own.
"""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays.core import layouts
from numweld.arrays.core.layouts import Layout, Shape
from numweld.graph.node import FUSABLE
from numweld.lazy.storage import Storage
from numweld.runtime.device import DType
from numweld.runtime.host_memory import address_of

SCALARS = frozenset[type]([bool, int, float, complex, numpy.longlong, numpy.ulonglong, *(x.type for x in FUSABLE)])
INTEGERS = frozenset(kind for kind in SCALARS if kind is int or issubclass(kind, numpy.integer))
NO_HOST_VIEW = (None,)
_Open: Any = object  # tells a type checker that there are more methods than it can see
blank: Callable[[type], "Array"] = object.__new__


class _Classes:
    """The subclasses of `Array` that have instances. Each enters itself here when it is defined."""

    __slots__ = ("ndarray", "selection")

    ndarray: Any
    selection: Any


classes = _Classes()


class Array(_Open):  # type: ignore[misc]
    __slots__ = ("__weakref__", "_base", "_host", "_host_view", "_layout", "_offset", "_storage", "_views")

    _host: Any
    _storage: Storage
    _layout: Any
    _offset: int  # in bytes
    _base: Any
    _views: Any  # weak references to the arrays whose base this is, or None
    _host_view: Any  # see `Storage.share_view`

    def __init_subclass__(cls, role: str) -> None:
        setattr(classes, role, cls)

    @property
    def shape(self) -> Shape:
        return (self._layout if self._host is None else self._host).shape

    @property
    def strides(self) -> Shape:
        return (self._layout if self._host is None else self._host).strides

    @property
    def dtype(self) -> DType:
        return (self._layout if self._host is None else self._host).dtype

    @property
    def size(self) -> int:
        return (self._layout if self._host is None else self._host).size

    @property
    def ndim(self) -> int:
        return len((self._layout if self._host is None else self._host).shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    @property
    def base(self) -> Any:
        return self._base if self._base is not None or self._host is None else self._host.base

    def __len__(self) -> int:
        if self._host is not None:
            return len(self._host)
        return self._layout.shape[0] if self._layout.shape else len(self._layout.shape_only())


def wrap(host: NDArray[Any], base: Any = None) -> Array:
    x = blank(classes.ndarray)
    x._host = host
    x._layout = x._views = None
    x._base = base
    if base is not None:
        note_view(base, x)
    return x


def over(storage: Storage, layout: Layout, offset: int = 0, base: Any = None) -> Array:
    x = blank(classes.ndarray)
    x._host = x._views = None
    x._storage = storage
    x._layout = layout
    x._offset = offset
    x._base = base
    x._host_view = NO_HOST_VIEW
    if base is not None:
        note_view(base, x)
    return x


def relaid(x: Array, layout: Layout, shift: int = 0) -> Array:
    """Another layout over the storage of `x`, from `shift` bytes past its first element. It has no base."""
    return over(x._storage, layout, x._offset + shift)


def become(x: Array, other: Array) -> None:
    """Make the object `x` stand for the elements of `other`."""
    x._host, x._layout = other._host, other._layout
    if other._host is None:
        x._storage, x._offset, x._host_view = other._storage, other._offset, NO_HOST_VIEW


def root(x: Array) -> Array:
    """What a view of `x` has as its base."""
    return x if x._base is None else x._base


def note_view(base: Array, view: Array) -> None:
    views = base._views
    if views is None:
        base._views = [weakref.ref(view)]
        return
    views.append(weakref.ref(view))
    count = len(views)
    if count >= 64 and not count & count - 1:  # at powers of two, so that dropping the dead ones costs O(1) a view
        alive = [reference for reference in views if reference() is not None]
        if 2 * len(alive) <= count:
            base._views = alive


def base_and_views(x: Array) -> list[Array]:
    """The root of `x` and all its views."""
    first = root(x)
    return [first, *(view for reference in first._views or () if (view := reference()) is not None)]


def is_wrapper(x: Array) -> bool:
    return x._host is not None


def storage_of(x: Array) -> Storage | None:
    return x._storage if x._host is None else None


def offset_of(x: Array) -> int:
    """The bytes from the start of its storage to the first element of `x`."""
    return x._offset


def layout_of(x: Array) -> Layout:
    return x._layout if x._host is None else layouts.layout_of(x._host)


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
