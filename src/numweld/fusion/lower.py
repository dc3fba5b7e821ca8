"""One traced kernel to its launches: one, or several where a long reduction or scan is cut into pieces."""

import math
from collections.abc import Iterator

from numweld.codegen.backend import Backend
from numweld.fusion import index as ix
from numweld.fusion.describe import Launch
from numweld.fusion.emit import INT64, Emission
from numweld.fusion.index import Index
from numweld.fusion.partition import partition
from numweld.fusion.placement import Placement
from numweld.fusion.terms import Term
from numweld.fusion.trace import Trace
from numweld.graph import formulas
from numweld.runtime.device import DType


class Lowering:
    """`scratch` lists the buffers that pass from one launch to the next; they take their slots from `slots`."""

    def __init__(self, trace: Trace, backend: Backend, slots: Iterator[int]) -> None:
        self._backend = backend
        self._slots = slots
        self.launches: list[Launch] = []
        self.scratch: list[Term] = []
        self.placement = Placement(trace, backend)
        self._lower(trace, self.placement)

    def _lower(self, trace: Trace, placement: Placement) -> None:
        carry = self._scan_pieces(trace, placement) if placement.parts > 1 and not trace.folded else None
        emission = Emission(trace, placement, self._backend, carry)
        emission.write_outputs()
        unfinished = [self._fold_pieces(term, trace, placement, emission) for term in trace.folded]
        self.launches.append(emission.launch())
        self._finish([term for term in unfinished if term is not None])

    def _finish(self, terms: list[Term]) -> None:
        for trace in partition(terms, self._backend) if terms else ():
            self._lower(trace, Placement(trace, self._backend))

    def _new_scratch(self, dtype: DType, size: int) -> Term:
        self.scratch.append(Term("leaf", dtype, size, True, next(self._slots)))
        return self.scratch[-1]

    def _fold_pieces(self, term: Term, trace: Trace, placement: Placement, emission: Emission) -> Term | None:
        """Write each piece's total, and return the reduction that is left to do; or write the result itself."""
        space, (name, outer, _, inner) = trace.space, term.detail
        along = space.having("folded", "loop")
        combined = sum(1 << k for k in along if k == space.loop or k in space.unrolled)
        index, pieces = _index_of_piece(trace, placement, combined)
        fold = emission.fold_of(term)
        whole = pieces == 1 and term.name == "reduce"
        dtypes = [fold.dtype, INT64][: 1 + fold.positional]
        targets = [term] if whole else [self._new_scratch(dtype, outer * pieces * inner) for dtype in dtypes]
        everywhere = space.flat(range(len(space.axes)))
        for choice in placement.choices(index.axes):
            state = emission.total(term, fold, everywhere, space.flat(along), choice, combined)
            done, width = fold.finish(state), formulas.width(fold.dtype)
            elements = [fold.result(state, term.dtype)] if whole else [done[:width], done[width:]]
            for target, element in zip(targets, elements, strict=False):
                emission.write(target, index, choice, element)
        return (
            None
            if whole
            else Term(term.name, term.dtype, term.size, (name, outer, pieces, inner), term.slot, [*targets])
        )

    def _scan_pieces(self, trace: Trace, placement: Placement) -> tuple[Term, Index]:
        """Total each piece and scan the totals, so that each piece knows what came before it."""
        emission = Emission(trace, placement, self._backend)
        scan = self._fold_pieces(trace.roots[0], trace, placement, emission)
        assert scan is not None
        self.launches.append(emission.launch())
        running = self._new_scratch(self.scratch[-1].dtype, self.scratch[-1].size)
        scan.dtype, scan.size, scan.slot = running.dtype, running.size, running.slot
        self._finish([scan])
        return running, _index_of_piece(trace, placement, 1 << (trace.space.loop or 0))[0]


def _index_of_piece(trace: Trace, placement: Placement, combined: int) -> tuple[Index, int]:
    """Where a piece's total goes in an array of (outer, pieces, inner), and how many pieces a result has."""
    space = trace.space
    places, extents = [], []
    for k, axis in enumerate(space.axes):
        if k == space.loop:
            places.append(ix.axis(placement.part, placement.parts))
            extents.append(placement.parts)
        elif not combined >> k & 1:
            places.append(space.position(k))
            extents.append(axis.extent)
    return ix.ravel(places, extents), math.prod(extents) // math.prod(space.axes[k].extent for k in space.having("row"))
