"""List a graph of nodes as flat data, which is the key of its plan."""

import sys
from itertools import compress
from operator import gt
from typing import Any

from numweld._native import list_nodes
from numweld.graph.node import Node, Op

SCALAR = -1  # stands in a structure for an operand that is a kernel argument

# Each node's operation, followed by its arguments' slots.
Structure = tuple[Op | int, ...]


class Listing:
    """A graph's nodes, each in a numbered slot."""

    __slots__ = ("nodes", "roots", "scalars", "slots", "structure", "uses", "work")

    def __init__(self, roots: list[Node]) -> None:
        self.nodes = list(dict.fromkeys(roots))
        self.roots = len(self.nodes)  # they take the first slots
        self.slots = {root: slot for slot, root in enumerate(self.nodes)}
        self.structure: list[Op | int] = []
        self.scalars: list[Any] = []
        self.uses = [_OWN_REFERENCES] * self.roots  # the references to each node that the listing itself accounts for
        # What its nodes count for on the tape.
        self.work = list_nodes(self.nodes, self.slots, self.structure, self.scalars, self.uses, _OWN_REFERENCES)

    def escaping(self) -> list[int]:
        """The slots of the nodes that something outside this graph refers to: an array, other work, or a frame.

        The interpreter counts references as the program goes, so this is a comparison and not a search.
        """
        return list(compress(range(len(self.nodes)), map(gt, map(sys.getrefcount, self.nodes), self.uses)))

    def outside_references(self, slot: int) -> int:
        return sys.getrefcount(self.nodes[slot]) - self.uses[slot]


# `nodes` and `slots` each hold one, and `sys.getrefcount` counts its own argument.
_OWN_REFERENCES = 1 + next(map(sys.getrefcount, [object()]))
