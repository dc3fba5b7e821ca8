"""Writes the LLVM IR of one compiled Python loop as text, block by block."""

import operator
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PLAIN_LOOP, VECTOR_LOOP = ", !llvm.loop !1", ", !llvm.loop !2"  # see `METADATA`
INDEPENDENT = ", !llvm.access.group !0"  # marks a load or a store that no other iteration depends on

# Each with the function that folds it, and the operand that leaves the other as it is.
_PURE: dict[str, tuple[Callable[[int, int], int] | None, int | None]] = {
    "add": (operator.add, 0),
    "sub": (operator.sub, 0),
    "mul": (operator.mul, 1),
    **dict.fromkeys(("and", "or", "xor", "lshr"), (None, None)),
}

METADATA = """
!0 = distinct !{}
!1 = distinct !{!1, !3, !4}
!2 = distinct !{!2, !4, !5, !6}
!3 = !{!"llvm.loop.vectorize.width", i32 1}
!4 = !{!"llvm.loop.unroll.disable"}
!5 = !{!"llvm.loop.parallel_accesses", !0}
!6 = !{!"llvm.loop.interleave.count", i32 1}
!7 = !{!"branch_weights", i32 2000, i32 1}
"""


def real_literal(value: float) -> str:
    """LLVM spells a float as the bits of the double that has its value."""
    return f"0x{struct.unpack('Q', struct.pack('d', value))[0]:016X}"


def _literal(value: str | int) -> int | None:
    return int(value) if isinstance(value, int) or value.lstrip("-").isdecimal() else None


class Builder:
    """Registers and literals are strings. Integers have 64 bits unless a type is given.

    LLVM's time goes with the length of its input, and slicing repeats much arithmetic. So arithmetic on integers is
    folded if it is constant, moved to the entry if it is invariant, and reused if it is already in a register.
    """

    def __init__(self) -> None:
        self.entry: list[str] = []  # runs once, before `lines`
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self.is_open = True  # whether the present block can be reached, and has no terminator yet
        self.available: dict[str, str] = {}  # the register of each instruction that has surely run on the way here
        self.invariants: set[str] = set()  # the registers that the entry sets
        self._hoisted: dict[str, str] = {}
        self._count = 0

    def name(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def emit(self, instruction: str) -> str:
        register = self.name()
        self.lines.append(f"{register} = {instruction}")
        if self.lines is self.entry:
            self.invariants.add(register)
        return register

    def pure(self, instruction: str, *operands: str | int) -> str:
        """Emit an instruction that cannot trap, sets no flag and touches no memory."""
        if all(str(x)[0] != "%" or x in self.invariants for x in operands):
            if instruction not in self._hoisted:
                self._hoisted[instruction] = self.emit_once(instruction)
                self.invariants.add(self._hoisted[instruction])
            return self._hoisted[instruction]
        if instruction not in self.available:
            self.available[instruction] = self.emit(instruction)
        return self.available[instruction]

    def emit_once(self, instruction: str) -> str:
        register = self.name()
        self.entry.append(f"{register} = {instruction}")
        return register

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def call(self, result: str, function: str, *args: tuple[str, str], attributes: str = "") -> str:
        """Call an intrinsic or a routine of the C library. Each argument is a type and a value."""
        self.declarations.add(f"declare {result} @{function}({', '.join(kind for kind, _ in args)}) {attributes}")
        return self.emit(f"call {result} @{function}({', '.join(map(' '.join, args))})")

    def op(self, name: str, a: str | int, b: str | int, kind: str = "i64") -> str:
        if name not in _PURE:
            return self.emit(f"{name} {kind} {a}, {b}")
        x, y, (function, neutral) = _literal(a), _literal(b), _PURE[name]
        if function and kind == "i64" and x is not None and y is not None and abs(function(x, y)) < 1 << 62:
            return str(function(x, y))
        if neutral is not None and (y == neutral or (x == neutral and name != "sub")):
            return str(a if y == neutral else b)
        return self.pure(f"{name} {kind} {a}, {b}", a, b)

    def compare(self, predicate: str, a: str | int, b: str | int, kind: str = "i64") -> str:
        x, y = (0, 0) if a == b else (_literal(a), _literal(b))
        if x is not None and y is not None and (predicate[0] != "u" or min(x, y) >= 0) and (kind == "i64" or a == b):
            return str(getattr(operator, predicate[-2:])(x, y)).lower()
        return self.pure(f"icmp {predicate} {kind} {a}, {b}", a, b)

    def select(self, condition: str, a: str | int, b: str | int, kind: str = "i64") -> str:
        if condition in ("true", "false") or str(a) == str(b):
            return str(a if condition == "true" else b)
        return self.pure(f"select i1 {condition}, {kind} {a}, {kind} {b}", condition, a, b)

    def extreme(self, name: str, a: str | int, b: str | int) -> str:
        self.declarations.add(f"declare i64 @llvm.{name}.i64(i64, i64) ")
        return self.pure(f"call i64 @llvm.{name}.i64(i64 {a}, i64 {b})", a, b)

    def magnitude(self, a: str) -> str:
        return self.select(self.compare("slt", a, 0), self.op("sub", 0, a), a)

    def negation(self, condition: str) -> str:
        return {"true": "false", "false": "true"}.get(condition) or self.op("xor", condition, "true", "i1")

    def all_of(self, *conditions: str) -> str:
        return self._folded("and", tuple(x for x in conditions if x != "true") or ("true",), "i1")

    def any_of(self, *conditions: str) -> str:
        return "true" if "true" in conditions else self._folded("or", conditions or ("false",), "i1")

    def product(self, factors: tuple[str, ...]) -> str:
        return self._folded("mul", factors or ("1",), "i64")

    def _folded(self, name: str, values: tuple[str, ...], kind: str) -> str:
        result = values[0]
        for value in values[1:]:
            result = self.op(name, result, value, kind)
        return result

    def offset(self, pointer: str, nbytes: str | int) -> str:
        if _literal(nbytes) == 0:
            return pointer
        return self.pure(f"getelementptr i8, ptr {pointer}, i64 {nbytes}", pointer, nbytes)

    def local(self, kind: str) -> str:
        return self.emit_once(f"alloca {kind}, align 8")

    def load(self, pointer: str, kind: str = "i64") -> str:
        return self.emit(f"load {kind}, ptr {pointer}")

    def store(self, value: str | int, pointer: str, kind: str = "i64") -> None:
        self.do(f"store {kind} {value}, ptr {pointer}")

    def label(self) -> str:
        return self.name("b")

    def start(self, label: str, available: dict[str, str] | None = None) -> None:
        """Begin a block. The one before it, if it is open, falls into it. `available` holds on every path to it."""
        self.available = {} if available is None else available
        self.jump(label)
        self.lines.append(f"{label}:")
        self.is_open = True

    def jump(self, label: str, metadata: str = "") -> None:
        if self.is_open:
            self.end(f"br label %{label}{metadata}")

    def repeat(self, label: str, vectorise: bool = False) -> None:
        self.jump(label, VECTOR_LOOP if vectorise else _PLAIN_LOOP)

    def branch(self, condition: str, then: str, otherwise: str, is_likely: bool = False) -> None:
        self.end(f"br i1 {condition}, label %{then}, label %{otherwise}{', !prof !7' if is_likely else ''}")

    def end(self, terminator: str) -> None:
        self.lines.append(terminator)
        self.is_open = False

    @contextmanager
    def unless(self, condition: str, is_likely: bool = True) -> Iterator[None]:
        inside, after = self.label(), self.label()
        self.branch(condition, after, inside, is_likely)
        before = self.available
        self.start(inside, dict(before))
        yield
        self.start(after, before)

    @contextmanager
    def counting(self, count: str, vectorise: bool = False) -> Iterator[str]:
        """A loop from 0 up to `count`."""
        counter, head, body, after = self.local("i64"), self.label(), self.label(), self.label()
        self.store(0, counter)
        before = self.available
        self.start(head)
        index = self.load(counter)
        self.branch(self.compare("slt", index, count), body, after)
        self.start(body, dict(before))
        yield index
        self.store(self.op("add nuw nsw", index, 1), counter)
        self.repeat(head, vectorise)
        self.start(after, before)
