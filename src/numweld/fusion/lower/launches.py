"""Lowers a group of nodes to one launch, or to several where a long reduction or scan is split into pieces."""

import math
from collections.abc import Iterator

from numweld.codegen.backend import Backend
from numweld.fusion import index as ix
from numweld.fusion.index import Index
from numweld.fusion.lower.emit import INT64, Emitter
from numweld.fusion.lower.placement import Placement
from numweld.fusion.schedule.group import Group
from numweld.fusion.schedule.partition import partition
from numweld.graph import formulas
from numweld.graph.expr import Expr
from numweld.graph.plan import Launch
from numweld.runtime.device import DType


class Lowering:
    """`scratch` lists the buffers that pass from one launch to the next; they take their slots from `slots`."""

    def __init__(self, group: Group, backend: Backend, slots: Iterator[int]) -> None:
        self._backend = backend
        self._slots = slots
        self.launches: list[Launch] = []
        self.scratch: list[Expr] = []
        self.placement = Placement(group, backend)
        self._lower(group, self.placement)

    def _lower(self, group: Group, placement: Placement) -> None:
        carry = self._scan_pieces(group, placement) if placement.parts > 1 and not group.folded else None
        emitter = Emitter(group, placement, self._backend, carry)
        emitter.write_outputs()
        unfinished = [self._fold_pieces(expr, group, placement, emitter) for expr in group.folded]
        self.launches.append(emitter.launch())
        self._finish([expr for expr in unfinished if expr is not None])

    def _finish(self, exprs: list[Expr]) -> None:
        for group in partition(exprs, self._backend) if exprs else ():
            assert isinstance(group, Group)
            self._lower(group, Placement(group, self._backend))

    def _new_scratch(self, dtype: DType, size: int) -> Expr:
        self.scratch.append(Expr("leaf", dtype, size, True, next(self._slots)))
        return self.scratch[-1]

    def _fold_pieces(self, expr: Expr, group: Group, placement: Placement, emitter: Emitter) -> Expr | None:
        """Write each piece's total, and return the reduction that is left to do; or write the result itself."""
        space, (name, outer, _, inner) = group.space, expr.detail
        along = space.having("folded", "loop")
        combined = sum(1 << k for k in along if k == space.loop or k in space.unrolled)
        index, pieces = _index_of_piece(group, placement, combined)
        fold = emitter.fold_of(expr)
        whole = pieces == 1 and expr.name == "reduce"
        dtypes = [fold.dtype, INT64][: 1 + fold.positional]
        targets = [expr] if whole else [self._new_scratch(dtype, outer * pieces * inner) for dtype in dtypes]
        everywhere = space.flat(range(len(space.axes)))
        for choice in placement.choices(index.axes):
            state = emitter.total(expr, fold, everywhere, space.flat(along), choice, combined)
            done, width = fold.finish(state), formulas.width(fold.dtype)
            elements = [fold.result(state, expr.dtype)] if whole else [done[:width], done[width:]]
            for target, element in zip(targets, elements, strict=False):
                emitter.write(target, index, choice, element)
        return (
            None
            if whole
            else Expr(expr.name, expr.dtype, expr.size, (name, outer, pieces, inner), expr.slot, [*targets])
        )

    def _scan_pieces(self, group: Group, placement: Placement) -> tuple[Expr, Index]:
        """Total each piece and scan the totals, so that each piece knows what came before it."""
        emitter = Emitter(group, placement, self._backend)
        scan = self._fold_pieces(group.roots[0], group, placement, emitter)
        assert scan is not None
        self.launches.append(emitter.launch())
        running = self._new_scratch(self.scratch[-1].dtype, self.scratch[-1].size)
        scan.dtype, scan.size, scan.slot = running.dtype, running.size, running.slot
        self._finish([scan])
        return running, _index_of_piece(group, placement, 1 << (group.space.loop or 0))[0]


def _index_of_piece(group: Group, placement: Placement, combined: int) -> tuple[Index, int]:
    """The index of a partial result in an (outer, pieces, inner) array, and the number of pieces."""
    space = group.space
    places, extents = [], []
    for k, axis in enumerate(space.axes):
        if k == space.loop:
            places.append(ix.axis(placement.part, placement.parts))
            extents.append(placement.parts)
        elif not combined >> k & 1:
            places.append(space.position(k))
            extents.append(axis.extent)
    return ix.ravel(places, extents), math.prod(extents) // math.prod(space.axes[k].extent for k in space.having("row"))
