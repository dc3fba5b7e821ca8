"""Record one operation from its recipe. `native/record.c` does it, and calls back for all but the plain cases."""

from collections.abc import Callable, Sequence
from typing import Any

from numweld import _native
from numweld.arrays.core import layouts
from numweld.arrays.core.array import Array
from numweld.arrays.core.config import config
from numweld.arrays.core.layouts import Access, Layout
from numweld.arrays.core.reading import read
from numweld.graph.node import Node, Op, op
from numweld.lazy import writes
from numweld.runtime.sites import Site

record = _native.record
Then = Callable[[Node], Node]


@_native.share_slots
class Recipe:
    """An operation on operands of known layouts. Each has an Access, or a function that converts a scalar.

    `then` builds the nodes that follow it, if the result needs more. `size` is what the policy takes for its size.
    """

    __slots__ = ("accesses", "layout", "lead", "op", "size", "then")

    def __init__(
        self, op: Op, layout: Layout, accesses: Sequence[Any], then: Then | None = None, size: int = 0
    ) -> None:
        self.op = op
        self.layout = layout  # of the result
        self.accesses = tuple(accesses)
        self.lead = next((place for place, access in enumerate(accesses) if access.__class__ is Access), None)
        self.then = then
        self.size = size or op.size


def store(target: Array, node: Node, site: Site) -> None:
    """Write a node, made in the target's own loop order, into a target that is at home."""
    layout = target._layout
    access = layout.access or layout.own_access()
    if node.op.dtype is not layout.dtype:
        node = Node(op("copy", layout.dtype, layout.size, (layout.dtype,)), (node,))
    start = target._offset + access.shift * layout.itemsize
    if update := writes.write(target._storage, access.shape, access.strides, start, node, site):
        layouts.remember(access.updates, (target._offset, update.op.run), update)
    else:  # the slice may be moving, and the places that it has left are then no boundaries
        access.updates.clear()


config.read, config.store = read, store
