"""Facts about an array's present values. They are kept with its node, so any write drops them."""

from typing import Any

from numweld.arrays.core import residency
from numweld.arrays.core.array import Array
from numweld.lazy.lock import lock

_MOST_NOTES = 16


def notes_of(x: Array) -> dict[Any, Any] | None:
    """A place for such facts; None if its values could change unseen, or it has no node."""
    if x._host is not None or (node := x._storage.node) is None or x._storage.is_shared():
        return None
    if node.notes is None or len(node.notes) > _MOST_NOTES:
        node.notes = {}
    return node.notes


def view_key(x: Array) -> tuple[Any, ...]:
    """Tells `x` from the other views of its storage, which share its notes."""
    return x._layout.dtype, x._layout.shape, x._layout.strides, x._offset


def note_bounds(x: Array, least: int, most: int) -> None:
    """Remember that every element of the storage of `x` lies between these."""
    if (notes := notes_of(x)) is not None:
        notes["bounds", x.dtype] = least, most


def version_of(x: Array) -> object | None:
    """An object that stays the same for as long as the values of `x` do; None if that cannot be known."""
    if residency.is_shared(x):
        return None
    with lock:
        x._storage.value()
        notes = notes_of(x)
        return None if notes is None else notes.setdefault(("version", view_key(x)), object())
