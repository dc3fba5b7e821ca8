"""An array's memory on its device, for libraries and kernels that work on it directly. Hold the lock throughout."""

import weakref
from collections.abc import Iterable
from typing import Any

from numweld.arrays.core.array import Array, over
from numweld.arrays.core.layouts import Layout
from numweld.graph.node import Node
from numweld.lazy import idle, pending
from numweld.lazy.storage import Storage, for_good
from numweld.lazy.tape import tape
from numweld.runtime import spilling
from numweld.runtime.device import Buffer, Stream


def leaves_of(arrays: Iterable[Array]) -> list[Node]:
    """The values of arrays that are at home, computed together."""
    nodes = [x._storage.value() for x in arrays]
    pending.compute(nodes)
    if spilling.clocks and tape.stream is not None:
        idle.note_use(nodes, tape.stream)
    return nodes


def buffer_of(x: Array, writing: bool = False) -> Buffer:
    """The whole storage's buffer. For `writing`, the pending work that reads it is run first."""
    buffer = x._storage.exclusive() if writing else x._storage.computed().buffer
    assert buffer is not None
    return buffer


def array_over(buffer: Buffer, layout: Layout) -> Array:
    storage = Storage(buffer.stream.device)
    storage.hold(buffer, layout.dtype)
    return over(storage, layout)


def in_library(x: Array, stream: Stream) -> Any:
    """A computed array as one of the library's, with no copy."""
    layout = x._layout
    return stream.view(x._storage.node.buffer, x._offset, layout.shape, layout.strides, layout.dtype)


def lend(x: Array, stream: Stream) -> Any:
    """As `in_library`, for others to keep and change. The storage counts as shared while that array lives."""
    storage, layout = x._storage, x._layout
    buffer = storage.exclusive()
    stream.claim(buffer)
    lent = storage.export() if storage.export is not None else None
    if not isinstance(lent, Buffer):
        part = Buffer(buffer.address, buffer.nbytes, buffer, stream)
        storage.export = storage.export if lent else weakref.ref(part)
        lent = part
    return stream.view(lent, x._offset, layout.shape, layout.strides, layout.dtype)


def lend_for_good(x: Array) -> tuple[int, Stream]:
    """The address of its first element, for those who never say when they are done; and the stream that owns it."""
    buffer = x._storage.exclusive()
    with x._storage.stream as stream:
        stream.claim(buffer)
    x._storage.export = for_good
    return buffer.address + x._offset, stream
