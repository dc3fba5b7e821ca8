"""The protocols by which other libraries take our arrays, call our functions, and give us theirs."""

import sys
import weakref
from collections.abc import Collection
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays import creation, forms, handoff, sharing, ufuncs, values
from numweld.arrays.array import Array, Declined, thin
from numweld.arrays.dispatch import function_for, implements
from numweld.arrays.mode import SMALL
from numweld.arrays.ufunc_objects import ufunc_for
from numweld.fusion import pending
from numweld.fusion.storage import for_good
from numweld.runtime.device import Buffer

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
# These call NumPy's functions on whatever they are given, and pass the results to compiled code.
_NEED_REAL_ARRAYS = frozenset(
    ["numpy", "scipy", "sklearn", "skimage", "pandas", "matplotlib", "mpl_toolkits", "statsmodels", "PIL"]
)


def needs_real_arrays(depth: int) -> bool:
    """Whether the caller, `depth` frames up, is a library that knows only NumPy's arrays."""
    return sys._getframe(depth + 1).f_globals.get("__name__", "").partition(".")[0] in _NEED_REAL_ARRAYS


def exported(x: Array) -> NDArray[Any]:
    """`x` as a real array over the same memory; a read-only copy if another library pins that to a GPU."""
    if sharing.can_lend(x):
        return sharing.lend(x)
    host = values.peek(x)
    host.flags.writeable = False
    return host


def exported_for_good(x: Array) -> NDArray[Any]:
    """For those who take only an address, and never say when they are done with it."""
    host = exported(x)
    if x._host is None and sharing.can_lend(x):
        lent = x._storage.lend()
        x._storage.export = lambda: lent
    elif x._host is None:
        raise AttributeError("This array's memory is on a GPU, and shared there, so it has no host address.")
    return host


def to_numpy(x: Any) -> NDArray[Any]:
    """A real `numpy.ndarray` with the values of `x`, which shares no memory with it."""
    if not isinstance(x, Array):
        return numpy.array(x)
    is_fresh = not sharing.is_on_host(x) and not x._storage.device.is_host
    host = values.peek(x)
    if is_fresh and host.flags.writeable and host.flags.forc:
        return host
    return host.copy("K")


def array(x: Array, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
    if copy or (dtype is not None and copy is None and numpy.dtype(dtype) != x.dtype):
        return numpy.asarray(to_numpy(x), dtype)
    return numpy.asarray(exported(x), dtype, copy=copy)


def array_ufunc(x: Array, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if getattr(numpy, ufunc.__name__, None) is not ufunc:
        return handoff.call(getattr(ufunc, method), inputs, kwargs, raw=needs_real_arrays(1))
    if method == "__call__":
        return ufuncs.call(ufunc, inputs, kwargs) if kwargs else ufunc_for(ufunc)(*inputs)
    return getattr(ufunc_for(ufunc), method)(*inputs, **kwargs)


def array_function(x: Array, function: Any, types: Collection[type], args: Any, kwargs: Any) -> Any:
    if not all(issubclass(kind, (Array, numpy.ndarray)) for kind in types):
        return NotImplemented
    plain = getattr(function, "__wrapped__", function)  # it does not dispatch again
    if any(kind is not numpy.ndarray and issubclass(kind, numpy.ndarray) for kind in types):
        return handoff.call(function, args, kwargs)
    if needs_real_arrays(1):
        return handoff.call(plain, args, kwargs, raw=True)
    return function_for(function, plain)(*args, **kwargs)


def pandas_kind(x: Array) -> str:
    """pandas takes an array as a mask only if it is NumPy's or bears this mark, which elsewhere promises far more."""
    frame: Any = sys._getframe(1)
    for _ in range(3):
        if frame is not None and frame.f_code.co_name == "is_bool_indexer":
            return "extension"
        frame = frame and frame.f_back
    raise AttributeError("_typ")


def on_gpu(x: Array) -> bool:
    """Whether `x` is exchanged as GPU memory. A thin array is given a storage there if that can be done unseen."""
    device = creation.home_of(x)
    if device.is_host:
        return False
    if x._host is not None:
        return x.size < SMALL and sharing.promote(x, device)
    return x._storage.host is None or not x._storage.is_shared()


def _gpu_view(x: Array, stream: Any) -> Any:
    """A CuPy array over the memory of `x`, which stays shared while that array lives."""
    storage, form = x._storage, x._form
    buffer = storage.exclusive()
    stream.claim(buffer)
    lent = storage.export() if storage.export is not None else None
    if not isinstance(lent, Buffer):
        part = Buffer(buffer.address, buffer.nbytes, buffer, stream)
        storage.export = storage.export if lent else weakref.ref(part)
        lent = part
    return stream.view(lent, x._offset, form.shape, form.strides, form.dtype)


def dlpack_device(x: Array) -> tuple[int, int]:
    return (_DLPACK_CUDA, x._storage.device.ordinal) if on_gpu(x) else (_DLPACK_CPU, 0)  # type: ignore[attr-defined]


def dlpack(x: Array, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None) -> Any:
    if not on_gpu(x):
        return exported(x).__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)
    if dl_device is not None and tuple(dl_device) == (_DLPACK_CPU, 0):
        return (to_numpy(x) if copy else exported(x)).__dlpack__(max_version=max_version)
    x = x.copy("K") if copy else x
    with pending.lock:
        x._storage.computed()
        with x._storage.stream as own:  # CuPy makes the consumer's stream wait for this one
            return _gpu_view(x, own).__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)


def cuda_array_interface(x: Array) -> dict[str, Any]:
    if not on_gpu(x):
        raise AttributeError("This array is not on a GPU, so it has no __cuda_array_interface__.")
    storage, form = x._storage, x._form
    with pending.lock:
        buffer = storage.exclusive()
        with storage.stream as stream:
            stream.claim(buffer)
        storage.export = for_good
    if stream.handle:  # torch ignores the stream that is named here
        stream.synchronize()
    return {
        "shape": form.shape,
        "typestr": form.dtype.str,
        "data": (buffer.address + x._offset, False),
        "strides": None if form.ghost().flags.c_contiguous else form.strides,
        "stream": stream.handle or 1,  # 1 means the default stream
        "version": 3,
    }


@implements(numpy.from_dlpack, kind="view")
def from_dlpack(x: Any, /, *, copy: Any = None) -> Any:
    if isinstance(x, Array):
        shared = x[...]
    elif not hasattr(x, "__dlpack_device__"):
        raise Declined
    elif (place := x.__dlpack_device__())[0] == _DLPACK_CUDA:
        shared = sharing.from_gpu(x, place[1])
    else:
        shared = thin(numpy.from_dlpack(x))
    return shared.copy("K") if copy else shared


def _register_overlap(native: Any) -> None:
    @implements(native, kind="view")
    def overlap(a: Any, b: Any, /, max_work: Any = None) -> bool:
        if not all(isinstance(x, Array) and x._host is None for x in (a, b)):
            raise Declined
        if a._storage is not b._storage:
            if a._storage.is_shared() and b._storage.is_shared():
                raise Declined
            return False
        memory = forms.dense((a._storage.nbytes(),), numpy.dtype("uint8")).ghost()
        return native(a._form.over(memory, a._offset), b._form.over(memory, b._offset), max_work=max_work)


_register_overlap(numpy.shares_memory)
_register_overlap(numpy.may_share_memory)
