"""Facts about an array's present values. They are kept with its node, so any write drops them."""

from typing import Any

import numpy

from numweld.arrays.core import residency
from numweld.arrays.core.array import Array
from numweld.graph.node import STRUCTURAL, Node
from numweld.lazy import liveness
from numweld.lazy.lock import lock

_MOST_NOTES = 16
_DEEPEST = 5  # operations between a mask and the arrays that it is computed from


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
    """Arrays with equal versions have equal values; None if that cannot be known.

    Two pending results of one expression have equal versions, as the two masks of `a[a > 0] = f(a[a > 0])` do.
    """
    if residency.is_shared(x):
        return None
    with lock:
        node, notes = x._storage.value(), notes_of(x)
        if notes is not None and "version" not in notes:
            notes["version"] = _expression(node, _DEEPEST)
        return None if notes is None else (notes["version"], view_key(x))


def _expression(node: Node, depth: int) -> object:
    """How a pending value is computed from arrays and scalars, or else an object that stands for its values."""
    is_followed = depth == _DEEPEST or (depth > 0 and not liveness.is_held(node))
    if is_followed and node.buffer is None and (node.op.name == "view" or node.op.name not in STRUCTURAL):
        operands = [_expression(x, depth - 1) if isinstance(x, Node) else _bits(x) for x in node.args]
        return node.op, *operands
    node.notes = {} if node.notes is None else node.notes
    return node.notes.setdefault("identity", object())


def _bits(scalar: Any) -> tuple[type, bytes]:
    """Unlike `==`, this tells 0.0 from -0.0."""
    return type(scalar), numpy.asarray(scalar).tobytes()
