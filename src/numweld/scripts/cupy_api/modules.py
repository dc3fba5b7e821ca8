"""The modules that stand for CuPy's. A name means numweld's version where there is one, and CuPy's own otherwise."""

import functools
import importlib
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy

import numweld
from numweld.arrays.dispatch import policy, registry
from numweld.errors import DeviceError
from numweld.lazy.tape import tape
from numweld.scripts.cupy_api import arrays, bridge, host_random, pools, streams
from numweld.scripts.cupy_api.provider import has_gpu, needs_gpu, provider

_LIKE_NUMPY = ("cupy", "cupy.linalg", "cupy.fft", "cupy.random", "cupy.testing", "cupy.lib", "cupy.lib.stride_tricks")
_KERNELS = ("ElementwiseKernel", "ReductionKernel", "RawKernel", "RawModule")
# They read no elements, so CuPy has nothing to add, and handing them an array would compute it.
_QUERIES = ("can_cast", "iscomplexobj", "isrealobj", "isscalar", "ndim", "result_type", "shape", "size")


@functools.cache
def module_for(name: str) -> ModuleType:
    """What `import NAME` gives, for `cupy`, `cupyx` and their submodules."""
    if name not in _own_names() and name not in _LIKE_NUMPY and provider(name) is None:
        raise ModuleNotFoundError(needs_gpu(name), name=name)
    module = ModuleType(name)

    def look_up(attribute: str) -> Any:
        found = vars(module)[attribute] = _attribute(name, attribute)
        return found

    vars(module).update(_own_names().get(name, {}), __getattr__=look_up, __dir__=lambda: _names_in(name), __path__=[])
    vars(module).update(__cupy_original__=lambda: provider(name), __spec__=ModuleSpec(name, None, is_package=True))
    return module


@functools.cache
def _own_names() -> dict[str, dict[str, Any]]:
    """By module. The first call makes this process's arrays behave as CuPy's."""
    policy.configure(all_on_device=True, like_cupy=True)
    tape.unread = {}  # CuPy's users time calls whose results they throw away
    arrays.extend_arrays()
    top, memory = pools.names()
    available = {"is_available": has_gpu}
    kernels = {} if has_gpu() else {name: functools.partial(_UnusableKernel, f"cupy.{name}") for name in _KERNELS}
    return {
        "cupy": arrays.NAMES | top | available | kernels | {"get_array_module": _get_array_module},
        "cupy.cuda": streams.STREAM | streams.DEVICE | memory | available,
        "cupy.cuda.device": streams.DEVICE,
        "cupy.cuda.memory": memory | {"OutOfMemoryError": MemoryError},  # the base of both CuPy's and numweld's
        "cupy.cuda.runtime": streams.RUNTIME,
        "cupy.cuda.stream": streams.STREAM,
        "cupy.random": {} if has_gpu() else {"RandomState": host_random.RandomState},
        "cupyx": {},
    }


def _attribute(path: str, name: str) -> Any:
    inner = f"{path}.{name}"
    if name == "__all__":
        return [each for each in _names_in(path) if not each.startswith("_")]
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module {path!r} has no attribute {name!r}")
    if inner in _own_names() or inner in _LIKE_NUMPY or inner == "cupyx.scipy":
        return module_for(inner)
    native = getattr(_like(path, "numpy"), name, None)
    is_shared = hasattr(_like(path, "numpy"), name)
    is_cupys = is_shared and has_gpu() and _is_better_in_cupy(path, name, native)
    if is_shared and not (is_cupys and getattr(provider(path), name, native) is not native):
        return _numwelds(path, name)
    theirs = provider(path)
    if theirs is None:
        raise AttributeError(f"numweld has no {inner}. If CuPy has one: {needs_gpu('it')}")
    try:
        found = getattr(theirs, name)
    except AttributeError as error:
        try:
            return module_for(inner)
        except ModuleNotFoundError:
            raise error from None
    if isinstance(found, ModuleType):
        return module_for(inner) if found.__name__.endswith(inner.partition(".")[2]) else bridge.Proxy(found)
    return bridge.proxied(found)


def _is_better_in_cupy(path: str, name: str, native: Any) -> bool:
    """CuPy's random streams are its own, and it keeps on the GPU what numweld would run on the host."""
    if path == "cupy.random" or name in ("__version__", "vectorize", "poly1d", "mgrid", "ogrid", "r_", "c_"):
        return True
    is_function = callable(native) and not isinstance(native, type) and name not in _QUERIES
    return isinstance(native, ModuleType) or (is_function and registry.how_it_runs(native).gpu == "host")


def _numwelds(path: str, name: str) -> Any:
    found = getattr(_like(path, "numweld"), name)
    if not callable(found) or isinstance(found, type | numweld.ufunc):
        return found
    return host_random.with_dtype(name, found) if path == "cupy.random" else arrays.without_scalars(found)


def _like(path: str, package: str) -> ModuleType | None:
    return importlib.import_module(path.replace("cupy", package, 1)) if path in _LIKE_NUMPY else None


def _names_in(path: str) -> list[str]:
    theirs = provider(path) or _like(path, "numpy")
    return sorted({*_own_names().get(path, ()), *(getattr(theirs, "__all__", None) or dir(theirs))})


def _get_array_module(*args: Any) -> ModuleType:
    on_device = (arrays.is_cupys(x) or (isinstance(x, bridge.Proxy) and hasattr(x, "nnz")) for x in args)
    return module_for("cupy") if any(on_device) else numpy


class _UnusableKernel:
    """A script may define CUDA kernels that it never launches."""

    def __init__(self, kind: str, /, *args: Any, **kwargs: Any) -> None:
        self._kind = kind

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise DeviceError(needs_gpu(self._kind))

    compile = get_function = get_global = __call__
