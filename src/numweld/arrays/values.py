"""Between arrays and nodes: choose where an operation runs, read its operands, and hand out or store its result."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays import forms, recording, sharing
from numweld.arrays.array import Array, Declined, over, thin
from numweld.arrays.forms import Form, Walk
from numweld.arrays.mode import SMALL, is_calm, small_on
from numweld.arrays.reading import read
from numweld.arrays.recording import Recipe, record
from numweld.errors import DeviceError
from numweld.fusion import pending
from numweld.fusion.storage import Storage, for_good
from numweld.graph.node import FUSABLE, Node, op
from numweld.runtime import host_memory, selection
from numweld.runtime.device import Device, DType
from numweld.runtime.sites import user_site

_FEW_OPERATIONS = 16  # small ones on a CPU array, before it is worth running its readers early to make them quick


def as_array(value: Any) -> Array:
    """An operand as one of ours. Subclasses, other libraries' arrays and dtypes without kernels are declined."""
    if isinstance(value, Array):
        return value
    if value.__class__ in (list, tuple):
        value = rehearse(numpy.asarray, value)
    if value.__class__ is numpy.ndarray and value.dtype in FUSABLE:
        return thin(value)
    if sharing.is_gpu_array(value):
        return sharing.from_gpu(value)
    raise Declined


def rehearse(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Ask NumPy about stand-ins. If it objects, it gets the real call, and so words its own error."""
    try:
        with numpy.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (TypeError, ValueError, IndexError, OverflowError):
        raise Declined from None


def fusable(dtype: Any) -> DType:
    found = FUSABLE.get(dtype if isinstance(dtype, numpy.dtype) else rehearse(numpy.dtype, dtype))
    if found is None:
        raise Declined
    return found


def device_of(arrays: Sequence[Array]) -> Device | None:
    """The one GPU that any of them is on, else the CPU; None if all are thin."""
    device = None
    for x in arrays:
        if x._host is None:
            own = x._storage.device
            if device is None or device.is_host:
                device = own
            elif own is not device and not own.is_host:
                raise DeviceError(
                    f"One operation was given arrays on both {device.name} and {own.name}. "
                    f'Move one first, as in x.to_device("{device.name}").'
                )
    return device


def device_for(arrays: Sequence[Array], size: int) -> Device:
    """Where to run an operation over `size` elements. It is declined if NumPy on the host is the better place."""
    device = device_of(arrays)
    if not size or not is_calm():
        raise Declined
    if size < small_on(device) and all(x._host is not None or x._storage.is_due_on_host() for x in arrays):
        for x in arrays:
            if x._host is None and (not x._storage.device.is_host or x._storage.small_operations > _FEW_OPERATIONS):
                x._storage.to_host()
        raise Declined
    return device or selection.current_stream().device


def is_at_home(x: Array, device: Device) -> bool:
    """Whether kernels on `device` work on the storage of `x` itself, rather than on a copy of its elements."""
    if x._host is not None or x._storage.device is not device:
        return False
    host = x._storage.host
    return host is None or (not x._storage.is_shared() and (device.is_host or 2 * x._form.nbytes >= host.nbytes))


def bring(x: Array, device: Device, size: int) -> Array:
    """`x`, or its present values, in a storage on `device`, for an operation over `size` elements."""
    if is_at_home(x, device):
        return x
    host = peek(x)
    if device.is_host and host.size >= max(SMALL, size // 4) and host.flags.aligned and forms.form_of(host).regular:
        alias = sharing.foreign(host, device)  # reading it at once costs no more than copying it
        alias._storage.value().owner = for_good
        return alias
    return upload(host, device)


def upload(host: NDArray[Any], device: Device) -> Array:
    """A copy on `device` of a NumPy array that is not empty, in the same memory order and with the same broadcasts."""
    distinct = host if all(host.strides) else host[(*[slice(None if stride else 1) for stride in host.strides], ...)]
    form = forms.like(distinct, distinct.shape)
    storage = Storage(device)
    with pending.lock:
        pending.make_room(form.nbytes)
        with storage.stream as stream:
            if device.is_host:
                buffer = stream.allocate(form.nbytes)
                form.over(buffer.memory, 0)[...] = distinct
            else:
                buffer = stream.take(
                    distinct.ravel("K").view(numpy.uint8) if distinct.flags.forc else _packed(distinct, form)
                )
        storage.hold(buffer, form.dtype)
    if distinct.shape != host.shape:
        strides = tuple(own if stride else 0 for own, stride in zip(form.strides, host.strides, strict=True))
        form = forms.form(host.shape, strides, form.dtype, True)
    return over(storage, form)


def _packed(host: NDArray[Any], form: Form) -> NDArray[numpy.uint8]:
    memory, _ = host_memory.pool.allocate(form.nbytes)
    form.over(memory, 0)[...] = host
    return memory


def read_along(x: Array, walk: Walk, dtype: DType | None = None) -> Node:
    node = read(x, forms.way(x._form, walk))
    return node if dtype is None or dtype == node.op.dtype else cast(node, dtype)


def cast(node: Node, dtype: DType) -> Node:
    return Node(op("copy", dtype, node.op.size, (FUSABLE[dtype],)), (node,))


def number(value: Any, dtype: DType, size: int) -> Any:
    """A scalar of `dtype` as the operand of a node."""
    if dtype.kind != "c":
        return value
    real = FUSABLE[value.real.dtype]
    return Node(op("complex", dtype, size, (real, real)), (value.real, value.imag))


def filled(value: Any, dtype: DType, size: int) -> Node:
    return Node(op("copy", dtype, size, (dtype,)), (number(value, dtype, size),))


def build(device: Device, form: Form, make: Callable[..., Node], *arrays: Array) -> Array:
    """A new array of the dense `form`, whose node `make` builds from `arrays` once they are on the device."""
    with pending.lock:
        brought = [bring(x, device, form.size) for x in arrays]
        pending.begin(selection.stream_on(device))
        node, storage = make(*brought), Storage(device)
        if node.owner is not None or node.buffer is not None:
            node = cast(node, form.dtype)
        pending.attach(storage, node, user_site(2))
    return over(storage, form)


def follow(recipe_for: Callable[..., Recipe], x: Array, device: Device, *details: Any) -> Array:
    """Record an operation on `x` alone, by the recipe for its form and `details`."""
    with pending.lock:
        if not is_at_home(x, device):
            x = bring(x, device, recipe_for(forms.dense(x.shape, x.dtype), *details).form.size)
        return record(recipe_for(x._form, *details), (x,), None, device)


@functools.lru_cache(1 << 10)
def _copy(source: Form, form: Form) -> Recipe:
    return Recipe(op("copy", form.dtype, form.size, (form.dtype,)), form, [forms.way(source, forms.walk_of(form))])


def copied(x: Array, form: Form, device: Device) -> Array:
    """The elements of `x` as a new array of the dense `form`."""
    return follow(_copy, x, device, form)


def store(target: Array, node: Node) -> None:
    recording.store(target, node, user_site(2))


def peek(x: Array) -> NDArray[Any]:
    """The values of `x` on the host, to be read at once and not changed. Its storage stays where it is."""
    if sharing.is_on_host(x):
        return sharing.mirror(x)
    with pending.lock:
        storage, form = x._storage, x._form
        if not storage.device.is_host and form.span > 2 * form.nbytes + (1 << 16):
            return peek(copied(x, forms.dense(form.shape, form.dtype, forms.order_of(form)), storage.device))
        buffer: Any = storage.computed().buffer
        start = x._offset + form.low
        with storage.stream as stream:
            return form.over(stream.fetch(buffer, start, start + form.span), -form.low)
