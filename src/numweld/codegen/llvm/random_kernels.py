"""The kernels of `random_streams` in LLVM IR. A ziggurat takes one word at a time, and other samplers a vector.

The pass that counts a segment's values also stages them in the cache, so the second pass only has to move them.
"""

import struct
from collections.abc import Callable

from numweld.codegen.llvm.tasks import Task
from numweld.codegen.llvm.vectors import scalar_type
from numweld.graph.random.mt19937 import MIDDLE, TWIST, WINDOW
from numweld.graph.random.samplers import Formula, Sampler
from numweld.graph.scalar import type_of

_TWISTER_LANES, _JUMP_VECTORS = 16, 3
JUMP_PARTS = WINDOW // (_TWISTER_LANES * _JUMP_VECTORS)
_LANES = 8


class _Sampling(Task):
    """Stores the values that attempts give from `out` on, and counts them."""

    def __init__(self, sampler: Sampler) -> None:
        super().__init__(1 if sampler.tail else _LANES)
        self.sampler, self.type = sampler, type_of(sampler.dtype)
        self.words, self.count, self.out = self.argument(0, "ptr"), self.variable("i64", "0"), ""
        self._tables: dict[tuple[float, ...], str] = {}

    def lane(self, type: str, vector: str, which: int = 0) -> str:
        return self.emit(f"extractelement {self.vector(type)} {vector}, i32 {which}")

    def formula(self, formula: Formula, word: Callable[[int], str]) -> list[str]:
        names: list[str] = []
        for instruction in formula.instructions:
            op, _, operands, detail = instruction
            args, types = [names[k] for k in operands], [formula.instructions[k].type for k in operands]
            if op == "word":
                names.append(word(detail))
            elif op == "parameter":
                names.append(self.splat("u64", self.argument(5 + detail)))
            else:
                names.append(
                    self._lookup(detail, *args) if op == "lookup" else self.primitive(instruction, args, types)
                )
        return [names[k] for k in formula.results]

    def _lookup(self, table: tuple[float, ...], indices: str) -> str:
        name, found = self._tables.setdefault(table, f"@table{len(self._tables)}"), "poison"
        if name not in self.globals:
            patterns = ", ".join(
                f"i64 {k}" for k in struct.unpack(f"{len(table)}q", struct.pack(f"{len(table)}d", *table))
            )
            self.globals[name] = f"{name} = private constant [{len(table)} x i64] [{patterns}]"
        for k in range(self.lanes):
            value = self.emit(f"load double, ptr {self.address('double', name, self.lane('i64', indices, k))}")
            found = self.emit(f"insertelement {self.vector('f64')} {found}, double {value}, i32 {k}")
        return found

    def load(self, at: str, count: int = 1) -> str:
        return self.emit(f"load <{count} x i64>, ptr {self.address('i64', self.words, at)}, align 4")

    def append(self, values: str, is_kept: str, lane: int = 0) -> None:
        """A rejected value is stored as well, for the next to overwrite, since a branch would be mispredicted."""
        type = scalar_type(self.type)
        self.set(self.address(type, self.out, self.get(self.count)), type, self.lane(self.type, values, lane))
        self.increase(self.count, self.emit(f"zext i1 {self.lane('bool', is_kept, lane)} to i64"))

    def filter(self, start: str, stop: str) -> None:
        width = self.sampler.attempt.words
        with self.loop(start, stop, [str(_LANES * width)]) as at:
            whole = self.load(at, _LANES * width)
            results = self.formula(
                self.sampler.attempt,
                lambda k: self.shuffle("u64", _LANES * width, whole, "poison", range(k, _LANES * width, width)),
            )
            pairs = list(zip(results[::2], results[1::2], strict=True))
            if self.sampler.rejects:
                for lane in range(_LANES):
                    for is_kept, values in pairs:
                        self.append(values, is_kept, lane)
            else:
                count = _LANES * len(pairs)
                order = [k // len(pairs) + k % len(pairs) * _LANES for k in range(count)]
                values = self.shuffle(self.type, _LANES, results[1], results[-1], order)
                target = self.address(scalar_type(self.type), self.out, self.get(self.count))
                self.lines.append(f"  store {self.vector(self.type, count)} {values}, ptr {target}, align 4")
                self.increase(self.count, count)

    def ziggurat(self, start: str, stop: str, last: str) -> str:
        """Make the attempts from `start` up to `stop`, reading no word from `last` on. Returns where they end."""
        _, attempt, _, wedge, tail = self.sampler
        assert wedge and tail
        after, step = self.variable("i64", start), [""]

        def further(formula: Formula, first: str) -> list[str]:
            results = self.formula(formula, lambda k: self.load(self.integer("add", first, k - 1) if k else at))
            self.increase(after, formula.words - 1)
            return results

        with self.loop(start, stop, step) as at:
            is_inside, value, is_base = self.formula(attempt, lambda k: self.load(at))
            self.set(after, "i64", following := self.integer("add", at, 1))
            self.append(value, is_inside)
            is_outside = self.emit(f"xor i1 {self.lane('bool', is_inside)}, true")
            with self.when(self.call("i1", "llvm.expect.i1", [("i1", is_outside), ("i1", "false")])):
                with self.when(self.emit(f"xor i1 {self.lane('bool', is_base)}, true")):
                    self.append(value, further(wedge, following)[0])
                with self.when(self.lane("bool", is_base)):
                    again = [""]
                    with self.loop(following, self.integer("sub", last, tail.words - 2), again) as first:
                        is_kept, beyond = further(tail, first)
                        self.append(beyond, is_kept)
                        again[0] = self.emit(
                            f"select i1 {self.lane('bool', is_kept)}, i64 {last}, i64 {tail.words - 1}"
                        )
            step[0] = self.integer("sub", self.get(after), at)
        return self.get(after)


def sampler_sources(sampler: Sampler, segment: int, overlap: int) -> list[str]:
    first = _sampling(sampler, segment, overlap)
    return [first, _moving(sampler, segment)] if sampler.rejects else [first]


def staged_values(sampler: Sampler, segment: int) -> int:
    """The room for each segment between the passes: its values, and a rejected one after them."""
    return segment // sampler.attempt.words * sampler.candidates + 1


def _sampling(sampler: Sampler, segment: int, overlap: int) -> str:
    f = _Sampling(sampler)
    room = staged_values(sampler, segment) - (not sampler.rejects)
    with f.loop("%start", "%stop", ["1"]) as number:
        start = entry = f.integer("mul", number, segment)
        stop = exit = f.integer("add", start, segment)
        f.out = f.address(f"[{room} x {scalar_type(f.type)}]", f.argument(4 if sampler.rejects else 1, "ptr"), number)
        f.set(f.count, "i64", "0")
        if sampler.tail:
            last = f.integer("add", f.integer("mul", f.argument(3), segment), overlap)
            earlier = f.call("i64", "llvm.smax.i64", [("i64", f.integer("sub", start, overlap)), ("i64", "0")])
            entry = f.ziggurat(earlier, start, last)
            f.set(f.count, "i64", "0")
            exit = f.ziggurat(entry, stop, last)
        else:
            f.filter(start, stop)
        if sampler.rejects:
            row = f.address("[3 x i64]", f.argument(2, "ptr"), number)
            for field, value in enumerate((f.get(f.count), entry, exit)):
                f.set(f.address("i64", row, field), "i64", value)
    return f.module()


def _moving(sampler: Sampler, segment: int) -> str:
    f, itemsize = Task(), sampler.dtype.itemsize
    with f.loop("%start", "%stop", ["1"]) as number:
        row = f.address("[3 x i64]", f.argument(2, "ptr"), number)
        offset, count = (f.integer("mul", f.get(f.address("i64", row, field)), itemsize) for field in (0, 2))
        staged = f.address(f"[{staged_values(sampler, segment) * itemsize} x i8]", f.argument(4, "ptr"), number)
        f.call(
            "ptr", "memcpy", [("ptr", f.address("i8", f.argument(1, "ptr"), offset)), ("ptr", staged), ("i64", count)]
        )
    return f.module()


def _extend() -> str:
    f = Task(_TWISTER_LANES)
    vector = f.vector("u32")
    with f.loop("%start", "%stop", ["1"]) as window:
        words = f.address("i32", f.argument(0, "ptr"), f.integer("mul", window, f.argument(1)))
        is_last = f.integer("icmp eq", f.integer("add", window, 1), f.argument(2))
        with f.loop("0", f.emit(f"select i1 {is_last}, i64 {f.argument(4)}, i64 {f.argument(3)}"), [str(f.lanes)]) as k:
            here = f.address("i32", words, k)
            top, rest, middle = (
                f.emit(f"load {vector}, ptr {f.address('i32', here, n)}, align 4") for n in (0, 1, MIDDLE)
            )
            f.lines.append(f"""  %top = and {vector} {top}, splat (i32 {1 << 31})
  %rest = and {vector} {rest}, splat (i32 {(1 << 31) - 1})
  %joined = or {vector} %top, %rest
  %half = lshr {vector} %joined, splat (i32 1)
  %is_odd = trunc {vector} {rest} to {f.vector("bool")}
  %twist = select {f.vector("bool")} %is_odd, {vector} splat (i32 {TWIST}), {vector} zeroinitializer
  %twisted = xor {vector} %half, %twist
  %made = xor {vector} %twisted, {middle}
  store {vector} %made, ptr {f.address("i32", here, WINDOW)}, align 4""")
    return f.module()


def _jump() -> str:
    f = Task(_TWISTER_LANES)
    vector, distance = f.vector("u32"), f.argument(3)
    with f.loop("%start", "%stop", ["1"]) as item:
        window = f.integer("mul", f.integer("udiv", item, JUMP_PARTS), f.integer("mul", distance, 2))
        place = f.integer("mul", f.integer("urem", item, JUMP_PARTS), WINDOW // JUMP_PARTS)
        words = f.address("i32", f.argument(0, "ptr"), f.integer("add", window, place))
        totals = [f.variable(vector, "zeroinitializer") for _ in range(_JUMP_VECTORS)]
        with f.loop("0", f.argument(2), ["1"]) as k:
            exponent = f.emit(f"load i32, ptr {f.address('i32', f.argument(1, 'ptr'), k)}")
            source = f.emit(f"getelementptr i32, ptr {words}, i32 {exponent}")
            for which, total in enumerate(totals):
                term = f.emit(f"load {vector}, ptr {f.address(vector, source, which)}, align 4")
                f.set(total, vector, f.emit(f"xor {vector} {f.emit(f'load {vector}, ptr {total}')}, {term}"))
        for which, total in enumerate(totals):
            target = f.address(vector, f.address("i32", words, distance), which)
            f.lines.append(f"  store {vector} {f.emit(f'load {vector}, ptr {total}')}, ptr {target}, align 4")
    return f.module()


EXTEND, JUMP = _extend(), _jump()
