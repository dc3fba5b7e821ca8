"""Arrays as NumPy arrays and NumPy arrays as ours, and who may touch the memory in each case."""

import sys
import weakref
from collections import deque
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays import forms
from numweld.arrays.array import Array, become, family, over, root, thin
from numweld.arrays.forms import Form
from numweld.arrays.mode import mode, small_on
from numweld.fusion import pending
from numweld.fusion.storage import Storage, for_good
from numweld.graph.node import FUSABLE
from numweld.runtime import selection
from numweld.runtime.device import Buffer, Device
from numweld.runtime.host_memory import address_of, bytes_at, bytes_from

_MIRRORS_KEPT = 32
_ALONE = 2  # what `sys.getrefcount` says of an object that one other refers to


def mirror(x: Array) -> NDArray[Any]:
    """The elements of `x` on the host, to be read or written before anything else is done, and never kept."""
    if x._host is not None:
        return x._host
    found = x._mirror()
    if found is None:
        storage = x._storage
        with pending.lock:
            found = x._form.over(storage.to_host(), x._offset)
            if storage.mirrors is None:
                storage.mirrors = deque(maxlen=_MIRRORS_KEPT)
            storage.mirrors.append(found)
        x._mirror = weakref.ref(found)
    return found


def at_rest(x: Array) -> NDArray[Any] | None:
    """As `mirror` for a small array that is on the host, even as part of a large one; None for any other."""
    host = x._host
    if host is not None:
        return host if host.size < mode.small else None
    storage, form = x._storage, x._form
    host = storage.host
    return form.over(host, x._offset) if host is not None and form.size < small_on(storage.device) else None


def lend(x: Array) -> NDArray[Any]:
    """The elements of `x` for others to keep and change. While they do, its operations are not deferred."""
    return x._host if x._host is not None else x._form.over(x._storage.lend(), x._offset)


def is_on_host(x: Array) -> bool:
    return x._host is not None or x._storage.host is not None


def can_lend(x: Array) -> bool:
    """False for GPU memory whose address another library has."""
    return x._host is not None or x._storage.can_move_to_host()


def view(x: Array, form: Form, distance: int) -> Any:
    """A view of the storage of `x`. One that kernels cannot address is left to NumPy."""
    offset = x._offset + distance
    if not form.size:
        empty = form.over(numpy.empty(form.span, numpy.uint8), -form.low)
        return thin(empty, root(x)) if form.dtype in FUSABLE else empty
    if form.regular and not offset % form.itemsize:
        return over(x._storage, form, offset, x if x._base is None else x._base)
    host = form.over(x._storage.lend(), offset)
    return thin(host, root(x)) if form.dtype in FUSABLE else host


def foreign(host: NDArray[Any], device: Device) -> Array:
    """Others' memory as an array of the CPU `device`, with no copy. It must be regular and aligned."""
    form, storage = forms.form_of(host), Storage(device)
    storage.host = bytes_at(address_of(host) + form.low, form.span, host).view(form.dtype)
    storage.export = for_good
    return over(storage, form, -form.low)


def is_gpu_array(value: Any) -> bool:
    """Whether it is another library's array on a GPU."""
    return hasattr(type(value), "__cuda_array_interface__") and getattr(value, "is_cuda", True)


def from_gpu(source: Any, ordinal: int | None = None) -> Array:
    """Another library's GPU array, with no copy: by DLPack if its `ordinal` is given, else by the CUDA interface."""
    if ordinal is None:
        ordinal = selection.device_named("cuda").library.asarray(source).device.id
        exchange = "asarray"
    else:
        exchange = "from_dlpack"
    storage = Storage(selection.device_named(f"cuda:{ordinal}"))
    with pending.lock, storage.stream as stream:  # the library orders this stream after the source's work
        theirs = getattr(storage.device.library, exchange)(source)
        if not theirs.size:
            return thin(numpy.empty(theirs.shape, theirs.dtype))
        form = forms.form(theirs.shape, theirs.strides, theirs.dtype, True)
        if not form.regular or theirs.data.ptr % form.dtype.itemsize:
            raise BufferError(
                f"A GPU array of {form.dtype} with strides {form.strides} cannot be shared. Copy it first."
            )
        storage.hold(Buffer(theirs.data.ptr + form.low, form.span, theirs, stream), form.dtype)
    storage.node.owner = storage.export = for_good
    return over(storage, form, -form.low)


def owned(host: NDArray[Any], device: Device | None = None) -> Array:
    """A NumPy array that nobody else refers to, as ours. It moves to the device when it is first needed there."""
    if host.size < max(1, small_on(device)) or not host.ndim:
        return thin(host)
    return _in_storage(host, device or selection.current_stream().device)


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


def promote(x: Array, device: Device) -> bool:
    """Give a thin array and its views a storage on `device`, unless others can reach their memory."""
    first = root(x)
    if first._host is None or not x.size:
        return False
    whole = [first._host if first._host.base is None else first._host.base]
    if whole[0].__class__ is not numpy.ndarray or not whole[0].flags.owndata:
        return False
    members = [first] if sys.getrefcount(whole[0]) == _ALONE + 1 else family(x)
    if sys.getrefcount(whole[0]) != _ALONE + len(members):
        return False
    if any(y._host is not whole[0] and sys.getrefcount(y._host) > _ALONE for y in members):
        return False
    if not all(forms.form_of(y._host).regular and y._host.flags.aligned for y in members):
        return False
    storage = _in_storage(first._host, device)._storage
    for y in members:
        if y.size:
            become(y, over(storage, forms.form_of(y._host), address_of(y._host) - address_of(whole[0])))
    return True


def _in_storage(host: NDArray[Any], device: Device) -> Array:
    whole: Any = host if host.base is None else host.base
    form, offset = forms.form_of(host), address_of(host) - address_of(whole)
    if not form.regular or (offset | whole.nbytes | address_of(whole)) % host.itemsize:
        whole = host = host.copy("K")
        form, offset = forms.form_of(host), 0
    storage = Storage(device)
    storage.host = bytes_from(whole, whole.nbytes).view(form.dtype)
    return over(storage, form, offset)
