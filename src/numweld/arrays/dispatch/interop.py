"""The boundary with other libraries: the protocols by which they take our arrays, and give us theirs."""

from typing import Any

import numpy
from numpy.typing import ArrayLike, NDArray

from numweld.arrays.core import device_memory, layouts, ownership, residency, values
from numweld.arrays.core.array import Array, is_structured, is_wrapper, layout_of, offset_of, storage_of, wrap
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch.registry import VIEW, implements
from numweld.lazy.lock import lock
from numweld.runtime import selection

_DLPACK_CPU, _DLPACK_CUDA = 1, 2


def exported(x: Array) -> NDArray[Any]:
    """`x` as a real array over the same memory; a read-only copy if another library pins that to a GPU."""
    if residency.can_lend(x):
        return residency.lend(x)
    host = values.peek(x)
    host.flags.writeable = False
    return host


def exported_for_good(x: Array) -> NDArray[Any]:
    """For those who take only an address, and never say when they are done with it."""
    if not residency.can_lend(x):
        raise AttributeError("This array's memory is on a GPU, and shared there, so it has no host address.")
    host, storage = exported(x), storage_of(x)
    if storage is not None:
        lent = storage.lend()
        storage.export = lambda: lent
    return host


def to_numpy(x: ArrayLike) -> NDArray[Any]:
    """A real `numpy.ndarray` with the values of `x`, which shares no memory with it."""
    if not isinstance(x, Array):
        return numpy.array(x)
    is_fresh = not residency.is_on_host(x) and not residency.home_of(x).is_host
    host = values.peek(x)
    if is_fresh and host.flags.forc and host.flags.writeable:
        return host
    return host.copy("K")


def array(x: Array, dtype: Any = None, /, *, copy: Any = None) -> NDArray[Any]:
    if copy or (dtype is not None and copy is None and numpy.dtype(dtype) != x.dtype):
        return numpy.asarray(to_numpy(x), dtype)
    return numpy.asarray(exported(x), dtype, copy=copy)


def on_gpu(x: Array) -> bool:
    """Whether `x` is exchanged as GPU memory. A host array never is."""
    if is_wrapper(x) or is_structured(x) or residency.home_of(x).kind != "cuda":
        return False
    return not (residency.is_on_host(x) and residency.is_shared(x))


def dlpack_device(x: Array) -> tuple[int, int]:
    return (_DLPACK_CUDA, residency.home_of(x).ordinal) if on_gpu(x) else (_DLPACK_CPU, 0)  # type: ignore[attr-defined]


def dlpack(x: Array, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: Any = None) -> Any:
    if not on_gpu(x):
        return exported(x).__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)
    if dl_device is not None and tuple(dl_device) == (_DLPACK_CPU, 0):
        return (to_numpy(x) if copy else exported(x)).__dlpack__(max_version=max_version)
    x = x.copy("K") if copy else x
    with lock:
        device_memory.buffer_of(x)
        with selection.stream_on(residency.home_of(x)) as own:  # CuPy makes the consumer's stream wait for this one
            return device_memory.lend(x, own).__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)


def cuda_array_interface(x: Array) -> dict[str, Any]:
    if not on_gpu(x):
        raise AttributeError("This array is not on a GPU, so it has no __cuda_array_interface__.")
    with lock:
        (address, stream), layout = device_memory.lend_for_good(x), layout_of(x)
    if stream.handle:  # torch ignores the stream that is named here
        stream.synchronize()
    return {
        "shape": layout.shape,
        "typestr": layout.dtype.str,
        "data": (address, False),
        "strides": None if layout.shape_only().flags.c_contiguous else layout.strides,
        "stream": stream.handle or 1,  # 1 means the default stream
        "version": 3,
    }


@implements(numpy.from_dlpack, runs=VIEW)
def from_dlpack(x: Any, /, *, copy: Any = None) -> Any:
    if isinstance(x, Array):
        shared = x[...]
    elif not hasattr(x, "__dlpack_device__"):
        raise Declined("the object does not say which device it is on")
    elif (place := x.__dlpack_device__())[0] == _DLPACK_CUDA:
        shared = ownership.from_gpu(x, place[1])
    else:
        shared = wrap(numpy.from_dlpack(x))
    return shared.copy("K") if copy else shared


def _register_overlap(native: Any) -> None:
    @implements(native, runs=VIEW)
    def overlap(a: Any, b: Any, /, max_work: Any = None) -> bool:
        first, second = (storage_of(x) if isinstance(x, Array) else None for x in (a, b))
        if first is None or second is None or (first is not second and first.is_shared() and second.is_shared()):
            raise Declined("only their addresses on the host can tell")
        if first is not second:
            return False
        memory = layouts.dense((first.nbytes(),), numpy.dtype("uint8")).shape_only()
        return native(*[layout_of(x).over(memory, offset_of(x)) for x in (a, b)], max_work=max_work)


_register_overlap(numpy.shares_memory)
_register_overlap(numpy.may_share_memory)
config.export = exported
