"""Compute a traced kernel's terms as scalar expressions, once for each index and each unrolled copy."""

import functools
import itertools
from collections.abc import Iterable

import numpy

from numweld.codegen.backend import Backend
from numweld.fusion import index as ix
from numweld.fusion.addresses import Addresses, Write
from numweld.fusion.describe import Launch, combiner, describe
from numweld.fusion.index import Index
from numweld.fusion.placement import Choice, Placement, narrowed
from numweld.fusion.terms import Term
from numweld.fusion.trace import Access, Trace
from numweld.graph import complexes, formulas
from numweld.graph.folds import Fold, State, fold_for
from numweld.graph.formulas import Element
from numweld.graph.scalar import Builder, Value, type_of

_SHORT_CHAIN = 16  # additions in a row that lose no more than NumPy's pairwise sum does
INT64 = numpy.dtype("int64")


class Emission:
    """`carry` holds the running totals of a cut-up scan's pieces, with the index of each piece's own."""

    def __init__(
        self, trace: Trace, placement: Placement, backend: Backend, carry: tuple[Term, Index] | None = None
    ) -> None:
        self._trace = trace
        self._placement = placement
        self._backend = backend
        self._carry = carry
        self._builder = Builder()
        self._addresses = Addresses(self._builder, placement, backend)
        self._elements: dict[tuple[Term, Index, Choice], Element] = {}
        self._writes: list[Write] = []
        self._loop = -1 if trace.space.loop is None else trace.space.loop
        for term in trace.loaded:
            for index, choice in self._copies(term):
                self._elements[term, index, choice] = self._read(term, placement.resolve(index, choice))
        for term in reversed(trace.computed):
            for index, choice in self._copies(term):
                if (term, index, choice) not in self._elements:
                    self._elements[term, index, choice] = self._compute(term, index, choice)

    def write(self, term: Term, index: Index, choice: Choice, element: Element, axes: int | None = None) -> None:
        """Store one copy of an element, where that copy is within `axes`, which are by default the index's."""
        conditions = self._placement.overruns(index.axes if axes is None else axes, choice)
        if self._placement.is_shared_by_pieces(index):  # only the first piece stores it
            conditions.append((self._placement.copies[self._placement.part][0], 1))
        when = self._addresses.all_of(conditions)
        place = self._placement.resolve(index, choice)
        for k, value in enumerate(element):
            address = ix.combine([(place, len(element))], k)
            self._writes.append(Write(term, address, when, formulas.to_memory(value, term.dtype)))

    def write_outputs(self) -> None:
        for term, index in self._trace.outputs.items():
            target = (term.sources[0], self._trace.addresses[term, index]) if term.name == "write" else (term, index)
            for choice in self._placement.choices(index.axes):
                self.write(*target, choice, self._elements[term, index, choice], index.axes)

    def launch(self) -> Launch:
        return describe(self._writes, self._addresses, self._placement, self._backend)

    def fold_of(self, term: Term, chain: int | None = None) -> Fold:
        """`chain` is how many states are combined one after another; by default, those of one lane in the loop."""
        if chain is None:
            tiling = self._placement.tiling
            chain = self._placement.length // (tiling.lanes if tiling.along_loop else 1)
        long = term.name == "reduce" and chain > _SHORT_CHAIN
        return fold_for(
            term.detail[0], term.sources[0].dtype, widen=long, compensate=long and self._backend.compensates
        )

    def total(self, term: Term, fold: Fold, index: Index, position: Index, choice: Choice, axes: int) -> State:
        """The state of `term`'s sources at `index`, combined over the loop and over every copy of `axes`."""
        states = []
        for copy in self._placement.choices(axes):
            copy = tuple(
                own if axes >> k & 1 else other for k, (own, other) in enumerate(zip(copy, choice, strict=True))
            )
            states.append(self._state(term, fold, [(s, index) for s in term.sources], position, copy))
        return self._across_loop("fold", fold, functools.reduce(fold.combine, states))

    def _copies(self, term: Term) -> Iterable[tuple[Index, Choice]]:
        return [(i, choice) for i in self._trace.accesses[term] for choice in self._placement.choices(i.axes)]

    def _element(self, read: Access | None, choice: Choice) -> Element:
        assert read is not None
        return self._elements[(*read, narrowed(choice, read[1].axes))]

    def _read(self, term: Term, index: Index, extra: Value | None = None) -> Element:
        return tuple(formulas.from_memory(x, term.dtype) for x in self._addresses.read(term, index, extra))

    def _position(self, index: Index, choice: Choice) -> Value:
        if not index.terms:
            return self._builder.constant(index.offset, "i64")
        return self._addresses.value(self._placement.resolve(index, choice)).to("i64")

    def _compute(self, term: Term, index: Index, choice: Choice) -> Element:
        trace, reads = self._trace, self._trace.reads[term, index]
        match term.name:
            case "empty":
                return (self._builder.constant(0, type_of(term.dtype)),) * formulas.width(term.dtype)
            case "position":
                return (self._position(index, choice),)
            case "view" | "wrap" | "write":
                return self._element(reads[-1], choice)
            case "update":
                if None in reads:
                    return self._element(reads[0] or reads[1], choice)
                conditions = [(self._placement.resolve(i, choice), n) for i, n in trace.conditions[term, index]]
                new, old = self._element(reads[1], choice), self._element(reads[0], choice)
                return complexes.pick(self._addresses.all_of(conditions), new, old)
            case "gather":
                address = self._placement.resolve(trace.addresses[term, index], choice)
                return self._read(term.sources[0], address, self._element(reads[1], choice)[0])
            case "reduce":
                return self._reduce(term, reads, choice)
            case "scan":
                return self._scan(term, index, choice)
        sources, operands = iter(reads), []
        for arg, dtype in zip(term.args, term.detail, strict=True):
            if isinstance(arg, Term):
                operands.append(formulas.cast(self._element(next(sources), choice), arg.dtype, dtype))
            else:
                operands.append((self._builder.make("scalar", type_of(dtype), (), arg),))
        return formulas.apply(term.name, operands, term.detail, term.dtype)

    def _state(
        self, term: Term, fold: Fold, reads: list[Access] | list[Access | None], at: Index, copy: Choice
    ) -> State:
        """One element's state. A second source gives the positions that an earlier kernel found."""
        element = formulas.cast(self._element(reads[0], copy), term.sources[0].dtype, fold.dtype)
        state = fold.lift(element, self._element(reads[1], copy)[0] if len(reads) > 1 else self._position(at, copy))
        overruns = self._placement.overruns(1 << self._loop, copy) if term not in self._written_out else []
        return complexes.pick(self._addresses.all_of(overruns), state, fold.start(self._builder))

    @functools.cached_property
    def _written_out(self) -> set[Term]:
        return {term for term in self._trace.computed if term.name == "reduce"} - set(self._trace.looped)

    def _across_loop(self, op: str, fold: Fold, state: State) -> State:
        whole = self._builder.make(op, "bool", state, (combiner(fold),))
        return tuple(self._builder.make("part", type, (whole,), k) for k, type in enumerate(fold.types))

    def _reduce(self, term: Term, reads: list[Access | None], choice: Choice) -> Element:
        if term in self._written_out:
            fold, count = self.fold_of(term, 0), len(term.sources)
            steps = range(term.detail[2])
            states = [self._state(term, fold, reads[k * count :][:count], ix.constant(k), choice) for k in steps]
            first = [fold.start(self._builder)] * (term.detail[0] == "add")  # NumPy's sum of -0.0 is 0.0
            return fold.result(functools.reduce(fold.combine, first + states), term.dtype)
        assert reads[0] is not None
        fold, position = self.fold_of(term), self._trace.space.position(self._loop)
        return fold.result(self.total(term, fold, reads[0][1], position, choice, 1 << self._loop), term.dtype)

    def _scan(self, term: Term, index: Index, choice: Choice) -> Element:
        """Scan the neighbours that this step holds, then add what came before them."""
        fold, loop, placement = self.fold_of(term), self._loop, self._placement
        copies = [(*choice[:loop], k, *choice[loop + 1 :]) for k in range(len(placement.copies[loop]))]
        states = [self._state(term, fold, self._trace.reads[term, index], ix.ZERO, copy) for copy in copies]
        running = list(itertools.accumulate(states, fold.combine))
        before = self._across_loop("prefix", fold, running[-1])
        if self._carry is not None:
            totals, own = self._carry
            earlier = self._read(totals, ix.shifted(placement.resolve(own, choice), -term.detail[3]))
            exists = self._addresses.all_of([(ix.shifted(placement.copies[placement.part][0], -1), placement.parts)])
            before = fold.combine(complexes.pick(exists, earlier, fold.start(self._builder)), before)
        for copy, state in zip(copies, running, strict=True):
            self._elements[term, index, copy] = fold.result(fold.combine(before, state), term.dtype)
        return self._elements[term, index, choice]
