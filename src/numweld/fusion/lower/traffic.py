"""The bytes that a kernel reads and writes, for the profile. An element that it reads twice counts once."""

import math
from collections import Counter
from collections.abc import Iterable

from numweld.fusion.index import Atom, Index
from numweld.fusion.schedule.group import Group
from numweld.graph.expr import Expr
from numweld.graph.plan import Traffic


def traffic_of(group: Group, written: set[Expr]) -> Traffic:
    reads, writes = Counter[Expr](), Counter[Expr]()
    for expr, index in group.addresses:
        (reads if expr.name == "gather" else writes)[expr.sources[0]] += _points(index, group)
    # A gather and a write list their array as a source too, but only to be ordered after it.
    used = {x for (expr, _), own in group.reads.items() for x in own[expr.name in ("gather", "write") :]}
    addressed = {group.reads[access][0] for access in group.addresses if access[0].name in ("gather", "write")} - used
    for expr in group.loaded:
        reads[expr] += _union([index for index in group.accesses[expr] if (expr, index) not in addressed], group)
    return Traffic(
        tuple((expr.slot, min(count, expr.size) * expr.dtype.itemsize) for expr, count in reads.items() if count),
        sum(min(writes[expr] or expr.size, expr.size) * expr.dtype.itemsize for expr in written),
    )


def _points(index: Index, group: Group) -> int:
    return math.prod(axis.extent for k, axis in enumerate(group.space.axes) if index.axes >> k & 1)


def _union(indices: Iterable[Index], group: Group) -> int:
    """Indices that differ only in their offset, as a stencil's do, overlap."""
    total, last = 0.0, dict[tuple[tuple[Atom, int], ...], int]()
    for index in sorted(indices, key=lambda index: index.offset):
        values = math.prod(atom.high - atom.low + 1 for atom, _ in index.terms)
        count = min(_points(index, group), values, index.high - index.low + 1)
        total += count * (1 - _overlap(index, index.offset - last[index.terms]) if index.terms in last else 1)
        last[index.terms] = index.offset
    return round(total)


def _overlap(index: Index, shift: int) -> float:
    """The share of its elements that it still has when it is moved by `shift`."""
    share = 1.0
    for atom, factor in sorted(index.terms, key=lambda term: -abs(term[1])):
        steps = round(shift / factor)
        shift -= steps * factor
        share *= max(0.0, 1 - abs(steps) / (atom.high - atom.low + 1))
    return 0.0 if shift else share
