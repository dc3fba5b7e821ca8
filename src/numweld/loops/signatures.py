"""The type of a live Python value, and the signature by which compiled code is matched to its inputs."""

import functools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy

from numweld import thresholds
from numweld.loops.lower import draws
from numweld.loops.lower.values import DTYPE, SINGLE, STRIDED, UNIT, ArrayType, GroupType, Type
from numweld.loops.references import Alias
from numweld.loops.sequences import Combined, is_array

_LONGEST = 32  # items in a tuple or a list
_MOST_AXES = 8
_WRITEABLE, _WARNS_ON_WRITE = 0x400, 1 << 31  # flags; a result of `broadcast_arrays` has both
_STATIC = type, ModuleType, BuiltinFunctionType, MethodType, FunctionType, numpy.ufunc, type(numpy.sum)


class _Identity:
    """Equal only for the same object, which it keeps alive."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def type_of(value: Any) -> Type | None:
    """None for anything that cannot be put in the state."""
    kind = type(value)
    if kind in DTYPE:
        return kind if kind is not int or -(1 << 63) <= value < 1 << 63 else None
    if is_array(value):
        return _array_type(value)
    if kind is tuple or kind is list:
        name, parts = kind.__name__, value
    elif kind is range:
        name, parts = "range", (value.start, value.stop, value.step)
    elif kind is Combined:
        name, parts = value.kind, value.parts
    else:
        return None
    if len(parts) > _LONGEST or any(type(part) is list for part in parts if kind is list):
        return None
    items = tuple(map(type_of, parts))
    return None if None in items else GroupType(name, items)


def _array_type(x: Any) -> ArrayType | None:
    dtype = x.dtype
    if dtype.type not in DTYPE or not dtype.isnative or dtype.metadata:
        return None
    is_writeable = x.flags.num & (_WRITEABLE | _WARNS_ON_WRITE) == _WRITEABLE
    return _layout_type(dtype.type, dtype.itemsize, x.shape, x.strides, is_writeable)


@functools.lru_cache(1024)
def _layout_type(
    element: type, itemsize: int, shape: tuple[int, ...], strides: tuple[int, ...], writeable: bool
) -> ArrayType | None:
    if not 1 <= len(shape) <= _MOST_AXES:
        return None
    axes, is_broadcast = "", False
    for extent, stride in zip(shape, strides, strict=True):
        if stride % itemsize:
            return None
        axes += SINGLE if extent == 1 else UNIT if stride == itemsize else STRIDED
        is_broadcast |= not stride and extent > 1
    return ArrayType(element, axes, 0 in shape or (not is_broadcast and writeable))


def signature_of(value: Any) -> Any:
    """All that lowering may depend on. Of an instance that is its class, since its attributes are inputs too."""
    kind = type(value)
    if found := type_of(value):
        return (found, value.size >= thresholds.SMALL) if type(found) is ArrayType else found
    if kind is FunctionType:
        return _Identity(value.__code__)
    if kind is MethodType or (kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None)):
        owner = value.__self__
        function = signature_of(value.__func__) if kind is MethodType else value.__name__
        return kind, function, _Identity(owner if isinstance(owner, numpy.ufunc) else type(owner))
    if kind is str or kind is Alias or isinstance(value, numpy.dtype):
        return kind, value
    if is_generator(value):
        return _Identity(kind), draws.type_of(value)
    return _Identity(value if is_static(value) else kind), is_static(value)


def is_static(value: Any) -> bool:
    """Whether it is a function, a class or a module, and can be looked up in a table without running its code."""
    return issubclass(type(value), _STATIC) or type(value).__name__ == "cython_function_or_method"


def is_generator(value: Any) -> bool:
    random = sys.modules.get("numpy.random")
    return random is not None and issubclass(type(value), (random.Generator, random.RandomState))


def native(value: Any) -> Any:
    """NumPy's own function for one of numweld's wrappers, and any other value as it is."""
    kind = type(value)
    if kind is MethodType and (inner := native(value.__func__)) is not value.__func__:
        return inner.__get__(value.__self__)
    is_ours = kind is FunctionType and (value.__globals__.get("__package__") or "").startswith("numweld.arrays")
    if is_ours or (kind.__module__.partition(".")[0] == "numweld" and callable(value)):
        if hasattr(value, "__wrapped__"):
            return native(value.__wrapped__)
        numpys = getattr(numpy, getattr(value, "__name__", ""), None)
        return numpys if isinstance(numpys, numpy.ufunc) and value == numpys else value
    return value
