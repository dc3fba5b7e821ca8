"""The public array class: NumPy's methods, attributes, operators and protocols, over the fields of `core/array.py`."""

import importlib
import operator
from collections.abc import Callable
from types import GenericAlias
from typing import Any

import numpy

from numweld.arrays.api import operators, protocols
from numweld.arrays.api.flags import Flags
from numweld.arrays.core import residency, selections, values
from numweld.arrays.core.array import Array, is_wrapper, root, stand_in, wrap
from numweld.arrays.dispatch import fallback, interop
from numweld.arrays.dispatch.registry import function_for
from numweld.arrays.functions import views
from numweld.arrays.indexing import basic
from numweld.runtime import selection

_OWN = "numweld has no implementation of its own"


class _EitherKind(type):
    """Makes `isinstance(x, numweld.ndarray)` true for real NumPy arrays too."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any], **options: Any) -> Any:
        if "role" in options and members["__module__"].partition(".")[0] == "numweld":
            return super().__new__(cls, name, bases, members, **options)
        # A user's subclass counts on NumPy's view casting and finalisers, so it is made a subclass of NumPy's array.
        return type(name, tuple(numpy.ndarray if base is ndarray else base for base in bases), members, **options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, (Array, numpy.ndarray))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, (Array, numpy.ndarray))


def _of_values(convert: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args: convert(values.peek(x), *args)


def _of_one_value(convert: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy refuses a larger array whatever its values, so those are not computed."""
    return lambda x: convert(values.peek(x) if x.size == 1 else stand_in(x))


def _changeable(name: str) -> property:
    def change(x: Array, value: Any) -> None:
        views.change(x, lambda shape_only: setattr(shape_only, name, value))

    return property(getattr(Array, name).fget, change)


def _part(get: Callable[[Array], Any]) -> property:
    def put(x: Array, value: Any) -> None:
        if get is views.imag and x.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        get(x)[...] = value

    return property(get, put)


class ndarray(Array, metaclass=_EitherKind, role="ndarray"):
    """An array with NumPy's interface, whose operations are recorded and run as fused kernels."""

    __module__ = "numweld"
    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __class_getitem__: Any = classmethod(GenericAlias)

    # Each of NumPy's public methods goes through the registry, and each operator to its ufunc.
    vars().update({n: function_for(m) for n, m in vars(numpy.ndarray).items() if n[0] != "_" and callable(m)})
    vars().update(operators.methods())

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is ndarray:
            return fallback.call(numpy.ndarray, args, kwargs, _OWN)
        return numpy.ndarray.__new__(cls, *args, **kwargs)

    shape = _changeable("shape")
    dtype = _changeable("dtype")
    real = _part(views.real)
    imag = _part(views.imag)
    flags = property(Flags)
    T = property(lambda x: wrap(stand_in(x).T, root(x)) if is_wrapper(x) else x.transpose())
    mT = property(lambda x: views.through(x, lambda shape_only: shape_only.mT))
    flat = property(lambda x: interop.exported(x).flat, lambda x, v: fallback.call(setattr, (x, "flat", v), {}, _OWN))

    @property
    def device(self) -> str:
        """The `numweld.Device` that it belongs to."""
        return str.__new__(importlib.import_module("numweld").Device, residency.home_of(self).name)

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        """This array on `device`: itself if it is there already, else a copy."""
        if stream is not None:
            raise ValueError("to_device takes no stream. Make the stream current, with `with stream:`.")
        return values.to_device(self, selection.device_named(str(device)))

    free = residency.free

    __getitem__ = basic.get
    __setitem__ = basic.put
    __iter__ = basic.iterate

    def __delitem__(self, key: Any) -> None:
        del stand_in(self)[key]

    def __contains__(self, value: object) -> bool:
        return bool(numpy.any(self == value))

    __repr__ = _of_values(repr)
    __str__ = _of_values(str)
    __format__ = _of_values(format)
    __bool__ = _of_one_value(bool)
    __int__ = _of_one_value(int)
    __float__ = _of_one_value(float)
    __complex__ = _of_one_value(complex)
    __index__ = _of_one_value(operator.index)

    def __copy__(self) -> Array:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy("K")

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds a plain NumPy array, so that it opens anywhere."""
        # From protocol 5 its buffer may be passed out of band, and then shares the array's memory.
        is_shared = protocol >= 5 and residency.can_lend(self)
        return (interop.exported(self) if is_shared else interop.to_numpy(self)).__reduce_ex__(protocol)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        stand_in(self).__array_namespace__(api_version=api_version)
        return importlib.import_module("numweld")

    def __buffer__(self, flags: int) -> memoryview:
        return interop.exported(self).data

    data = property(lambda x: interop.exported(x).data)
    ctypes = property(lambda x: interop.exported_for_good(x).ctypes)
    __array__ = interop.array
    __array_struct__ = property(lambda x: interop.exported(x).__array_struct__)
    __array_interface__ = property(lambda x: interop.exported_for_good(x).__array_interface__ | {"strides": x.strides})
    __cuda_array_interface__ = property(interop.cuda_array_interface)
    __dlpack__ = interop.dlpack
    __dlpack_device__ = interop.dlpack_device
    __array_priority__ = 0.0
    __array_ufunc__ = protocols.array_ufunc
    __array_function__ = protocols.array_function
    _typ = property(protocols.pandas_kind)


class Selection(ndarray, role="selection"):
    """`a[mask]` before it is compacted; see `core/selections.py`. It becomes an `ndarray` when its fields are read."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in Array.__slots__:
            raise AttributeError(f"'numweld.ndarray' object has no attribute {name!r}")
        selections.materialise(self)
        return getattr(self, name)

    @property
    def base(self) -> None:
        return None
