"""Give work to the device's library, NumPy or CuPy: as a node, or at once where the values decide the outcome."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy

from numweld.arrays.core import device_memory, layouts, ownership, values
from numweld.arrays.core.array import Array, is_wrapper, layout_of, relaid, storage_of
from numweld.arrays.core.declined import Declined, fusable
from numweld.arrays.core.layouts import Layout
from numweld.arrays.core.recording import Recipe
from numweld.arrays.dispatch import policy
from numweld.errors import NumweldError
from numweld.graph.library import LibraryCall, Routine, Strided
from numweld.graph.node import op
from numweld.lazy import library_calls, pending, tiers
from numweld.lazy.lock import lock
from numweld.runtime import activity, selection
from numweld.runtime.device import Device, Stream

_INDEXING = frozenset(["compact", "nonzero", "scatter", "unpack"])
_NO_KERNEL = "only the library has this algorithm"


def record(
    routine: Routine,
    device: Device,
    layout: Layout,
    *operands: Array,
    options: tuple[Any, ...] = (),
    scalars: tuple[Any, ...] = (),
    work: int = 0,
    reason: str = _NO_KERNEL,
) -> Array:
    """A new array of the dense `layout`, for a call that can no longer fail. `work` is its multiply-adds, roughly.

    Each set of `options` has its own plan, while `scalars` may change from call to call.
    """
    result = Strided(0, layout.shape, layout.strides, layout.dtype)

    def describe(places: tuple[Strided, ...]) -> LibraryCall:
        return LibraryCall(routine, options, places, result, reason)

    return values.call_library(device, layout, describe, operands, scalars, policy.calls_at_once(device, work))


def recipe(
    routine: Routine,
    device: Device,
    layout: Layout,
    *operands: Layout,
    options: tuple[Any, ...] = (),
    work: int = 0,
    reason: str = _NO_KERNEL,
) -> Recipe | None:
    """A quicker way to `record` such a call again, if its operands are dense and it waits in a plan."""
    accesses = [operand.own_access() for operand in operands]
    if policy.calls_at_once(device, work) or not all(access.flat and not access.shift for access in accesses):
        return None
    result, *places = (Strided(0, x.shape, x.strides, x.dtype) for x in (layout, *operands))
    call = op("call", layout.dtype, layout.size, LibraryCall(routine, options, tuple(places), result, reason))
    return Recipe(call, layout, accesses, size=max(x.size for x in (layout, *operands)))


def call_now(name: str, function: Callable[..., Any], device: Device, *args: Any, writes: bool = False) -> Any:
    """`function(xp, *args)`, whose shape or errors depend on the values. It must return new arrays.

    If it `writes`, it changes its first argument in place. If it fails, NumPy gives the answer or the error.
    """
    values.compute([x for x in args if isinstance(x, Array)])
    with lock:
        brought = [values.bring(x, device, 0) if isinstance(x, Array) else x for x in args]
        arrays = [x for x in brought if isinstance(x, Array)]
        stream = selection.stream_on(device)
        pending.begin(stream)
        leaves = device_memory.leaves_of(arrays)  # holding them keeps other threads from reusing their buffers
        if writes:
            device_memory.buffer_of(arrays[0], writing=True)
        if not device.is_host:
            size = max((x.size for x in arrays[name == "scatter" :]), default=0)  # it visits few of its target's
            tiers.charge(tiers.cost_of_gpu_call(size, name in _INDEXING))
        reason = "it writes in place" if writes else "its shape or its errors depend on the values"
        with stream, activity.doing("library", name, sum(x.nbytes for x in arrays), stream, reason=reason):
            views = [device_memory.in_library(x, stream) if isinstance(x, Array) else x for x in brought]
            try:
                result = library_calls.compute(stream, not writes, function, *views)
            except NumweldError:
                raise
            except Exception as error:
                stream.synchronize()  # a fault of the device is not NumPy's to explain
                raise Declined(f"the device's library raised {type(error).__name__}") from None
            return _adopt(result, stream, leaves)


def arranged(x: Any, sample: Any) -> Any:
    """A result with the dtype and memory order that NumPy gave its sample."""
    if not isinstance(x, Array) or is_wrapper(x):
        return x
    own, layout = layout_of(x), layouts.like(sample, x.shape)
    if own is layout and x.base is None:
        return x
    storage: Any = storage_of(x)
    is_flat = own.dtype == layout.dtype and layouts.access(own, layouts.loop_order_of(layout)).flat
    return relaid(x, layout) if is_flat else values.copied(x, layout, storage.device)


def _adopt(result: Any, stream: Stream, operands: Sequence[Any]) -> Any:
    if isinstance(result, (tuple, list)):
        return tuple(_adopt(item, stream, operands) for item in result)
    if not isinstance(result, stream.device.library.ndarray):
        return result
    dtype = fusable(result.dtype)
    if not result.size:
        return ownership.owned(numpy.empty(result.shape, dtype))
    layout = layouts.dense(result.shape, dtype, layouts.order_of(result))
    if any(n > 1 and a != b for n, a, b in zip(layout.shape, layout.strides, result.strides, strict=True)):
        result, layout = result.copy("C"), layouts.dense(result.shape, dtype)
    buffer = stream.adopt(result, layout.nbytes)
    if any(0 <= buffer.address - leaf.buffer.address < leaf.buffer.nbytes for leaf in operands):
        raise Declined("the device's library returned a view of its operand")
    return device_memory.array_over(buffer, layout)
