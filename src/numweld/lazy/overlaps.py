"""Which pending values read the elements that are about to be written in place."""

import math
from functools import partial
from operator import is_
from typing import NamedTuple

from numweld.fusion import moves
from numweld.graph.node import STRUCTURAL, Node
from numweld.lazy import liveness

Extents = tuple[int, ...]


class Target(NamedTuple):
    """Elements of `leaf`, from the address `first` to `last`. Strides are positive, descending and in elements."""

    leaf: Node
    first: int
    last: int
    shape: Extents
    strides: Extents
    itemsize: int

    def readers(self, values: list[Node]) -> list[Node]:
        return liveness.those_reaching(values, partial(is_, self.leaf), self._is_elsewhere)

    def is_read_out_of_turn(self, new: Node) -> bool:
        """Whether an element of `new` needs any of the target's bytes, but for those that it replaces."""
        cone, others = [new], []
        seen = {new}
        for node in cone:
            if node.op.name not in STRUCTURAL:
                fresh = [arg for arg in node.args if arg.__class__ is Node and arg not in seen]
                seen.update(fresh)
                cone += fresh
            elif self._shift_of(node) != 0:
                others.append(node)
        return bool(self.readers(others))

    def _is_elsewhere(self, node: Node) -> bool:
        if (buffer := node.buffer) is not None:
            return not (buffer.address < self.last and self.first < buffer.address + buffer.nbytes)
        shift = self._shift_of(node) if node.op.name == "view" else None
        return shift is not None and _interleave(self.shape, self.strides, shift)

    def _shift_of(self, node: Node) -> int | None:
        """In elements from the target, if `node` reads memory in the very same pattern."""
        is_view = node.op.name == "view"
        buffer = node.args[0].buffer if is_view else node.buffer
        shape, strides, offset = node.op.detail if is_view else moves.region([node.op.size], [1], 0)
        if buffer is None or (shape, strides, node.op.dtype.itemsize) != (self.shape, self.strides, self.itemsize):
            return None
        shift, rest = divmod(buffer.address - self.first, self.itemsize)
        return None if rest else shift + offset


def _interleave(shape: Extents, strides: Extents, shift: int) -> bool:
    """Whether the pattern, once shifted, falls in its own gaps, as one column of a matrix does in another's."""
    reach = 0  # of the axes that are faster than `axis`
    for axis in reversed(range(len(shape))):
        period = math.gcd(*strides[: axis + 1])
        if reach < shift % period < period - reach:
            return True
        reach += (shape[axis] - 1) * strides[axis]
    return False
