"""A large array: NumPy's methods, attributes and protocols, over the fields and operators of `native/handle.c`."""

import operator
from collections.abc import Callable
from types import GenericAlias
from typing import Any

import numpy

from numweld import _native
from numweld.arrays.api import protocols
from numweld.arrays.api.common import OwnMethods
from numweld.arrays.api.flags import Flags
from numweld.arrays.core import residency, values
from numweld.arrays.core.array import Array, base_of, stand_in
from numweld.arrays.dispatch import fallback, interop
from numweld.arrays.dispatch.registry import function_for, method_for
from numweld.arrays.functions import views
from numweld.arrays.indexing import basic  # noqa: F401  (`native/indexing.c` leaves its rare cases to it)

_OWN = "numweld has no implementation of its own"


def _of_values(convert: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args: convert(values.peek(x), *args)


def _of_one_value(convert: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy refuses a larger array whatever its values, so those are not computed."""
    return lambda x: convert(values.peek(x) if x.size == 1 else stand_in(x))


def _part(get: Callable[[Array], Any]) -> property:
    def put(x: Array, value: Any) -> None:
        if get is views.imag and x.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        get(x)[...] = value

    return property(get, put)


class Handle(_native.Handle, OwnMethods):
    """An array with NumPy's interface, whose operations are recorded and run as fused kernels."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __class_getitem__: Any = classmethod(GenericAlias)

    # Each of NumPy's public methods goes through the registry.
    vars().update(
        {n: method_for(m) for n, m in vars(numpy.ndarray).items() if n[0] != "_" and callable(m) and n != "to_device"}
    )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "dtype"):
            return views.change(self, lambda shape_only: setattr(shape_only, name, value))
        if name == "strides":
            return views.set_strides(self, value)
        super().__setattr__(name, value)

    base = property(base_of)
    itemsize = property(lambda x: x.dtype.itemsize)
    nbytes = property(lambda x: x.dtype.itemsize * x.size)
    real = _part(views.real)
    imag = _part(views.imag)
    flags = property(Flags)
    T = property(lambda x: views.through(x, lambda shape_only: shape_only.T))
    mT = property(lambda x: views.through(x, lambda shape_only: shape_only.mT))
    flat = property(lambda x: interop.exported(x).flat, lambda x, v: fallback.call(setattr, (x, "flat", v), {}, _OWN))

    def __reversed__(self) -> Any:
        return iter(self[::-1])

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

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + (self.nbytes if self.base is None else 0)

    def __copy__(self) -> Array:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy("K")

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds a plain NumPy array, so that it opens anywhere."""
        # From protocol 5 its buffer may be passed out of band, and then shares the array's memory.
        is_shared = protocol >= 5 and residency.can_lend(self)
        return (interop.exported(self) if is_shared else interop.to_numpy(self)).__reduce_ex__(protocol)

    data = property(lambda x: interop.exported(x).data)
    ctypes = property(lambda x: interop.exported_for_good(x).ctypes)
    __array__ = interop.array
    __array_struct__ = property(lambda x: interop.exported(x).__array_struct__)
    __array_interface__ = property(lambda x: interop.exported_for_good(x).__array_interface__)
    __cuda_array_interface__ = property(interop.cuda_array_interface)
    __dlpack__ = interop.dlpack
    __dlpack_device__ = interop.dlpack_device
    __array_priority__ = 0.0
    __array_ufunc__ = protocols.array_ufunc
    __array_function__ = protocols.array_function

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if return_scalar else function_for(numpy.asarray)(array)
