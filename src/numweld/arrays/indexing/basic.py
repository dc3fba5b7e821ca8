"""`a[key]` and `a[key] = value`: views, single elements, and the choice between masks, gathers and NumPy."""

import dis
import operator
import sys
from contextlib import suppress
from types import EllipsisType, NoneType
from typing import Any

import numpy

from numweld.arrays.core import residency, values
from numweld.arrays.core.array import (
    INTEGERS,
    SCALARS,
    Array,
    is_structured,
    is_wrapper,
    locate_view,
    stand_in,
    storage_of,
)
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import fallback, policy
from numweld.arrays.indexing import advanced, fields, masks
from numweld.arrays.indexing.assignment import assign

_BASIC = INTEGERS | {slice, NoneType, EllipsisType}
_NO_KERNEL = "kernels do not handle this dtype"
_FEW_READS = 4  # elements that may be read before the storage moves to the host


def _get(x: Any, key: Any) -> Any:
    """The cases that `native/indexing.c` passes on."""
    if not isinstance(x, Array):
        return fallback.call(operator.getitem, (x, key), {}, _NO_KERNEL)
    if is_structured(x):
        return fields.get(x, key)
    if not _is_basic(key):
        return _get_advanced(x, key)
    if is_wrapper(x):  # a selection, which is compacted by now
        return x[key]
    whole = stand_in(x)
    found = whole[key]
    if found.__class__ is numpy.ndarray:
        return residency.view(x, *locate_view(whole, found))
    if policy.moves_to_host(x, _FEW_READS):
        return residency.host_view(x)[key]
    return values.peek(_view(x, key))[()]


def _put(x: Any, key: Any, value: Any) -> None:
    if not isinstance(x, Array):  # NumPy reads a handle's values, or keeps it whole in an array of objects
        return operator.setitem(x, key, value)
    if key.__class__ in INTEGERS and x.ndim > 1 and isinstance(value, Array) and not is_wrapper(x):
        _refuse_a_blind_swap(x, value)
    if is_structured(x):
        return fields.put(x, key, value)
    return _put_basic(x, key, value) if _is_basic(key) else _put_advanced(x, key, value)


def _is_basic(key: Any) -> bool:
    return _BASIC.issuperset(map(type, key)) if key.__class__ is tuple else key.__class__ in _BASIC


def _refuse_a_blind_swap(x: Array, row: Array) -> None:
    """Compiled code that takes a handle for a list would swap rows as items, and lose one, since they are views."""
    frame = sys._getframe(1).f_back
    if frame is None or storage_of(row) is not storage_of(x) or {"setitem", "__setitem__"} & {*frame.f_code.co_names}:
        return
    if frame.f_code.co_code[frame.f_lasti] != config.store_subscr:
        raise TypeError(
            "Compiled code is moving the rows of a large numweld array as if it were a list, which would repeat some. "
            "Give it numpy.asarray(x), or start the program with `numweld run`."
        )


def _put_basic(x: Array, key: Any, value: Any) -> None:
    target = _view(x, key)
    try:
        if not target.ndim and value.__class__ not in SCALARS and not (isinstance(value, Array) and not value.ndim):
            raise Declined("one element is set from something that is not a number")
        if target.size == 1 and x.size > 1 and policy.moves_to_host(x, 0):
            raise Declined("single elements are written, so the array has moved to the host")
        return assign(target, value)
    except Declined as refusal:
        reason = refusal.reason
    is_near = residency.is_on_host(x) or residency.home_of(x).is_host or not target.size
    if not (is_near and residency.can_lend(x)):
        return fallback.call(operator.setitem, (x, key, value), {}, reason)
    source = values.peek(value) if isinstance(value, Array) else value
    # Lending keeps it on the host even if converting the value runs more of our code, as a list of arrays does.
    host, key = (residency.lend(x), key) if target.size else (residency.lend(target), ...)
    host[key] = source


def _view(x: Array, key: Any) -> Array:
    """`x[key]` as an array, even where it is one element."""
    key = key if key.__class__ is tuple else (key,)
    return x[key if ... in key else (*key, ...)]


def _mask_of(x: Array, key: tuple[Any, ...]) -> Array | None:
    """The key's mask, if it is just one over the leading axes."""
    if not key or not (isinstance(key[0], Array) or key[0].__class__ is numpy.ndarray):
        return None
    mask = as_array(key[0])
    if mask.dtype != bool or not mask.ndim or mask.shape != x.shape[: mask.ndim] or mask.ndim + len(key) > x.ndim + 1:
        return None
    return mask if all(isinstance(item, slice) and item == slice(None) for item in key[1:]) else None


def _get_advanced(x: Array, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    try:
        mask = _mask_of(x, items)
        return advanced.gather(x, items) if mask is None else masks.select(x, mask)
    except Declined as refusal:
        reason = refusal.reason
    # Other objects, such as integers of other libraries, may give a view.
    copies = any(isinstance(item, (Array, numpy.ndarray, list)) for item in items)
    return fallback.call(operator.getitem, (x, key), {}, reason, pure=copies)


def _put_advanced(x: Array, key: Any, value: Any) -> None:
    items = key if isinstance(key, tuple) else (key,)
    with suppress(Declined):
        if (mask := _mask_of(x, items)) is not None:
            return masks.assign_selected(x, mask, value)
    try:
        return advanced.scatter(x, items, value)
    except Declined as refusal:
        reason = refusal.reason
    fallback.call(_set_item, (key, value), {"out": x}, reason, pure=True)


def _set_item(key: Any, value: Any, out: Any) -> None:
    out[key] = value


config.get_item, config.set_item, config.store_subscr = _get, _put, dis.opmap["STORE_SUBSCR"]
