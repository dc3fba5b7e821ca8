"""Other arrays as ours: taken over if nobody else can reach their memory, and shared if somebody can."""

import sys
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays.core import layouts, structured
from numweld.arrays.core.array import Array, claim, classes, is_structured, over, wrap
from numweld.arrays.core.config import small_on
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.lazy.lock import lock
from numweld.lazy.storage import Storage, for_good
from numweld.runtime import selection
from numweld.runtime.device import Buffer, Device
from numweld.runtime.host_memory import address_of, bytes_at, bytes_from

_ALONE = 2  # what `sys.getrefcount` says of an object that one other refers to


def foreign(host: NDArray[Any], device: Device) -> Array:
    """Others' memory as an array of the CPU `device`, with no copy. It must be regular and aligned."""
    layout, storage = layouts.layout_of(host), Storage(device)
    storage.host = bytes_at(address_of(host) + layout.low, layout.span, host).view(layout.dtype)
    storage.export = for_good
    return over(storage, layout, -layout.low)


def is_gpu_array(value: Any) -> bool:
    """Whether it is another library's array on a GPU. Their CPU arrays have the same class, but not the interface."""
    return hasattr(type(value), "__cuda_array_interface__") and hasattr(value, "__cuda_array_interface__")


def from_gpu(source: Any, ordinal: int | None = None) -> Array:
    """Another library's GPU array, with no copy: by DLPack if its `ordinal` is given, else by the CUDA interface."""
    address, is_read_only = source.__cuda_array_interface__["data"] if ordinal is None else (0, _is_read_only(source))
    exchange = "asarray" if ordinal is None else "from_dlpack"
    if ordinal is None:  # CuPy would copy an array of another GPU to the current one
        import cupy

        ordinal = cupy.cuda.runtime.pointerGetAttributes(address).device if address else 0
    storage = Storage(selection.device_named(f"cuda:{ordinal}"))
    with lock, storage.stream as stream:  # the library orders this stream after the source's work
        theirs = getattr(storage.device.library, exchange)(source)
        if not theirs.size:
            return claim(numpy.empty(theirs.shape, theirs.dtype))
        layout = layouts.layout(theirs.shape, theirs.strides, theirs.dtype, not is_read_only)
        if not layout.regular or theirs.data.ptr % layout.dtype.itemsize:
            raise BufferError(
                f"A GPU array of {layout.dtype} with strides {layout.strides} cannot be shared. Copy it first."
            )
        storage.hold(Buffer(theirs.data.ptr + layout.low, layout.span, theirs, stream), layout.dtype)
    storage.node.owner = storage.export = for_good
    return over(storage, layout, -layout.low)


def _is_read_only(source: Any) -> bool:
    """CuPy drops DLPack's flag, and JAX never sets it, so the CUDA interface is asked where there is one."""
    try:
        return bool(source.__cuda_array_interface__["data"][1])
    except (AttributeError, RuntimeError, TypeError):  # torch has none for some tensors that DLPack can carry
        return False


def as_array(value: Any) -> Array:
    """An operand as one of ours. Subclasses, other libraries' CPU arrays and dtypes without kernels are declined."""
    if type(value) is classes.handle:
        if is_structured(value):
            raise Declined("kernels do not handle this dtype")
        return value
    if type(value) is classes.ndarray:
        fusable(value.dtype)
        return value
    if value.__class__ in (list, tuple):
        value = ask_numpy(numpy.asarray, value)
    if value.__class__ is numpy.ndarray:
        fusable(value.dtype)
        return wrap(value)
    if is_gpu_array(value):
        return from_gpu(value)
    raise Declined(f"an operand is a {value.__class__.__name__}, not a plain array")


def owned(host: NDArray[Any], device: Device | None = None) -> Array:
    """A NumPy array that nobody else refers to, as ours. It moves to the device when it is first needed there."""
    if host.size < max(1, small_on(device)) or not host.ndim or structured.storage_dtype(host.dtype) is None:
        return claim(host)
    return _in_storage(host, device or selection.current_device())


def is_alone(holder: list[Any], place: int) -> bool:
    """Whether nothing but `holder` can reach the memory of the NumPy array at that place in it."""
    if sys.getrefcount(holder[place]) > _ALONE:
        return False
    if holder[place].base is None:
        return holder[place].flags.owndata
    whole = [holder[place].base]
    return whole[0].__class__ is numpy.ndarray and whole[0].flags.owndata and sys.getrefcount(whole[0]) == _ALONE + 1


def is_held_elsewhere(holder: list[Any], place: int) -> bool:
    return sys.getrefcount(holder[place]) > _ALONE


def _in_storage(host: NDArray[Any], device: Device) -> Array:
    whole: Any = host if host.base is None else host.base
    layout, offset = layouts.layout_of(host), address_of(host) - address_of(whole)
    unit: Any = structured.storage_dtype(host.dtype)
    if not (layout.regular or layout.has_records) or (offset | whole.nbytes | address_of(whole)) % unit.itemsize:
        whole = host = host.copy("K")
        layout, offset = layouts.layout_of(host), 0
    storage = Storage(device)
    storage.host = bytes_from(whole, whole.nbytes).view(unit)
    return over(storage, layout if layout.regular else layouts.of_records(host), offset)
