"""Keeps a network's arrays on their device, however small, and passes between them and raw buffers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy

from numweld.arrays import forms, methods, values  # noqa: F401  (methods completes the array)
from numweld.arrays.array import Array, over
from numweld.arrays.mode import mode
from numweld.fusion import pending
from numweld.fusion.storage import Storage
from numweld.runtime import selection
from numweld.runtime.device import Buffer, Device, DType, Stream


@contextmanager
def working_on(stream: Stream) -> Iterator[None]:
    """Inside, no operation is left to the host for being small, or for the sake of `numpy.errstate`."""
    with pending.lock, selection.using(stream), stream, numpy.errstate(all="ignore"):
        pending.begin(stream)
        small, mode.small = mode.small, 0
        try:
            yield
        finally:
            mode.small = small


def placed(x: Any, device: Device) -> Any:
    """A NumPy or numweld array as one on `device`."""
    if isinstance(x, Array):
        if values.is_at_home(x, device):
            return x
        x = values.peek(x)
    return values.upload(numpy.asarray(x), device) if x.size else x


def on_host(x: Any) -> Any:
    """A NumPy array of its own."""
    return numpy.array(values.peek(x) if isinstance(x, Array) else x, order="C")


def issue(arrays: Iterable[Any]) -> None:
    """Queue the work that these wait on."""
    pending.compute([x._storage.value() for x in arrays if isinstance(x, Array) and x._host is None])


def dense(x: Any, device: Device) -> Any:
    """`x` in C order and filling the whole of its storage, so that a library can take it for a plain buffer."""
    x = placed(x, device)
    if x._offset or x._storage.nbytes() != x.nbytes or not x.flags.c_contiguous:
        return values.copied(x, forms.dense(x.shape, x.dtype), device)
    return x


def buffer_of(x: Any, stream: Stream) -> Buffer:
    """The bytes of a dense array, to be read on `stream` while the array lives."""
    buffer = x._storage.computed().buffer
    stream.claim(buffer)
    return buffer


def array_over(buffer: Buffer, shape: tuple[int, ...], dtype: DType) -> Any:
    form, storage = forms.dense(shape, dtype), Storage(buffer.stream.device)
    storage.hold(buffer, form.dtype)
    return over(storage, form)
