"""`a[key]` and `a[key] = value`: views, single elements, and the choice between masks, gathers and NumPy."""

import math
import operator
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy

from numweld.arrays.core import residency, shortcuts, values
from numweld.arrays.core.array import SCALARS, Array, classes, is_wrapper, stand_in, storage_of, wrap
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import fallback, policy
from numweld.arrays.indexing import advanced, masks
from numweld.arrays.indexing.assignment import assign
from numweld.lazy.lock import lock

_FEW_READS = 4  # elements that may be read before the storage moves to the host


def _get_element(x: Array, key: Any) -> Any:
    if policy.moves_to_host(x, _FEW_READS):
        return residency.host_view(x)[key]
    return values.peek(_view(x, key))[()]


def _put_basic(x: Array, key: Any, value: Any) -> None:
    if config.small and residency.is_on_host(x) and _put_few(x, key, value):
        return None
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


def _put_few(x: Array, key: Any, value: Any) -> bool:
    """Write a small part of an array that is on the host, if the value is there too."""
    kind = value.__class__
    with lock:
        source = value if kind in SCALARS else residency.at_rest(value) if kind is classes.ndarray else None
        host = residency.host_view(x)
        if source is None or not host.flags.writeable or host[key].size >= config.small:
            return False
        host[key] = source
    return True


def iterate(x: Array) -> Iterator[Any]:
    if is_wrapper(x) and x.ndim == 1:
        return iter(stand_in(x))
    if not x.ndim:
        raise TypeError("iteration over a 0-d array")
    return (get(x, place) for place in range(len(x)))


def _view(x: Array, key: Any) -> Array:
    """`x[key]` as an array, even where it is one element."""
    key = key if key.__class__ is tuple else (key,)
    return get(x, key if ... in key else (*key, ...))


def _mask_of(x: Array, key: tuple[Any, ...]) -> Array | None:
    """The key's mask, if it is just one over the leading axes."""
    if not key or not (isinstance(key[0], Array) or key[0].__class__ is numpy.ndarray):
        return None
    mask = as_array(key[0])
    if mask.dtype != bool or not mask.ndim or mask.shape != x.shape[: mask.ndim] or mask.ndim + len(key) > x.ndim + 1:
        return None
    return mask if all(isinstance(item, slice) and item == slice(None) for item in key[1:]) else None


def _is_small(x: Array, key: tuple[Any, ...]) -> bool:
    """A quick test for the commonest calls that NumPy should have."""
    if not is_wrapper(x) or x.size >= config.small:
        return False
    reach = x.size // max(1, min(x.shape, default=1))
    for item in key:
        if isinstance(item, Array):
            if not is_wrapper(item):
                return False
            reach *= 1 if item.dtype == bool else item.size
    return reach < config.small


def _take_few(x: Array, key: Array) -> Any:
    """NumPy's `x[key]`, if both are on the host and it is a small array; else None."""
    index = residency.at_rest(key)
    if index is None or not index.ndim or not residency.is_on_host(x):
        return None
    host, storage = residency.host_view(x), storage_of(x)
    most = host.size if index.dtype == bool else index.size * math.prod(host.shape[1:])
    return host[index] if (most < config.small if storage is None else policy.is_small(most, storage.device)) else None


def _get_advanced(x: Array, key: Any) -> Any:
    items, reason = key if isinstance(key, tuple) else (key,), "it is too small to gain from a kernel"
    if key.__class__ is classes.ndarray and config.small and (few := _take_few(x, key)) is not None:
        return wrap(few)
    if not _is_small(x, items):
        try:
            mask = _mask_of(x, items)
            return advanced.gather(x, items) if mask is None else masks.select(x, mask)
        except Declined as refusal:
            reason = refusal.reason
    # Other objects, such as integers of other libraries, may give a view.
    copies = any(isinstance(item, (Array, numpy.ndarray, list)) for item in items)
    return fallback.call(operator.getitem, (x, key), {}, reason, pure=copies)


def _put_advanced(x: Array, key: Any, value: Any) -> None:
    items, reason = key if isinstance(key, tuple) else (key,), "it is too small to gain from a kernel"
    if not _is_small(x, items):
        with suppress(Declined):
            if (mask := _mask_of(x, items)) is not None:
                return masks.assign_selected(x, mask, value)
        try:
            return advanced.scatter(x, items, value)
        except Declined as refusal:
            reason = refusal.reason
    elif key.__class__ is classes.ndarray and value.__class__ in SCALARS:
        stand_in(x)[stand_in(key)] = value
        return None
    fallback.call(_set_item, (key, value), {"out": x}, reason, pure=True)


def _set_item(key: Any, value: Any, out: Any) -> None:
    out[key] = value


get = shortcuts.getitem(_get_element, _get_advanced)
put = shortcuts.setitem(_put_basic, _put_advanced)
