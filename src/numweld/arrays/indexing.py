"""`a[key]` and `a[key] = value`: views, single elements, and the way to masks and gathers."""

import math
import operator
from collections.abc import Iterator
from types import EllipsisType, NoneType
from typing import Any

import numpy

from numweld.arrays import gathers, handoff, selections, sharing, values
from numweld.arrays.array import Array, Declined, blank, ndarray, thin
from numweld.arrays.assignment import assign
from numweld.arrays.elementwise import SCALARS
from numweld.arrays.forms import form
from numweld.arrays.mode import mode, small_on
from numweld.runtime.host_memory import address_of

_REAL = numpy.ndarray
_BASIC = frozenset([int, slice, NoneType, EllipsisType, *(kind for kind in SCALARS if issubclass(kind, numpy.integer))])
_FEW_READS = 4  # elements that may be read before the storage moves to the host


def get(x: Array, key: Any) -> Any:
    kind = key.__class__
    if kind not in _BASIC and not (kind is tuple and _BASIC.issuperset(map(type, key))):
        return _get_advanced(x, key)
    host = x._host
    if host is not None:
        found = host[key]
        if found.__class__ is not _REAL:
            return found
        view = blank(ndarray)
        view._host = found
        view._form = None
        view._base = x if x._base is None else x._base
        return view
    host = x._mirror()
    if host is not None and (found := host[key]).__class__ is not _REAL:
        return found
    own = x._form
    found = own.ghost()[key]
    if found.__class__ is _REAL:
        return sharing.view(
            x, form(found.shape, found.strides, own.dtype, own.writeable), address_of(found) - own.address
        )
    if _moves_to_host(x, _FEW_READS):
        return sharing.mirror(x)[key]
    return values.peek(_view(x, key))[()]


def put(x: Array, key: Any, value: Any) -> None:
    kind = key.__class__
    if kind not in _BASIC and not (kind is tuple and _BASIC.issuperset(map(type, key))):
        return _put_advanced(x, key, value)
    host = x._host
    if host is None:
        host = x._mirror()
    if host is not None and (kind is int or host.size < mode.small or (kind is tuple and slice not in map(type, key))):
        if value.__class__ in SCALARS:
            host[key] = value
            return None
        if value.__class__ is ndarray and value._host is not None:
            host[key] = value._host
            return None
    if mode.small and sharing.is_on_host(x) and _put_few(x, key, value):
        return None
    target = _view(x, key)
    try:
        if not target.ndim and value.__class__ not in SCALARS and not (isinstance(value, Array) and not value.ndim):
            raise Declined
        if target.size == 1 and x._host is None and x.size > 1 and _moves_to_host(x, 0):
            raise Declined
        return assign(target, value)
    except Declined:
        pass
    if sharing.can_lend(x) and (
        x._host is not None or x._storage.device.is_host or sharing.is_on_host(x) or not target.size
    ):
        source = values.peek(value) if isinstance(value, Array) else value
        if target.size:
            sharing.mirror(x)[key] = source
        else:
            sharing.mirror(target)[...] = source
    else:
        handoff.call(operator.setitem, (x, key, value), {})


def _put_few(x: Array, key: Any, value: Any) -> bool:
    """Write a small part of an array that is on the host, if the value is there too."""
    kind = value.__class__
    source = value if kind in SCALARS else sharing.at_rest(value) if kind is ndarray else None
    host = sharing.mirror(x)
    if source is None or not host.flags.writeable or host[key].size >= mode.small:
        return False
    host[key] = source
    return True


def iterate(x: Array) -> Iterator[Any]:
    if x._host is not None and x._host.ndim == 1:
        return iter(x._host)
    if not x.ndim:
        raise TypeError("iteration over a 0-d array")
    return (get(x, place) for place in range(len(x)))


def _view(x: Array, key: Any) -> Array:
    """`x[key]` as an array, even where it is one element."""
    key = key if key.__class__ is tuple else (key,)
    return get(x, key if ... in key else (*key, ...))


def _moves_to_host(x: Array, after: int) -> bool:
    """Count one access to a single element. Enough of them take the storage to the host."""
    storage = x._storage
    if mode.thorough:
        return False
    if storage.host is None and not (storage.is_due_on_host() and storage.small_operations > after):
        return False
    storage.to_host()
    return True


def _mask_of(x: Array, key: tuple[Any, ...]) -> Array | None:
    """The key's mask, if it is just one over the leading axes."""
    if not key or not (isinstance(key[0], Array) or key[0].__class__ is _REAL):
        return None
    mask = values.as_array(key[0])
    if mask.dtype != bool or not mask.ndim or mask.shape != x.shape[: mask.ndim] or mask.ndim + len(key) > x.ndim + 1:
        return None
    return mask if all(isinstance(item, slice) and item == slice(None) for item in key[1:]) else None


def _is_small(x: Array, key: tuple[Any, ...]) -> bool:
    """A quick test for the commonest calls that NumPy should have."""
    if x._host is None or x._host.size >= mode.small:
        return False
    reach = x._host.size // max(1, min(x._host.shape, default=1))
    for item in key:
        if isinstance(item, Array):
            if item._host is None:
                return False
            reach *= 1 if item._host.dtype == bool else item._host.size
    return reach < mode.small


def _take_few(x: Array, key: Array) -> Any:
    """NumPy's `x[key]`, if both are on the host and it is a small array; else None."""
    index = sharing.at_rest(key)
    if index is None or not index.ndim or not sharing.is_on_host(x):
        return None
    host = sharing.mirror(x)
    limit = mode.small if x._host is not None else small_on(x._storage.device)
    most = host.size if index.dtype == bool else index.size * math.prod(host.shape[1:])
    return host[index] if most < limit else None


def _get_advanced(x: Array, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if key.__class__ is ndarray and mode.small and (few := _take_few(x, key)) is not None:
        return thin(few)
    if not _is_small(x, items):
        try:
            mask = _mask_of(x, items)
            return gathers.gather(x, items) if mask is None else selections.select(x, mask)
        except Declined:
            pass
    # Other objects, such as integers of other libraries, may give a view.
    copies = any(isinstance(item, (Array, _REAL, list)) for item in items)
    return handoff.call(operator.getitem, (x, key), {}, pure=copies)


def _put_advanced(x: Array, key: Any, value: Any) -> None:
    items = key if isinstance(key, tuple) else (key,)
    if not _is_small(x, items):
        try:
            if (mask := _mask_of(x, items)) is not None:
                return selections.assign_selected(x, mask, value)
        except Declined:
            pass
        try:
            return gathers.scatter(x, items, value)
        except Declined:
            pass
    elif key.__class__ is ndarray and value.__class__ in SCALARS:
        x._host[key._host] = value
        return None
    handoff.call(_set_item, (key, value), {"out": x}, pure=True)


def _set_item(key: Any, value: Any, out: Any) -> None:
    out[key] = value
