"""The array. Its methods and operators are added by `methods` and `operators`, which stand above the operations.

An array is either a view of a storage (`_storage`, `_form`, `_offset`), or a thin wrapper of a NumPy array (`_host`).
Thin arrays are the small ones, and those over memory that numweld does not own.
"""

import gc
import math
from collections.abc import Callable
from types import GenericAlias
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays import forms
from numweld.arrays.forms import Form, Shape
from numweld.fusion.storage import Storage
from numweld.runtime.device import DType
from numweld.runtime.host_memory import address_of

_Open: Any = object  # tells a type checker that there are more methods than it can see
blank: Callable[[type], "Array"] = object.__new__


class Declined(Exception):
    """This call is not one to fuse, so NumPy gets it. It is raised before anything has been changed."""


def no_mirror() -> None:
    return None


class Array(_Open):  # type: ignore[misc]
    __slots__ = ("__weakref__", "_base", "_form", "_host", "_mirror", "_offset", "_storage")
    __hash__ = None  # type: ignore[assignment]

    _host: Any
    _storage: Storage
    _form: Any
    _offset: int  # in bytes
    _base: Any
    _mirror: Callable[[], Any]  # the same elements as a NumPy array, while the storage is on the host

    @property
    def shape(self) -> Shape:
        return (self._form if self._host is None else self._host).shape

    @property
    def strides(self) -> Shape:
        return (self._form if self._host is None else self._host).strides

    @property
    def dtype(self) -> DType:
        return (self._form if self._host is None else self._host).dtype

    @property
    def size(self) -> int:
        return (self._form if self._host is None else self._host).size

    @property
    def ndim(self) -> int:
        return len((self._form if self._host is None else self._host).shape)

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
        return self._form.shape[0] if self._form.shape else len(self._form.ghost())


class _EitherKind(type):
    """To a program that takes numweld for NumPy, NumPy's own arrays are arrays too."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        if members.get("__module__", "").partition(".")[0] == "numweld":
            return super().__new__(cls, name, bases, members, **options)
        # A user's subclass counts on NumPy's view casting and finalisers, so it is made a subclass of NumPy's array.
        return type(name, tuple(numpy.ndarray if base is ndarray else base for base in bases), members, **options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, (Array, numpy.ndarray))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, (Array, numpy.ndarray))


class ndarray(Array, metaclass=_EitherKind):
    """An array with NumPy's interface, whose operations are recorded and run as fused kernels."""

    __module__ = "numweld"
    __slots__ = ()
    __class_getitem__: Any = classmethod(GenericAlias)


def thin(host: NDArray[Any], base: Any = None) -> Array:
    x = blank(ndarray)
    x._host = host
    x._form = None
    x._base = base
    return x


def over(storage: Storage, form: Form, offset: int = 0, base: Any = None) -> Array:
    x = blank(ndarray)
    x._host = None
    x._storage = storage
    x._form = form
    x._offset = offset
    x._base = base
    x._mirror = no_mirror
    return x


def become(x: Array, other: Array) -> None:
    """Make the object `x` stand for the elements of `other`."""
    x._host, x._form = other._host, other._form
    if other._host is None:
        x._storage, x._offset, x._mirror = other._storage, other._offset, no_mirror


def root(x: Array) -> Array:
    """What a view of `x` has as its base."""
    return x if x._base is None else x._base


def family(x: Array) -> list[Array]:
    """The root of `x` and all its views. Views are not listed as they are made, so this searches the heap."""
    first = root(x)
    return [first, *(y for y in gc.get_referrers(first) if isinstance(y, Array) and y._base is first)]


def form_of(x: Array) -> Form:
    return x._form if x._host is None else forms.form_of(x._host)


def stand_in(x: Array) -> Any:
    """A NumPy array with the form of `x`, for questions that do not depend on its values."""
    return x._form.ghost() if x._host is None else x._host


def same_view(model: NDArray[Any], view: NDArray[Any]) -> tuple[Form, int]:
    """The form of `view`, and its distance in bytes from the `model` that it was taken from."""
    return forms.form_of(view), address_of(view) - address_of(model)
