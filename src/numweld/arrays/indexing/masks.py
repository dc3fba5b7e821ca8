"""`a[mask]`, kept uncompacted for as long as it only meets the same mask, so that `a[m] = f(b[m])` is a select."""

import functools
from collections.abc import Sequence
from typing import Any

from numweld import thresholds
from numweld._native import getitem
from numweld.arrays.core import layouts, residency, values
from numweld.arrays.core.array import SCALARS, Array, layout_of, stand_in, storage_of
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.notes import notes_of, version_of, view_key
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.selections import Selected, keeping_uncompacted, new_selection, selected
from numweld.arrays.dispatch import elementwise, fallback, library, policy
from numweld.arrays.dispatch.elementwise import Rule
from numweld.arrays.indexing.assignment import choose
from numweld.lazy.lock import lock
from numweld.runtime.cpu.masking import Masking
from numweld.runtime.device import Device

Memo = dict[Device, Any]
_UNKNOWN = object()
_SPARSE = 8  # elements of a mask for each true one; one core then gathers as quickly as several read the mask


def select(x: Array, mask: Array) -> Array:
    """`x[mask]`, for a mask over the leading axes."""
    device, version = policy.device_for([x, mask], x.size), version_of(mask)
    compaction = functools.partial(compact, memo=_memo_of(mask))
    if version is None or not residency.is_at_home(x, device):
        return compaction(x, mask)
    mask, x = (values.copied(y, layouts.dense(y.shape, y.dtype, layout_of(y).order), device) for y in (mask, x))
    return new_selection(Selected(version, mask, x, compaction))


def compact(x: Array, mask: Array, memo: Memo | None = None) -> Array:
    try:
        device = policy.device_for([x, mask], x.size)
        if device.is_host and x.size < 4 * thresholds.WORTH_A_THREAD:
            values.compute([x, mask])
            raise Declined("one core picks its elements in the time of waking the others")
        with lock:
            if (places := _places(mask, x, device, memo)) is not None:
                return library.call_now("compact", _take, device, x, places, mask.ndim)
            if _has_kernels(device, mask, x):
                return library.call_now("compact", lambda xp, x, mask: Masking(device, mask).pack(x), device, x, mask)
        return library.call_now("compact", lambda xp, x, mask: x[mask], device, x, mask)
    except Declined as refusal:
        reason = refusal.reason
    return fallback.call(getitem, (x, mask), {}, reason, pure=True)


def _memo_of(mask: Array) -> Memo | None:
    """Where to keep what is found out about its present values."""
    notes = notes_of(mask)
    return None if notes is None else notes.setdefault(("chosen", view_key(mask)), {})


def _places(mask: Array, x: Array, device: Device, memo: Memo | None) -> Array | None:
    """The flat indices of the true elements, which are found only once for a mask that does not change.

    None if the mask itself serves better. On the CPU, it does for its first use, and if it chooses many elements.
    """
    if memo is None or not _is_in_c_order(x):
        return None
    if device not in memo and device.is_host:
        memo[device] = _UNKNOWN
        return None
    if memo.get(device, _UNKNOWN) is _UNKNOWN:
        (found,) = nonzero(mask.ravel(), device)
        memo[device] = found if found.size and not (device.is_host and _SPARSE * found.size > mask.size) else None
    return memo[device]


def _take(xp: Any, x: Any, places: Any, axes: int) -> Any:
    return x.reshape(-1, *x.shape[axes:]).take(places, axis=0)


def _put(xp: Any, x: Any, places: Any, axes: int, value: Any) -> None:
    x.reshape(-1, *x.shape[axes:])[places] = value


def nonzero(mask: Array, device: Device) -> Any:
    if not _has_kernels(device, mask):
        return library.call_now("nonzero", lambda xp, mask: mask.nonzero(), device, mask)
    with lock:
        return library.call_now("nonzero", lambda xp, mask: Masking(device, mask).nonzero(), device, mask)


def _unpack(x: Array, mask: Array, value: Array) -> None:
    """`x[mask] = value`, with a value for each chosen element."""
    device, own = residency.home_of(x), storage_of(x)
    fits = layout_of(x).writeable and value.dtype == x.dtype and own not in (storage_of(mask), storage_of(value))
    is_worth_it = x.size >= 2 * thresholds.WORTH_A_THREAD or not device.is_host
    if not (fits and is_worth_it and residency.is_at_home(x, device)):
        raise Declined("each chosen element gets a value of its own")
    if not (value.size and _is_in_c_order(x, mask)) or residency.is_shared(mask):
        raise Declined("each chosen element gets a value of its own, and an operand is not a private array in C order")
    if not device.is_host:
        policy.device_for([x, mask, value], x.size)

    def write(xp: Any, x: Any, mask: Any, value: Any) -> None:
        Masking(device, mask).unpack(x, xp.ascontiguousarray(value))

    with lock:
        places = _places(mask, x, device, _memo_of(mask))
        if places is not None and value.shape == (places.size, *x.shape[mask.ndim :]):
            library.call_now("unpack", _put, device, x, places, mask.ndim, value, writes=True)
        elif device.is_host:
            library.call_now("unpack", write, device, x, mask, value, writes=True)
        else:
            raise Declined("there is not one value for each chosen element")


def _has_kernels(device: Device, mask: Array, *others: Array) -> bool:
    """Whether the CPU's kernels mask in NumPy's place."""
    return device.is_host and not residency.is_shared(mask) and _is_in_c_order(mask, *others)


def _is_in_c_order(*arrays: Array) -> bool:
    return all(stand_in(x).flags.c_contiguous for x in arrays)


def apply_selected(rule: Rule, inputs: Sequence[Any], out: Any) -> Array | None:
    """An elementwise operation on selections by one mask, and scalars; None if it is anything else."""
    with keeping_uncompacted():
        states = [selected(x) for x in (*inputs, out) if x.__class__ not in SCALARS and x is not None]
        first = states[0]
        if not first or not all(
            s and s.version == first.version and s.values.shape == first.values.shape for s in states
        ):
            return None
        try:
            result = elementwise.apply(rule, [whole(x) for x in inputs], whole(out))
        except Declined:
            return None
    return new_selection(first._replace(values=result)) if out is None else out


def assign_selected(x: Array, mask: Array, value: Any) -> None:
    """`x[mask] = value`, where the value is the same for every chosen element or is a selection by that mask."""
    state = selected(value)
    if state and state.version == version_of(mask) and state.values.shape == x.shape:
        value = state.values
    elif value.__class__ not in SCALARS and as_array(value).ndim > x.ndim - mask.ndim:
        return _unpack(x, mask, as_array(value))
    choose(x, mask[(..., *[None] * (x.ndim - mask.ndim))], value)


def whole(x: Any) -> Any:
    """The array that a selection was taken from, which has its dtype. Anything else is returned as it is."""
    state = selected(x)
    return x if state is None else state.values
