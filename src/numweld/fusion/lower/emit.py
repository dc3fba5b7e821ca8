"""Compute a group's nodes as scalar expressions, once for each index and each unrolled copy."""

import functools
import itertools
from collections.abc import Iterable

import numpy

from numweld.codegen.backend import Backend
from numweld.fusion import index as ix
from numweld.fusion.index import Index
from numweld.fusion.lower.addresses import Addresses, Write
from numweld.fusion.lower.describe import combiner, describe
from numweld.fusion.lower.placement import Choice, Placement, narrowed
from numweld.fusion.lower.traffic import traffic_of
from numweld.fusion.schedule.group import Access, Group
from numweld.graph import complexes, formulas
from numweld.graph.expr import Expr
from numweld.graph.folds import Fold, State, fold_for
from numweld.graph.formulas import Element
from numweld.graph.plan import Launch
from numweld.graph.scalar import Builder, Value, type_of

_SHORT_CHAIN = 16  # a sequential sum this short is as accurate as NumPy's pairwise sum
INT64 = numpy.dtype("int64")


class Emitter:
    """Builds one kernel. For a split scan, `carry` is the pieces' running totals and this piece's index in them."""

    def __init__(
        self, group: Group, placement: Placement, backend: Backend, carry: tuple[Expr, Index] | None = None
    ) -> None:
        self._group = group
        self._placement = placement
        self._backend = backend
        self._carry = carry
        self._builder = Builder()
        self._addresses = Addresses(self._builder, placement, backend)
        self._elements: dict[tuple[Expr, Index, Choice], Element] = {}
        self._writes: list[Write] = []
        self._loop = -1 if group.space.loop is None else group.space.loop
        for expr in group.loaded:
            for index, choice in self._copies(expr):
                self._elements[expr, index, choice] = self._read(expr, placement.resolve(index, choice))
        for expr in reversed(group.computed):
            for index, choice in self._copies(expr):
                if (expr, index, choice) not in self._elements:
                    self._elements[expr, index, choice] = self._compute(expr, index, choice)

    def write(self, expr: Expr, index: Index, choice: Choice, element: Element, axes: int | None = None) -> None:
        """Store one unrolled copy of an element, bounds-checked on `axes`, which default to those of `index`."""
        conditions = self._placement.overruns(index.axes if axes is None else axes, choice)
        if self._placement.is_shared_by_pieces(index):  # only the first piece stores it
            conditions.append((self._placement.copies[self._placement.part][0], 1))
        when = self._addresses.all_of(conditions)
        place = self._placement.resolve(index, choice)
        for k, value in enumerate(element):
            address = ix.combine([(place, len(element))], k)
            self._writes.append(Write(expr, address, when, formulas.to_memory(value, expr.dtype)))

    def write_outputs(self) -> None:
        for expr, index in self._group.outputs.items():
            target = (expr.sources[0], self._group.addresses[expr, index]) if expr.name == "write" else (expr, index)
            for choice in self._placement.choices(index.axes):
                self.write(*target, choice, self._elements[expr, index, choice], index.axes)

    def launch(self) -> Launch:
        launch = describe(self._writes, self._addresses, self._placement, self._backend)
        return launch._replace(traffic=traffic_of(self._group, {write[0] for write in self._writes}))

    def fold_of(self, expr: Expr, chain: int | None = None) -> Fold:
        """`chain` is how many states are combined one after another; by default, those of one lane in the loop."""
        if chain is None:
            tiling = self._placement.tiling
            chain = self._placement.length // (tiling.lanes if tiling.along_loop else 1)
        long = expr.name == "reduce" and chain > _SHORT_CHAIN
        return fold_for(
            expr.detail[0], expr.sources[0].dtype, widen=long, compensate=long and self._backend.compensates
        )

    def total(self, expr: Expr, fold: Fold, index: Index, position: Index, choice: Choice, axes: int) -> State:
        """The state of `expr`'s sources at `index`, combined over the loop and over every copy of `axes`."""
        states = []
        for copy in self._placement.choices(axes):
            copy = tuple(
                own if axes >> k & 1 else other for k, (own, other) in enumerate(zip(copy, choice, strict=True))
            )
            states.append(self._state(expr, fold, [(s, index) for s in expr.sources], position, copy))
        return self._across_loop("fold", fold, functools.reduce(fold.combine, states))

    def _copies(self, expr: Expr) -> Iterable[tuple[Index, Choice]]:
        return [(i, choice) for i in self._group.accesses[expr] for choice in self._placement.choices(i.axes)]

    def _element(self, read: Access | None, choice: Choice) -> Element:
        assert read is not None
        return self._elements[(*read, narrowed(choice, read[1].axes))]

    def _read(self, expr: Expr, index: Index, extra: Value | None = None) -> Element:
        return tuple(formulas.from_memory(x, expr.dtype) for x in self._addresses.read(expr, index, extra))

    def _position(self, index: Index, choice: Choice) -> Value:
        if not index.terms:
            return self._builder.constant(index.offset, "i64")
        return self._addresses.value(self._placement.resolve(index, choice)).to("i64")

    def _compute(self, expr: Expr, index: Index, choice: Choice) -> Element:
        group, reads = self._group, self._group.reads[expr, index]
        match expr.name:
            case "empty":
                return (self._builder.constant(0, type_of(expr.dtype)),) * formulas.width(expr.dtype)
            case "position":
                return (self._position(index, choice),)
            case "view" | "wrap" | "write":
                return self._element(reads[-1], choice)
            case "update":
                if None in reads:
                    return self._element(reads[0] or reads[1], choice)
                conditions = [(self._placement.resolve(i, choice), n) for i, n in group.conditions[expr, index]]
                new, old = self._element(reads[1], choice), self._element(reads[0], choice)
                return complexes.pick(self._addresses.all_of(conditions), new, old)
            case "gather":
                address = self._placement.resolve(group.addresses[expr, index], choice)
                return self._read(expr.sources[0], address, self._element(reads[1], choice)[0])
            case "reduce":
                return self._reduce(expr, reads, choice)
            case "scan":
                return self._scan(expr, index, choice)
        sources, operands = iter(reads), []
        for arg, dtype in zip(expr.args, expr.detail, strict=True):
            if isinstance(arg, Expr):
                operands.append(formulas.cast(self._element(next(sources), choice), arg.dtype, dtype))
            else:
                operands.append((self._builder.make("scalar", type_of(dtype), (), arg),))
        return formulas.apply(expr.name, operands, expr.detail, expr.dtype)

    def _state(
        self, expr: Expr, fold: Fold, reads: list[Access] | list[Access | None], at: Index, copy: Choice
    ) -> State:
        """One element's state. A second source gives the positions that an earlier kernel found."""
        element = formulas.cast(self._element(reads[0], copy), expr.sources[0].dtype, fold.dtype)
        state = fold.lift(element, self._element(reads[1], copy)[0] if len(reads) > 1 else self._position(at, copy))
        overruns = self._placement.overruns(1 << self._loop, copy) if expr not in self._written_out else []
        return complexes.pick(self._addresses.all_of(overruns), state, fold.start(self._builder))

    @functools.cached_property
    def _written_out(self) -> set[Expr]:
        return {expr for expr in self._group.computed if expr.name == "reduce"} - set(self._group.looped)

    def _across_loop(self, op: str, fold: Fold, state: State) -> State:
        whole = self._builder.make(op, "bool", state, (combiner(fold),))
        return tuple(self._builder.make("part", type, (whole,), k) for k, type in enumerate(fold.types))

    def _reduce(self, expr: Expr, reads: list[Access | None], choice: Choice) -> Element:
        if expr in self._written_out:
            fold, count = self.fold_of(expr, 0), len(expr.sources)
            steps = range(expr.detail[2])
            states = [self._state(expr, fold, reads[k * count :][:count], ix.constant(k), choice) for k in steps]
            first = [fold.start(self._builder)] * (expr.detail[0] in ("add", "dot"))  # NumPy's sum of -0.0 is 0.0
            return fold.result(functools.reduce(fold.combine, first + states), expr.dtype)
        assert reads[0] is not None
        fold, position = self.fold_of(expr), self._group.space.position(self._loop)
        return fold.result(self.total(expr, fold, reads[0][1], position, choice, 1 << self._loop), expr.dtype)

    def _scan(self, expr: Expr, index: Index, choice: Choice) -> Element:
        """Scan the elements unrolled into this iteration, then combine them with the prefix of earlier iterations."""
        fold, loop, placement = self.fold_of(expr), self._loop, self._placement
        copies = [(*choice[:loop], k, *choice[loop + 1 :]) for k in range(len(placement.copies[loop]))]
        states = [self._state(expr, fold, self._group.reads[expr, index], ix.ZERO, copy) for copy in copies]
        running = list(itertools.accumulate(states, fold.combine))
        before = self._across_loop("prefix", fold, running[-1])
        if self._carry is not None:
            totals, own = self._carry
            earlier = self._read(totals, ix.shifted(placement.resolve(own, choice), -expr.detail[3]))
            exists = self._addresses.all_of([(ix.shifted(placement.copies[placement.part][0], -1), placement.parts)])
            before = fold.combine(complexes.pick(exists, earlier, fold.start(self._builder)), before)
        for copy, state in zip(copies, running, strict=True):
            self._elements[expr, index, copy] = fold.result(fold.combine(before, state), expr.dtype)
        return self._elements[expr, index, choice]
