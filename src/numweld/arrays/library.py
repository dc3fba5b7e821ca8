"""Call the device's library, NumPy or CuPy, on our arrays where they lie."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from numweld import settings
from numweld.arrays import forms, sharing, values
from numweld.arrays.array import Array, Declined, over
from numweld.arrays.mode import mode
from numweld.errors import NumweldError
from numweld.fusion import pending
from numweld.fusion.storage import Storage
from numweld.runtime import activity, selection, shortage
from numweld.runtime.device import Device, Stream


def composes(device: Device) -> bool:
    """Whether to build a function from sorts and kernels. On the CPU, NumPy's own is as good, but tests want ours."""
    return mode.thorough or not device.is_host


def call(device: Device, name: str, *args: Any, writes: bool = False, **kwargs: Any) -> Any:
    """The library's `name`, which must return new arrays. If it `writes`, it changes its first argument in place.

    Whatever goes wrong in it is declined, so that NumPy gives the answer or the error.
    """
    with pending.lock:
        brought = [values.bring(x, device, 0) if isinstance(x, Array) else x for x in args]
        arrays = [x for x in brought if isinstance(x, Array)]
        stream = selection.stream_on(device)
        pending.begin(stream)
        pending.compute([x._storage.value() for x in arrays])
        if writes:
            arrays[0]._storage.exclusive()
        function = _routine(device, name)
        with stream, activity.doing("library", name, sum(x.nbytes for x in arrays), stream):
            views = [in_library(x, stream) if isinstance(x, Array) else x for x in brought]
            try:
                result = shortage.with_room(device, None, lambda: function(*views, **kwargs))
            except NumweldError:
                raise
            except Exception as error:
                if settings.DEBUG.get():
                    print(f"numweld: {name} goes to NumPy after {error!r}", file=sys.stderr)
                stream.synchronize()  # a fault of the device is not NumPy's to explain
                raise Declined from None
            return _adopt(result, stream, arrays)


def in_library(x: Array, stream: Stream) -> Any:
    """A computed array as one of the library's, with no copy."""
    form = x._form
    return stream.view(x._storage.node.buffer, x._offset, form.shape, form.strides, form.dtype)


def arranged(x: Any, model: Any) -> Any:
    """A library's result with the dtype and memory order that NumPy gave its miniature."""
    if not isinstance(x, Array) or x._host is not None:
        return x
    form = forms.like(model, x.shape)
    if x._form is form:
        return x
    if x.dtype == form.dtype and forms.way(x._form, forms.walk_of(form)).flat:
        return over(x._storage, form, x._offset)
    return values.copied(x, form, x._storage.device)


@functools.cache
def _routine(device: Device, name: str) -> Callable[..., Any]:
    if device.is_host:
        from numweld.arrays.cpu_routines import ROUTINES
    else:
        from numweld.arrays.cuda_routines import ROUTINES
    return ROUTINES.get(name) or functools.reduce(getattr, name.split("."), device.library)


def _adopt(result: Any, stream: Stream, arguments: Sequence[Array]) -> Any:
    device = stream.device
    if isinstance(result, (tuple, list)):
        return tuple(_adopt(item, stream, arguments) for item in result)
    if not isinstance(result, device.library.ndarray):
        return result
    dtype = values.fusable(result.dtype)
    if not result.size:
        return sharing.owned(numpy.empty(result.shape, dtype))
    form = forms.dense(result.shape, dtype, forms.order_of(result))
    if form.strides != result.strides and any(
        n > 1 and a != b for n, a, b in zip(form.shape, form.strides, result.strides, strict=True)
    ):
        result, form = result.copy("C"), forms.dense(result.shape, dtype)
    buffer = stream.adopt(result, form.nbytes)
    for x in arguments:
        other = x._storage.node.buffer
        if 0 <= buffer.address - other.address < other.nbytes:
            raise Declined
    storage = Storage(device)
    storage.hold(buffer, dtype)
    return over(storage, form)
