"""Indexing a structured handle: a field is a view that kernels can use, and NumPy has every other key."""

import operator
from typing import Any

from numweld.arrays.core import residency
from numweld.arrays.core.array import Array, become, is_wrapper, locate_view, stand_in, storage_of, wrap
from numweld.arrays.dispatch import fallback

_MOST_ACCESSES = 64  # in a row on the host; a loop over records is much quicker on a host array
_REASON = "kernels handle the fields of a structured array, and not its records"


def get(x: Array, key: Any) -> Any:
    _count_access(x)
    if is_wrapper(x):
        return x[key]
    if _names_fields(key):
        whole = stand_in(x)
        return residency.view(x, *locate_view(whole, whole[key]))
    return fallback.call(operator.getitem, (x, key), {}, _REASON)  # one record is a view too, so it is lent


def put(x: Array, key: Any, value: Any) -> None:
    if isinstance(key, str) and isinstance(field := get(x, key), Array):
        field[...] = value
    else:
        _count_access(x)
        fallback.call(operator.setitem, (x, key, value), {}, _REASON)


def _names_fields(key: Any) -> bool:
    return isinstance(key, str) or (key.__class__ is list and bool(key) and all(isinstance(x, str) for x in key))


def _count_access(x: Array) -> None:
    """Large work on a field starts the count again, since it takes the storage back from the host."""
    storage = storage_of(x)
    if storage is not None and storage.host is not None:
        storage.small_operations += 1
        if storage.small_operations > _MOST_ACCESSES:
            become(x, wrap(residency.lend(x)))
