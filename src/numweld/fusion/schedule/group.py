"""A fusion group: the nodes of one kernel, found by following its outputs back to memory.

Each node on the way is either computed in this kernel or loaded. The search is optimistic: when it finds that the
loops must change, or that a node cannot be fused after all, it raises, and the caller starts again with that knowledge.
"""

import heapq
import math
from dataclasses import dataclass, field, replace

from numweld import thresholds
from numweld.codegen.backend import Backend
from numweld.fusion import index as ix
from numweld.fusion import moves
from numweld.fusion.index import Index
from numweld.fusion.moves import TINY
from numweld.fusion.schedule.costs import worth_storing
from numweld.fusion.schedule.space import Space
from numweld.graph.expr import Expr

_MOST_WRITTEN_OUT = 256
_MOST_AXES = 10

Access = tuple[Expr, Index]


class Reshape(Exception):
    def __init__(self, space: Space) -> None:
        self.space = space


class Separate(Exception):
    """These nodes need a kernel of their own."""

    def __init__(self, exprs: list[Expr]) -> None:
        self.exprs = exprs


@dataclass
class Decisions:
    """What is settled for the whole graph."""

    stored: set[Expr]
    separate: set[Expr] = field(default_factory=set)
    unplanned: set[Expr] = field(default_factory=set)  # stored, and not yet any kernel's output
    evaluations: dict[Expr, int] = field(default_factory=dict)  # by the kernels planned so far, which run later


def fits_in_rows(expr: Expr, backend: Backend) -> bool:
    """Whether a reduction or scan has enough rows to keep the device busy without cutting them up."""
    _, outer, length, inner = expr.detail
    return backend.parts(outer * inner, length, inner <= TINY) == 1


def is_short(expr: Expr) -> bool:
    return (
        expr.name == "reduce"
        and expr.detail[2] <= thresholds.SHORT_REDUCTION
        and expr.size >= thresholds.WORTH_UNROLLING
    )


class CallGroup:
    """A library call. It fuses with nothing, so it loads all its operands."""

    def __init__(self, call: Expr) -> None:
        self.roots = [call]
        self.outputs = {call: ix.ZERO}
        self.loaded = list(dict.fromkeys(call.sources))
        self.computed: list[Expr] = []
        self.folded: list[Expr] = []


class Group:
    def __init__(self, roots: list[Expr], space: Space, decisions: Decisions, backend: Backend) -> None:
        self.roots = roots
        self.space = space
        self._decisions = decisions
        self._backend = backend
        self.accesses: dict[Expr, dict[Index, None]] = {}
        self.computed: list[Expr] = []  # outputs first
        self.loaded: list[Expr] = []
        self.reads: dict[Access, list[Access | None]] = {}  # for each source; None if it is never the one chosen
        self.conditions: dict[Access, list[moves.Condition]] = {}
        self.addresses: dict[Access, Index] = {}  # where a gather reads or a write lands
        self.outputs: dict[Expr, Index] = {}
        self.folded = [root for root in roots if root.name == "reduce"] if space.having("folded") else []
        self.looped: list[Expr] = []  # reductions and scans that run along the loop
        self.weight = 0
        self._arguments = 0
        self._queue: list[tuple[int, Expr]] = []
        self._current = roots[0]
        self._follow()

    def _follow(self) -> None:
        everywhere = self.space.flat(self.space.having("row", "loop", "folded"))
        for root in self.roots:
            if root in self.folded:
                for source in root.sources:
                    self._need(source, everywhere)
            else:
                self.outputs[root] = everywhere
                self._need(root, everywhere)
        while self._queue:
            expr = self._current = heapq.heappop(self._queue)[1]
            indices = list(self.accesses[expr])
            copies = sum(map(self.space.copies, indices))
            if expr.in_memory or not self._computes(expr, indices):
                self.loaded.append(expr)
                self.weight += copies
                self._arguments += 1
                continue
            self.computed.append(expr)
            self.weight += copies * (2 if expr.name in ("reduce", "scan") else expr.cost)
            self._arguments += len(expr.args) - len(expr.sources)
            for index in indices:
                self.reads[expr, index] = reads = self._reads(expr, index)
                for read in filter(None, reads):
                    self._need(*read)

    def _need(self, expr: Expr, index: Index) -> None:
        if expr not in self.accesses:
            self.accesses[expr] = {}
            heapq.heappush(self._queue, (-expr.rank, expr))
        self.accesses[expr][index] = None

    def _computes(self, expr: Expr, indices: list[Index]) -> bool:
        space, decisions = self.space, self._decisions
        if expr in self.roots:
            if expr.name in ("reduce", "scan") and not self._finds_a_loop(expr, indices):
                raise Separate([expr])
            return True
        stored = expr in decisions.stored
        if expr in decisions.separate or expr.name == "call" or (stored and self._is_needed_earlier(expr)):
            return False
        if not stored and (expr.name in ("view", "wrap") or not expr.sources):
            return True
        if self.weight > thresholds.MOST_WEIGHT or self._arguments + len(self._queue) > thresholds.MOST_ARGUMENTS:
            return False
        self._offer_a_loop(expr, indices)
        elsewhere = 0 if stored else decisions.evaluations.get(expr, 0)
        distinct = {ix.unbounded(index) for index in indices} if len(indices) > 1 else indices
        if worth_storing(expr, sum(map(space.evaluations, distinct)), elsewhere, decisions.stored, self.accesses):
            return False
        covering = next((index for index in indices if space.covers(index, expr.size)), None) if stored else None
        if (stored and covering is None) or (expr.name in ("reduce", "scan") and not self._finds_a_loop(expr, indices)):
            return False
        if covering is not None:
            self.outputs[expr] = covering
        return True

    def _is_needed_earlier(self, expr: Expr) -> bool:
        """Whether a kernel that runs before this one reads `expr`."""
        others = (self._decisions.unplanned | set(self.loaded)) - self.outputs.keys() - set(self.folded)
        return expr not in self._decisions.unplanned or any(other.ancestors >> expr.rank & 1 for other in others)

    def _offer_a_loop(self, expr: Expr, indices: list[Index]) -> None:
        """A row's statistic that is spread back over the row is computed once, if that axis becomes the loop."""
        space = self.space
        if expr.row_length and space.loop is None and not space.sealed:
            absent = space.absent(indices[0])
            if len(absent) == 1 and space.axes[absent[0]].extent == expr.row_length:
                looping = space.looping(absent[0])
                if self._backend.parts(expr.size, expr.row_length, looping.loop_innermost) == 1:
                    raise Reshape(looping)

    def _finds_a_loop(self, expr: Expr, indices: list[Index]) -> bool:
        space, (_, outer, length, inner) = self.space, expr.detail
        own_loop = space.sealed and expr.name == "scan" and expr in self.roots
        may_loop = own_loop or (not space.sealed and fits_in_rows(expr, self._backend))
        if expr.name == "scan":
            before, along, after = ix.unravel(indices[0], (outer, length, inner), self._split)
            k = along.axes.bit_length() - 1
            whole_axis = k >= 0 and along == space.position(k) and space.axes[k].extent == length
            if not (may_loop and whole_axis and len(indices) == 1) or (before.axes | after.axes) & along.axes:
                return False
            if space.loop is None:
                raise Reshape(space.looping(k))
            fits = space.loop == k
        else:
            k = -1 if space.loop is None else space.loop
            fits = may_loop and k >= 0 and space.axes[k].extent == length and not any(i.axes >> k & 1 for i in indices)
            if not fits and is_short(expr) and length * sum(map(space.copies, indices)) <= _MOST_WRITTEN_OUT:
                return True
            if may_loop and space.loop is None:
                raise Reshape(space.with_extra(length, inner <= TINY))
        if fits:
            self.looped.append(expr)
        return fits

    def _split(self, k: int, inner: int) -> None:
        space, expr = self.space, self._current
        if space.axes[k].role in ("loop", "extra"):
            movable = [t for t in self.looped if t.name == "reduce" or t not in self.roots]
            if movable:
                raise Separate(movable)
            if not self.looped and not space.sealed:
                axes = tuple(axis._replace(role="row") for axis in space.axes if axis.role != "extra")
                raise Reshape(replace(space, axes=axes, sealed=True))
        elif len(space.axes) < _MOST_AXES:
            finer = space.split(k, inner)
            crowded = any(finer.axes[half].extent <= TINY and half not in finer.unrolled for half in (k, k + 1))
            if crowded and space.unrolled and expr.name == "update" and expr not in self.roots:
                raise Separate([expr])  # each piece would be computed for every copy that is not unrolled
            raise Reshape(finer)

    def _unroll_fields(self, conditions: list[moves.Condition]) -> None:
        """An update of one field would be computed for every field, unless each has its own copy of the body."""
        space, k = self.space, len(self.space.axes) - 1
        axis, is_large = space.axes[k], space.points >= thresholds.WORTH_SPECIALISING
        could_be = axis.role == "row" and not space.unrolled and TINY < axis.extent <= self._backend.most_fields
        if is_large and could_be and any(place.axes == 1 << k and extent == 1 for place, extent in conditions):
            raise Reshape(space.over_fields(k))

    def _reads(self, expr: Expr, index: Index) -> list[Access | None]:
        sources, detail, split = expr.sources, expr.detail, self._split
        match expr.name:
            case "view":
                return [(sources[0], moves.through_view(index, detail, split))]
            case "wrap":
                return [(sources[0], moves.through_wrap(index, detail, split))]
            case "update":
                conditions, inner = moves.into_region(index, detail, split)
                self.conditions[expr, index] = conditions
                self._unroll_fields(conditions)
                keeps_old = inner is None or (conditions and sources[0].name != "empty")
                return [(sources[0], index) if keeps_old else None, None if inner is None else (sources[1], inner)]
            case "gather" | "write":
                if not (sources[0].in_memory or sources[0] in self._decisions.separate):
                    raise Separate([sources[0]])
                self.addresses[expr, index] = address = moves.through_view(index, detail, split)
                # A gather may read anywhere. Index -1 matches no output's, so its source is never written over.
                return [(sources[0], ix.constant(-1) if expr.name == "gather" else address), (sources[1], index)]
            case "reduce":
                _, outer, length, inner = detail
                before, after = ix.divide(index, inner, split)
                looped = expr in self.looped and self.space.loop is not None
                steps = [self.space.position(self.space.loop or 0)] if looped else map(ix.constant, range(length))
                places = [ix.ravel((before, step, after), (outer, length, inner)) for step in steps]
                return [(source, place) for place in places for source in sources]
        return [(source, index) for source in sources]

    def unrolled_copies(self) -> int:
        return math.prod(self.space.axes[k].extent for k in self.space.unrolled)
