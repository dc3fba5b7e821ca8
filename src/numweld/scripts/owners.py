"""Whose an object, a callable or a frame is: the user's or numweld's, a library's, or Python's own."""

import enum
import functools
import sys
import types
from collections.abc import Mapping
from typing import Any

from numweld.scripts.user_code import UserCode

_PYTHONS_TYPES = frozenset(value for value in vars(types).values() if isinstance(value, type))
_UNBOUND = types.MethodDescriptorType, types.WrapperDescriptorType, types.MethodWrapperType
_HEAP_TYPE = 1 << 9


class Owner(enum.IntEnum):
    """As in `native/routes.h`. Only a library is given NumPy's arrays in place of ours."""

    OURS_OR_USERS = 0
    LIBRARY = 1
    STANDARD_LIBRARY = 2


def owner_of(own: UserCode, x: Any) -> Owner | tuple[Owner]:
    """The answer is kept for all objects with the code or the class of `x`, unless it comes in a tuple."""
    kind = type(x)
    if kind is types.FunctionType or kind is types.FrameType:
        name = x.__name__ if kind is types.FunctionType else ""
        return _of_module(own, x.__globals__ if name else x.f_globals, name)
    if kind is types.BuiltinFunctionType:
        return _of_built_in(own, x)
    if issubclass(kind, functools.partial):
        inner = owner_of(own, getattr(x.func, "__func__", x.func))
        return inner if isinstance(inner, tuple) else (inner,)
    if kind in _UNBOUND:
        # `np.ndarray.__len__` is NumPy's own, and takes no handle.
        return (Owner.LIBRARY if x.__objclass__.__module__ == "numpy" else _of_class(own, x.__objclass__),)
    if issubclass(kind, type):  # a library's metaclass is what takes the call
        return Owner.LIBRARY if _of_class(own, kind) is Owner.LIBRARY else _of_class(own, x)
    # An extension's class that names no module is said to be of `builtins`.
    is_nameless = callable(x) and kind.__module__ == "builtins" and kind not in _PYTHONS_TYPES
    return Owner.LIBRARY if is_nameless else _of_class(own, kind)


def _of_built_in(own: UserCode, function: Any) -> Owner:
    bound_to, name = function.__self__, function.__name__
    if isinstance(function.__module__, str):
        return _of_name(own, function.__module__, name)
    if isinstance(bound_to, types.ModuleType):
        return _of_module(own, vars(bound_to), name)
    classes = (bound_to if issubclass(type(bound_to), type) else type(bound_to)).__mro__
    return next((_of_class(own, kind) for kind in reversed(classes) if name in vars(kind)), Owner.LIBRARY)


def _of_class(own: UserCode, kind: type) -> Owner:
    """A user's class that derives from a library's runs that library's code too."""
    numpy = sys.modules.get("numpy")
    owners = []
    for base in (kind.__mro__ or ())[:-1] or [object]:
        module = str(getattr(base, "__module__", ""))
        if module.partition(".")[0] == "numweld":
            return Owner.LIBRARY if Owner.LIBRARY in owners else Owner.OURS_OR_USERS
        if module == "numpy" and (base in (numpy.ndarray, numpy.ufunc) or issubclass(base, numpy.generic)):  # type: ignore[union-attr]
            owners.append(Owner.OURS_OR_USERS)  # they give their work on a handle back to us
        elif module == "builtins" and base.__flags__ & _HEAP_TYPE:
            owners.append(Owner.LIBRARY)
        else:
            owners.append(_of_name(own, module))
    return Owner.LIBRARY if Owner.LIBRARY in owners else owners[0]


def _of_name(own: UserCode, module: str, function: str = "") -> Owner:
    return _of_module(
        own, {"__name__": module, "__file__": getattr(sys.modules.get(module), "__file__", None)}, function
    )


def _of_module(own: UserCode, namespace: Mapping[str, Any], function: str) -> Owner:
    package = str(namespace.get("__name__")).partition(".")[0]
    # Whoever asks for an array by DLPack, or on a GPU, wants it where it is.
    if package in ("numweld", "cupy", "cupyx") or function == "from_dlpack":
        return Owner.OURS_OR_USERS
    if own.includes(namespace):  # the user's own compiled code needs real arrays as much as a library's does
        return Owner.LIBRARY if str(namespace.get("__file__")).endswith(".so") else Owner.OURS_OR_USERS
    if package in ("_pytest", "pluggy"):  # it hands fixtures and parameters from the user's code to the user's code
        return Owner.OURS_OR_USERS
    # Code that `dataclass` and `namedtuple` make may be of no module.
    is_pythons = package in sys.stdlib_module_names or package == "None" or package.startswith("namedtuple_")
    return Owner.STANDARD_LIBRARY if is_pythons else Owner.LIBRARY
