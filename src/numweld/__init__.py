"""Run unmodified NumPy code on a GPU or on all CPU cores, fused into a few compiled kernels.

Names are looked up on first use, so importing this package loads no compiler and starts no CUDA context.
"""

import builtins as _builtins
import functools as _functools
import importlib as _importlib
import importlib.machinery as _machinery
import importlib.util as _util
import sys as _sys
import types as _types
import typing as _typing

if _typing.TYPE_CHECKING:  # Editors and type checkers see all of NumPy's names, and ours.
    from numpy import *  # noqa: F403

    from numweld import cluster as cluster
    from numweld import errors as errors
    from numweld import models as models
    from numweld import tasks as tasks
    from numweld._numpy_names import *  # noqa: F403
    from numweld.control import memory as memory
    from numweld.control.batches import fit_batch as fit_batch
    from numweld.control.devices import Device as Device
    from numweld.control.leasing import lease as lease
    from numweld.control.profiling import profile as profile
    from numweld.control.raw_kernel import RawKernel as RawKernel
    from numweld.control.streams import Event as Event
    from numweld.control.streams import Stream as Stream
    from numweld.control.waiting import synchronize as synchronize
    from numweld.control.waiting import to_numpy as to_numpy
    from numweld.errors import OutOfMemoryError as OutOfMemoryError
    from numweld.loops import compile_loops as compile_loops
    from numweld.scripts.notebook import load_ipython_extension as load_ipython_extension
    from numweld.scripts.notebook import unload_ipython_extension as unload_ipython_extension

_OWN = {
    "Device": "control.devices",
    "Event": "control.streams",
    "OutOfMemoryError": "errors",
    "RawKernel": "control.raw_kernel",
    "Stream": "control.streams",
    "compile_loops": "loops",
    "fit_batch": "control.batches",
    "lease": "control.leasing",
    "load_ipython_extension": "scripts.notebook",
    "profile": "control.profiling",
    "synchronize": "control.waiting",
    "to_numpy": "control.waiting",
    "unload_ipython_extension": "scripts.notebook",
}
_OWN_MODULES = {"memory": "control.memory", "tasks": "tasks", "models": "models", "cluster": "cluster"}
# A program that uses one of these counts on its work being on the device, so that does not start on NumPy.
_FOR_THE_DEVICE = {*_OWN, *_OWN_MODULES} - {"compile_loops", "synchronize", "to_numpy"}
_NUMPYS_DUNDERS = "__version__", "__config__", "__array_api_version__", "__array_namespace_info__"


def __getattr__(name: str) -> _typing.Any:
    locks = _sys.modules.get(f"{__name__}.lazy.lock")
    if locks is None or not hasattr(locks, "call_unlocked") or _is_ours(name):
        return _look_up(name)
    with locks.lock:  # a signal handler that reads arrays must not find one of our modules half imported
        return locks.call_unlocked(_look_up, name)


def _look_up(name: str) -> _typing.Any:
    if name in _FOR_THE_DEVICE:
        _importlib.import_module(f"{__name__}._native").config.end_tiers()
    if name in _OWN:
        found = _builtins.getattr(_importlib.import_module(f"{__name__}.{_OWN[name]}"), name)
    elif name in _OWN_MODULES:
        found = _importlib.import_module(f"{__name__}.{_OWN_MODULES[name]}")
    elif name.startswith("__") and name not in _NUMPYS_DUNDERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    elif _is_ours(name):
        return _importlib.import_module(f"{__name__}.{name}")
    else:
        found = _arrays().attribute("", name)
    globals()[name] = found
    return found


def _arrays() -> _typing.Any:
    if (name := f"{__name__}.arrays.api.modules") in _sys.modules:
        return _importlib.import_module(name)  # which waits if another thread has not finished with it
    with _importlib.import_module(f"{__name__}.garbage").uncollected():
        return _importlib.import_module(name)


def __dir__() -> list[str]:
    return sorted({*_OWN, *_OWN_MODULES, "errors", *dir(_importlib.import_module("numpy"))})


@_functools.cache
def _is_ours(name: str) -> _builtins.bool:
    """Whether it is one of our own modules, such as `errors`, rather than a name of NumPy's."""
    return _machinery.PathFinder.find_spec(name, _sys.modules[__name__].__path__) is not None


class _Module(_types.ModuleType):
    """One of ours that stands for a module of NumPy's. Code that copies `vars(np)` finds every name in it."""

    def _numpys(self) -> _types.ModuleType:
        return _importlib.import_module(self.__name__.replace(__name__, "numpy", 1).replace(".emath", ".lib.scimath"))

    @property
    def __all__(self) -> list[str]:  # Not in `__getattr__`, which is copied too, and would answer for the copy.
        return self._numpys().__all__

    @property
    def __dict__(self) -> dict[str, _typing.Any]:  # type: ignore[override]
        for name in [name for name in vars(self._numpys()) if not name.startswith("_")]:
            _builtins.getattr(self, name)
        return super().__dict__

    def __reduce__(self) -> tuple[_typing.Any, ...]:  # cloudpickle, as in joblib and Dask, knows only plain modules.
        return _importlib.import_module, (self.__name__,)


class _Submodules:
    """Lets `import numweld.linalg` work wherever `import numpy.linalg` does."""

    def find_spec(self, name: str, path: _typing.Any = None, target: _typing.Any = None) -> _typing.Any:
        package, _, inner = name.partition(".")
        if package != __name__ or not inner or _is_ours(inner.partition(".")[0]):
            return None
        if inner not in ("memory", "emath") and _util.find_spec(f"numpy.{inner}") is None:
            return None
        return _util.spec_from_loader(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: _typing.Any) -> None:
        return None

    def exec_module(self, module: _typing.Any) -> None:
        inner = module.__name__.partition(".")[2]
        if inner in _OWN_MODULES:
            _sys.modules[module.__name__] = __getattr__(inner)
        else:
            __getattr__("ndarray")
            _sys.modules[module.__name__] = _sys.modules[f"{__name__}.arrays.api.modules"].module_at(inner)


_sys.modules[__name__].__class__ = _Module
_sys.meta_path.insert(0, _Submodules())
