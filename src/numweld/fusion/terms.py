"""The planner's copy of a pending graph: its structure alone, with no buffers and no scalar values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from numweld.graph import formulas
from numweld.graph.node import STRUCTURAL, Op
from numweld.runtime.device import DType

SCALAR = -1  # stands in a key for an operand that is a kernel argument


@dataclass(eq=False, slots=True)
class Term:
    """One node. An argument that is an int is the number of a scalar. `slot` is where a running plan finds it."""

    name: str
    dtype: DType
    size: int
    detail: Any
    slot: int
    args: list["Term | int"] = field(default_factory=list)
    sources: list["Term"] = field(default_factory=list)
    readers: set["Term"] = field(default_factory=set)
    rank: int = -1  # its place in an order that puts sources first
    ancestors: int = 0  # a bit for the rank of each term that it is computed from
    row_length: int = 0  # the length of a reduction that it is an elementwise function of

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


def cost(name: str, detail: Any, dtype: DType) -> int:
    """Instructions for one element, sources apart."""
    if name not in STRUCTURAL:
        return formulas.cost(name, detail, dtype)
    return {"update": 2, "wrap": 1, "gather": 20, "reduce": 100, "scan": 100}.get(name, 0)


def from_key(structure: Sequence[Op | int]) -> list[Term]:
    """The terms, by slot, of a graph listed as each operation followed by its arguments' slots."""
    ops = [item for item in structure if isinstance(item, Op)]
    terms = [Term(op.name, op.dtype, op.size, op.detail, slot) for slot, op in enumerate(ops)]
    slot, scalars = -1, 0
    for item in structure:
        if isinstance(item, Op):
            slot += 1
        elif item == SCALAR:
            terms[slot].args.append(scalars)
            scalars += 1
        else:
            terms[slot].args.append(terms[item])
    return terms


def link(roots: Iterable[Term]) -> None:
    """Fill in what the planner needs to know of `roots` and all that they are computed from."""
    stack, count = list(roots)[::-1], 0
    while stack:
        term = stack[-1]
        term.sources = [arg for arg in term.args if isinstance(arg, Term)]
        waiting = [source for source in term.sources if source.rank < 0]
        if waiting:
            stack += waiting[::-1]
            continue
        stack.pop()
        if term.rank < 0:
            term.rank, count = count, count + 1
            for source in term.sources:
                source.readers.add(term)
                term.ancestors |= source.ancestors | 1 << source.rank
            if term.name == "reduce":
                term.row_length = term.detail[2]
            elif term.elementwise:
                term.row_length = max((source.row_length for source in term.sources), default=0)
