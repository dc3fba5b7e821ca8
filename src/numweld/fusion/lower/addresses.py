"""Turn indices into arithmetic on kernel arguments, and neighbouring reads and writes into wide ones.

Offsets and most factors become arguments rather than constants, so that a moving slice compiles nothing.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from numweld.codegen.backend import Backend
from numweld.fusion import index as ix
from numweld.fusion.index import Atom, Index
from numweld.fusion.lower.placement import STEP, Placement
from numweld.graph import formulas
from numweld.graph.expr import Expr
from numweld.graph.scalar import Builder, Value, bits

_ALWAYS_CONSTANT = 2
_CONSTANT_IF_LARGE = 32
Terms = tuple[tuple[Atom, int], ...]


class Write(NamedTuple):
    expr: Expr
    address: Index  # in scalars, of which a complex element has two
    when: Value
    value: Value


class Addresses:
    def __init__(self, builder: Builder, placement: Placement, backend: Backend) -> None:
        self._builder = builder
        self._backend = backend
        self._constant_up_to = _CONSTANT_IF_LARGE if placement.large else _ALWAYS_CONSTANT
        self._lane_axis = STEP if placement.tiling.along_loop else len(placement.extents) - 1
        self._sums: dict[Terms, Value] = {}
        self._indices: dict[Index, Value] = {}
        self._arguments: dict[object, Value] = {}
        self.always = builder.constant(True, "bool")
        self.largest = 0  # of any index

    def read(self, expr: Expr, index: Index, extra: Value | None = None) -> list[Value]:
        """An element's scalars as they lie in memory. `widen_reads` settles how they are loaded."""
        type, width = formulas.memory_type(expr.dtype), formulas.width(expr.dtype)
        args = () if extra is None else (extra.to("index") * width,)
        return [self._builder.make("read", type, args, (expr, ix.combine([(index, width)], k))) for k in range(width)]

    def value(self, index: Index) -> Value:
        if index not in self._indices:
            self.largest = max(self.largest, -index.low, index.high)
            offset = self._argument(index, index.offset)
            self._indices[index] = self._sum(index.terms) + offset if index.terms else offset
        return self._indices[index]

    def all_of(self, conditions: Iterable[tuple[Index, int]]) -> Value:
        """Whether 0 <= index < n for each pair."""
        found = self.always
        for index, n in conditions:
            if index.high < 0 or index.low >= n:
                return self._builder.constant(False, "bool")
            if index.low < 0 or index.high >= n:
                found &= self.value(index).compare("inside", self._argument((index, n), n))
        return found

    def widen_reads(self, reads: Iterable[Value]) -> None:
        """Merge adjacent reads into vector loads. One that may be out of bounds is predicated; its value is unused."""
        groups: dict[tuple[Expr, Terms, tuple[Value, ...]], dict[int, Value]] = defaultdict(dict)
        for read in reads:
            expr, index = read.detail
            groups[expr, index.terms, read.args][index.offset] = read
        for (expr, _, extra), members in groups.items():
            size = expr.size * formulas.width(expr.dtype)
            indices = {offset: read.detail[1] for offset, read in members.items()}
            for run, address in self._runs(expr, indices, alone=bool(extra)):
                index = indices[run[0]]
                when = self.always
                if extra or index.low < 0 or index.high >= size:
                    address = address + extra[0] if extra else address
                    when = address.compare("inside", self._argument(expr, size))
                load = self._builder.make("load", members[run[0]].type, (address, when), (expr, len(run)))
                for k, offset in enumerate(run):
                    members[offset].op, members[offset].args, members[offset].detail = "part", (load,), k

    def stores(self, writes: Iterable[Write]) -> list[Value]:
        groups: dict[tuple[Expr, Terms, Value], dict[int, Write]] = defaultdict(dict)
        for write in writes:
            if write.when is self.always or write.when.op != "constant":
                groups[write.expr, write.address.terms, write.when][write.address.offset] = write
        found = []
        for (expr, _, when), members in groups.items():
            for run, address in self._runs(expr, {offset: w.address for offset, w in members.items()}, alone=False):
                values = tuple(members[offset].value for offset in run)
                found.append(self._builder.make("store", values[0].type, (address, when, *values), expr))
        return found

    def _runs(self, expr: Expr, indices: dict[int, Index], alone: bool) -> Iterator[tuple[range, Value]]:
        """Cover addresses that differ only by a constant offset with as few accesses as the device allows."""
        offsets = sorted(indices)
        terms, size = indices[offsets[0]].terms, expr.size * formulas.width(expr.dtype)
        itemsize = bits(formulas.memory_type(expr.dtype)) // 8
        widths = () if alone else self._backend.widths(itemsize, self._lane_stride(terms))
        end, anchor = offsets[0] - 1, 0
        for start in offsets:
            if start < end:
                continue
            count = 1
            for width, must_align in widths:
                in_step = start % width == 0 and all(factor % width == 0 for _, factor in terms)
                if all(start + k in indices for k in range(width)) and (not must_align or (in_step and expr.aligned)):
                    safe = indices[start].low >= 0 and indices[start + width - 1].high < size
                    if safe or (in_step and size % width == 0):  # then one test serves for the whole run
                        count = width
                        break
            if start != end:
                anchor = start
            address = self.value(indices[anchor])
            self.largest = max(self.largest, size, indices[start].high + count)
            yield range(start, start + count), address + (start - anchor) if start != anchor else address
            end = start + count

    def _lane_stride(self, terms: Terms) -> int:
        stride = 0
        for atom, factor in terms:
            if atom.kind == "mod":
                stride += factor * self._lane_stride(atom.inner.terms)
            elif atom.kind == "axis" and atom.inner == self._lane_axis:
                stride += factor
        return stride

    def _argument(self, key: object, number: int) -> Value:
        if key not in self._arguments:
            self.largest = max(self.largest, abs(number))
            self._arguments[key] = self._builder.make("integer", "index", (), (len(self._arguments), number))
        return self._arguments[key]

    def _number(self, key: object, number: int) -> Value:
        small = abs(number) <= self._constant_up_to
        return self._builder.constant(number, "index") if small else self._argument(key, number)

    def _sum(self, terms: Terms) -> Value:
        if terms not in self._sums:
            products = [self._atom(a) if f == 1 else self._atom(a) * self._number((a, f), f) for a, f in terms]
            self._sums[terms] = functools.reduce(Value.__add__, products)
        return self._sums[terms]

    def _atom(self, atom: Atom) -> Value:
        if atom.kind == "axis":
            step = atom.inner == STEP
            return self._builder.make("step" if step else "axis", "index", (), None if step else atom.inner)
        inner, n = self.value(atom.inner), self._number((atom.inner, atom.n), atom.n)
        return inner.call("quot" if atom.kind == "div" else "wrap" if atom.inner.high < 2 * atom.n else "rem", n)
