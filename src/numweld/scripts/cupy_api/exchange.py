"""Arrays to and from CuPy itself, or SciPy on the CPU, with no copy."""

import sys
from typing import Any

import numpy

from numweld.arrays.core import device_memory, layouts, ownership, residency, values
from numweld.arrays.core.array import Array, wrap
from numweld.arrays.dispatch import fallback, interop
from numweld.graph.node import FUSABLE
from numweld.lazy.lock import lock
from numweld.runtime import selection
from numweld.runtime.device import Stream


def no_scalar(value: Any) -> Any:
    """CuPy gives an array with no axes where NumPy gives a scalar."""
    return wrap(numpy.asarray(value)) if isinstance(value, numpy.generic) and value.dtype in FUSABLE else value


def lend(x: Array, stream: Stream) -> Any:
    """`x` as an array of the stream's library. Work on `x` is not deferred while that array lives."""
    device = stream.device
    if device.kind == "cpu":
        return interop.exported(x)
    if not x.size:
        return device.library.empty(x.shape, x.dtype)
    if is_copied(x):
        return device.library.asarray(values.peek(x))
    with lock:
        if (home := residency.home_of(x)) is device:
            return device_memory.lend(x, stream)
        with selection.stream_on(home) as other:  # CuPy copies it, reaches it by peer access or refuses it
            return device_memory.lend(x, other)


def is_copied(x: Array) -> bool:
    """Whether it cannot move to the GPU, since a NumPy array shares its memory."""
    return residency.is_on_host(x) and residency.is_shared(x)


def adopt(holder: list[Any], place: int, stream: Stream) -> Any:
    """One of the library's arrays as ours. It comes in a list, so that its other references can be counted."""
    if stream.device.kind == "cpu":
        found = fallback.adopt(holder, place, [])
        return ownership.as_array(found) if found.dtype in FUSABLE else found
    is_alone = _is_alone(holder, place)
    x = holder[place]
    if x.dtype not in FUSABLE:
        return x
    is_dense = x.flags.c_contiguous or x.flags.f_contiguous
    if not (is_alone and is_dense and x.size and x.data.ptr == x.data.mem.ptr and x.device.id == stream.device.ordinal):  # type: ignore[attr-defined]
        return ownership.from_gpu(x)
    order = range(x.ndim) if x.flags.c_contiguous else reversed(range(x.ndim))
    layout = layouts.dense(x.shape, FUSABLE[x.dtype], tuple(order))
    return device_memory.array_over(stream.adopt(x, layout.nbytes), layout)


def _is_alone(holder: list[Any], place: int) -> bool:
    """Whether nothing else can reach the memory of a CuPy array. Only then can work on it wait, and be fused.

    Each count includes the argument of `getrefcount`. A view has its base's pointer, or its own to the same memory.
    """
    if ownership.is_held_elsewhere(holder, place):
        return False
    x = holder[place]
    is_view = x.base is not None
    if type(x.data.mem).__name__ == "UnownedMemory" or (is_view and sys.getrefcount(x.base) > 2):
        return False
    return sys.getrefcount(x.data) + sys.getrefcount(x.data.mem) == 4 + is_view
