"""Keeps a network's arrays on their device, however small, and passes between them and raw buffers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy

from numweld.arrays.core import device_memory, layouts, residency, values
from numweld.arrays.core.array import Array, is_wrapper, offset_of, storage_of
from numweld.arrays.core.config import config
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.runtime import selection
from numweld.runtime.device import Buffer, Device, DType, Stream


@contextmanager
def working_on(stream: Stream) -> Iterator[None]:
    """Run every operation on `stream`'s device, even those that would go to NumPy for their size or `errstate`."""
    with lock, selection.using(stream), stream, numpy.errstate(all="ignore"):
        pending.begin(stream)
        small, config.small = config.small, 0
        try:
            yield
        finally:
            config.small = small


def placed(x: Any, device: Device) -> Any:
    """A NumPy or numweld array as one on `device`."""
    if isinstance(x, Array):
        if residency.is_at_home(x, device):
            return x
        x = values.peek(x)
    return values.upload(numpy.asarray(x), device) if x.size else x


def on_host(x: Any) -> Any:
    """A copy of `x` as a NumPy array."""
    return numpy.array(values.peek(x) if isinstance(x, Array) else x, order="C")


def issue(arrays: Iterable[Any]) -> None:
    """Launch the pending work that these arrays depend on."""
    device_memory.leaves_of(x for x in arrays if isinstance(x, Array) and not is_wrapper(x))


def dense(x: Any, device: Device) -> Any:
    """`x` in C order and filling the whole of its storage, so that a library can take it for a plain buffer."""
    x = placed(x, device)
    storage: Any = storage_of(x)
    if offset_of(x) or storage.nbytes() != x.nbytes or not x.flags.c_contiguous:
        return values.copied(x, layouts.dense(x.shape, x.dtype), device)
    return x


def buffer_of(x: Any, stream: Stream) -> Buffer:
    """The bytes of a dense array, to be read on `stream` while the array lives."""
    buffer = device_memory.buffer_of(x)
    stream.claim(buffer)
    return buffer


def array_over(buffer: Buffer, shape: tuple[int, ...], dtype: DType) -> Any:
    return device_memory.array_over(buffer, layouts.dense(shape, dtype))
