"""The planner's copy of a pending graph: its structure alone, with no buffers and no scalar values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numweld.graph.costs import cost
from numweld.graph.listing import SCALAR
from numweld.graph.node import STRUCTURAL, Op
from numweld.runtime.device import DType


@dataclass(eq=False, slots=True)
class Expr:
    """One node. An argument that is an int is the number of a scalar. `slot` is where a running plan finds it."""

    name: str
    dtype: DType
    size: int
    detail: Any
    slot: int
    args: list["Expr | int"] = field(default_factory=list)
    sources: list["Expr"] = field(default_factory=list)
    readers: set["Expr"] = field(default_factory=set)
    rank: int = -1  # its place in an order that puts sources first
    ancestors: int = 0  # a bit for the rank of each node that it is computed from
    row_length: int = 0  # the length of a reduction that it is an elementwise function of

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def in_memory(self) -> bool:
        return self.name in ("leaf", "window")

    @property
    def elementwise(self) -> bool:
        return self.name not in STRUCTURAL

    @property
    def aligned(self) -> bool:
        """Whether its buffer starts at a multiple of 16 bytes, as every new one does."""
        return self.detail if self.in_memory else True

    @property
    def cost(self) -> int:
        return cost(self.name, self.detail, self.dtype)


def from_structure(structure: Sequence[Op | int]) -> list[Expr]:
    """The nodes, by slot, of a graph listed as each operation followed by its arguments' slots."""
    ops = [item for item in structure if isinstance(item, Op)]
    exprs = [Expr(op.name, op.dtype, op.size, op.detail, slot) for slot, op in enumerate(ops)]
    slot, scalars = -1, 0
    for item in structure:
        if isinstance(item, Op):
            slot += 1
        elif item == SCALAR:
            exprs[slot].args.append(scalars)
            scalars += 1
        else:
            exprs[slot].args.append(exprs[item])
    return exprs


def link(roots: Iterable[Expr]) -> list[Expr]:
    """Fill in what the planner needs to know of `roots` and all that they are computed from, and list those."""
    stack, linked = list(roots)[::-1], list[Expr]()
    while stack:
        expr = stack[-1]
        expr.sources = [arg for arg in expr.args if isinstance(arg, Expr)]
        waiting = [source for source in expr.sources if source.rank < 0]
        if waiting:
            stack += waiting[::-1]
            continue
        stack.pop()
        if expr.rank < 0:
            expr.rank = len(linked)
            linked.append(expr)
            for source in expr.sources:
                source.readers.add(expr)
                expr.ancestors |= source.ancestors | 1 << source.rank
            if expr.name == "reduce":
                expr.row_length = expr.detail[2]
            elif expr.elementwise:
                expr.row_length = max((source.row_length for source in expr.sources), default=0)
    return linked
