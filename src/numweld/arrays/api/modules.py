"""numweld's submodules of NumPy's names: ours where their functions make or take arrays, else NumPy's own."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy

from numweld.arrays.api import borrowed
from numweld.arrays.api.namespace import ours

_WRAPPED = frozenset(["linalg", "fft", "random", "testing", "lib", "lib.stride_tricks", "lib.scimath", "emath"])
_WRAPPED |= {"polynomial", *borrowed.POLYNOMIAL_MODULES}


def attribute(path: str, name: str) -> Any:
    """What `name` means in our version of the NumPy module at `path`, which is "" for the top."""
    if path == "random":
        from numweld.arrays.functions import device_random, random  # importing `numpy.random` is slow

        if name in ("Generator", "RandomState", "default_rng", "device_rng"):
            return getattr(device_random if name == "device_rng" else random, name)
    if path.startswith("polynomial"):
        borrowed.register_polynomials()
    found = getattr(_native(path), name)
    if isinstance(found, ModuleType):
        inner = f"{path}.{name}".lstrip(".")
        return importlib.import_module(f"numweld.{inner}") if inner in _WRAPPED else found
    wrapper = ours(found)
    if wrapper is not found and getattr(wrapper, "__module__", None) == getattr(found, "__module__", None) != "numweld":
        wrapper.__module__, wrapper.__qualname__ = f"numweld.{path}".rstrip("."), name  # where pickle finds it
    return wrapper


def module_at(path: str) -> ModuleType:
    """The module `numweld.<path>`."""
    native = _native(path)
    if path not in _WRAPPED:
        return native
    module = ModuleType(f"numweld.{path}", native.__doc__)
    names = vars(module)

    def look_up(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        found = names[name] = attribute(path, name)
        return found

    names.update(__getattr__=look_up, __dir__=lambda: dir(native), __path__=[])
    module.__spec__ = ModuleSpec(module.__name__, None, is_package=True)
    module.__class__ = type(sys.modules["numweld"])  # which gives `__all__`, and fills `vars(module)` on demand
    return module


def _native(path: str) -> ModuleType:
    return numpy.emath if path == "emath" else importlib.import_module(f"numpy.{path}".rstrip("."))
