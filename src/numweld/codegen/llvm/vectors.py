"""Write LLVM IR on vectors: the function's text, and each primitive on all lanes at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from numweld.graph.kernel import Instruction
from numweld.graph.scalar import ROUTINES, bits
from numweld.runtime.cpu import linker

# By the first letter of the operands' type: float, signed, then unsigned or boolean.
_OPCODES = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "", ""),
    "quot": ("", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "inside": ("", "icmp ult", ""),
    **{name: (name,) * 3 for name in ("and", "or", "xor", "shl")},
}
_INTRINSICS = {name: name for name in ("fma", "sqrt", "copysign", "floor", "ceil", "trunc", "rint")}
_INTRINSICS |= {"abs": "fabs", "popcount": "ctpop"}


class Processor(NamedTuple):
    register: int  # bytes in a vector register
    vector_routines: str  # the letter that names this instruction set in libmvec, or ""
    masks: bool  # whether masked loads and stores of every width are cheap
    single_lanes: bool = False  # whether a row is better ended with vectors of one lane than under a mask


def scalar_type(type: str) -> str:
    return {"f32": "float", "f64": "double"}.get(type) or f"i{bits(type)}"


def suffix(type: str, lanes: int) -> str:
    """How a vector type is spelt in an intrinsic's name."""
    return f"v{lanes}{'f' if type[0] == 'f' else 'i'}{bits(type)}"


class Function:
    """The text of one function. Every method that computes something returns the name of the result."""

    def __init__(self, lanes: int, processor: Processor) -> None:
        self.lanes = lanes
        self.processor = processor
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.globals: dict[str, str] = {}
        self._count = 0

    def name(self) -> str:
        self._count += 1
        return f"t{self._count}"

    def emit(self, text: str) -> str:
        name = f"%{self.name()}"
        self.lines.append(f"  {name} = {text}")
        return name

    def call(self, result: str, function: str, args: Sequence[tuple[str, str]], attributes: str = "") -> str:
        types = ", ".join(type for type, _ in args)
        self.globals.setdefault(function, f"declare {result} @{function}({types}) {attributes}")
        text = f"call {result} @{function}({', '.join(f'{type} {value}' for type, value in args)})"
        if result == "void":
            self.lines.append(f"  {text}")
            return ""
        return self.emit(text)

    def variable(self, type: str, value: str) -> str:
        name = f"%{self.name()}"
        self.entry.append(f"  {name} = alloca {type}")
        self.set(name, type, value)
        return name

    def set(self, variable: str, type: str, value: str) -> None:
        self.lines.append(f"  store {type} {value}, ptr {variable}")

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        label = self.name()
        self.lines += [f"  br i1 {condition}, label %{label}.then, label %{label}.end", f"{label}.then:"]
        yield
        self.lines += [f"  br label %{label}.end", f"{label}.end:"]

    @contextmanager
    def loop(self, start: str, stop: str, step: list[str]) -> Iterator[str]:
        """Count from `start` up to `stop`. The body may set `step[0]` to a value that it computes."""
        counter, label = self.variable("i64", start), self.name()
        self.lines += [f"  br label %{label}.test", f"{label}.test:"]
        now = self.emit(f"load i64, ptr {counter}")
        more = self.emit(f"icmp slt i64 {now}, {stop}")
        self.lines += [f"  br i1 {more}, label %{label}.body, label %{label}.end", f"{label}.body:"]
        yield now
        self.set(counter, "i64", self.emit(f"add nsw i64 {now}, {step[0]}"))
        self.lines += [f"  br label %{label}.test", f"{label}.end:"]

    @contextmanager
    def one_lane(self) -> Iterator[None]:
        lanes, self.lanes = self.lanes, 1
        yield
        self.lanes = lanes

    def vector(self, type: str, lanes: int = 0) -> str:
        return f"<{lanes or self.lanes} x {scalar_type(type)}>"

    def shuffle(self, type: str, lanes: int, first: str, second: str, order: Iterable[int]) -> str:
        picks = [f"i32 {k}" for k in order]
        vector = self.vector(type, lanes)
        return self.emit(
            f"shufflevector {vector} {first}, {vector} {second}, <{len(picks)} x i32> <{', '.join(picks)}>"
        )

    def splat(self, type: str, scalar: str) -> str:
        one = self.emit(f"insertelement {self.vector(type, 1)} poison, {scalar_type(type)} {scalar}, i32 0")
        return self.shuffle(type, 1, one, "poison", [0] * self.lanes)

    def opaque(self, integer: str, value: str) -> str:
        """The same value in an integer register, with its origin hidden from the optimiser."""
        return self.emit(f'call {integer} asm "", "=r,0"({integer} {value}) nounwind memory(none)')

    def spread_first(self, type: str, vector: str) -> str:
        """Its first lane in every lane.

        As a shuffle, LLVM 22 merges this with those that fold the lanes, and on Intel's AVX-512 then reads a wrong one.
        """
        scalar, integer = scalar_type(type), f"i{max(8, bits(type))}"
        there, back = ("zext", "trunc") if type == "bool" else ("bitcast", "bitcast")
        first = self.emit(f"extractelement {self.vector(type)} {vector}, i32 0")
        hidden = self.opaque(integer, self.emit(f"{there} {scalar} {first} to {integer}"))
        return self.splat(type, self.emit(f"{back} {integer} {hidden} to {scalar}"))

    def join(self, type: str, lanes: int, pieces: Sequence[str]) -> tuple[str, int]:
        """Pieces of `lanes` each, end to end and padded to a power of two; and the lanes in the result."""
        while len(pieces) > 1:
            pairs = zip(pieces[::2], [*pieces[1::2], "poison"], strict=False)
            pieces = [self.shuffle(type, lanes, a, b, range(2 * lanes)) for a, b in pairs]
            lanes *= 2
        return pieces[0], lanes

    def first_lanes(self, count: str) -> str:
        """A mask of the first `count` lanes, which is at least one."""
        ones = self.emit(f"lshr i64 -1, {self.emit(f'sub i64 64, {count}')}")
        ones = ones if self.lanes == 64 else self.emit(f"trunc i64 {ones} to i{self.lanes}")
        return self.emit(f"bitcast i{self.lanes} {ones} to {self.vector('bool')}")

    def select(self, type: str, condition: str, yes: str, no: str) -> str:
        vector = self.vector(type)
        return self.emit(f"select {self.vector('bool')} {condition}, {vector} {yes}, {vector} {no}")

    def primitive(self, instruction: Instruction, args: Sequence[str], types: Sequence[str]) -> str:
        op, type, _, detail = instruction
        vector = self.vector(type)
        if op == "constant":
            pattern = f"i{bits(type)} {detail}"
            return self.splat(type, self.emit(f"bitcast {pattern} to {scalar_type(type)}"))
        if op == "quot" and type != "index":
            return self.quotient(type, *args)
        if op in _OPCODES:
            opcode = _OPCODES[op]["fi".find(types[0][0])]
            return self.emit(f"{opcode} {self.vector(types[0])} {args[0]}, {args[1]}")
        if op in _INTRINSICS:
            return self.intrinsic(op, type, *args)
        if op == "fmod" and self.processor.register >= 32:  # those processors have a fused multiply-add
            return self.fmod(type, *args)
        if op in ROUTINES:
            return self.routine(op, type, args)
        match op:
            case "select":
                return self.select(type, *args)
            case "convert":
                return self.convert(args[0], types[0], type)
            case "bitcast":
                return self.emit(f"bitcast {self.vector(types[0])} {args[0]} to {vector}")
            case "neg":
                return self.emit(f"{'fneg' if type[0] == 'f' else 'sub'} {vector} {_ZERO * (type[0] != 'f')}{args[0]}")
            case "not":
                return self.emit(f"xor {vector} {args[0]}, {self.splat(type, '-1')}")
            case "wrap":
                below = self.emit(f"icmp slt {vector} {args[0]}, {args[1]}")
                return self.select(type, below, args[0], self.emit(f"sub {vector} {args[0]}, {args[1]}"))
            case "from_half":
                half = self.emit(f"bitcast {self.vector('u16')} {args[0]} to <{self.lanes} x half>")
                return self.emit(f"fpext <{self.lanes} x half> {half} to {vector}")
            case "to_half":
                half = self.emit(f"fptrunc {self.vector('f32')} {args[0]} to <{self.lanes} x half>")
                return self.emit(f"bitcast <{self.lanes} x half> {half} to {vector}")
        raise NotImplementedError(op)

    def intrinsic(self, op: str, type: str, *args: str) -> str:
        vector = self.vector(type)
        return self.call(vector, f"llvm.{_INTRINSICS[op]}.{suffix(type, self.lanes)}", [(vector, a) for a in args])

    def fmod(self, type: str, a: str, b: str) -> str:
        """The C library's takes one lane at a time. So it gets only the vectors with a huge quotient or an infinity.

        Otherwise the rounded quotient is right or one too large, and what it leaves over is exact in either case.
        """
        vector, masks = self.vector(type), self.vector("bool")
        x, y = (self.intrinsic("abs", type, arg) for arg in (a, b))
        quotient = self.intrinsic("trunc", type, self.emit(f"fdiv {vector} {x}, {y}"))
        rest = self.intrinsic("fma", type, self.emit(f"fneg {vector} {quotient}"), y, x)
        is_over = self.emit(f"fcmp olt {vector} {rest}, zeroinitializer")
        rest = self.select(type, is_over, self.emit(f"fadd {vector} {rest}, {y}"), rest)
        is_huge = self.emit(f"fcmp uge {vector} {quotient}, {self.splat(type, _WHOLE_NUMBERS_END[type])}")
        is_hard = self.emit(f"or {masks} {is_huge}, {self.emit(f'fcmp uno {vector} {rest}, {rest}')}")
        usual = self.intrinsic("copysign", type, rest, a)
        return self.unless_any(type, is_hard, usual, lambda: self.routine("fmod", type, (a, b)))

    def quotient(self, type: str, a: str, b: str) -> str:
        """Integer division has no vector instructions. Dividing doubles has, and is exact for 32 bits."""
        vector, narrow = self.vector(type), f"{type[0]}32"
        if bits(type) <= 32:
            a, b = (self.convert(arg, type, "f64") for arg in (a, b))
            return self.convert(self.emit(f"fdiv {self.vector('f64')} {a}, {b}"), "f64", type)
        usual = self.convert(self.quotient(narrow, *(self.convert(arg, type, narrow) for arg in (a, b))), narrow, type)
        shift = self.splat(type, str(2**30 * (type[0] == "i")))
        x, y = (self.emit(f"add {vector} {arg}, {shift}") for arg in (a, b))
        is_wide = self.emit(f"icmp uge {vector} {self.emit(f'or {vector} {x}, {y}')}, {self.splat(type, str(2**31))}")
        opcode = "sdiv" if type[0] == "i" else "udiv"
        return self.unless_any(type, is_wide, usual, lambda: self.emit(f"{opcode} {vector} {a}, {b}"))

    def unless_any(self, type: str, condition: str, usual: str, otherwise: Callable[[], str]) -> str:
        """The `usual` vector; or if the condition holds in any lane, the one that `otherwise` computes."""
        vector, masks = self.vector(type), self.vector("bool")
        result = self.variable(vector, usual)
        lanes = self.emit(f"bitcast {masks} {self.emit(f'freeze {masks} {condition}')} to i{self.lanes}")
        with self.when(self.emit(f"icmp ne i{self.lanes} {lanes}, 0")):
            self.set(result, vector, otherwise())
        return self.emit(f"load {vector}, ptr {result}")

    def convert(self, value: str, source: str, target: str) -> str:
        grows = bits(target) > bits(source)
        if source[0] == "f":
            opcode = {"f": "fpext" if grows else "fptrunc", "i": "fptosi", "u": "fptoui"}[target[0]]
        elif target[0] == "f":
            opcode = "sitofp" if source[0] == "i" else "uitofp"
        elif bits(source) == bits(target):
            return value
        else:
            opcode = ("sext" if source[0] == "i" else "zext") if grows else "trunc"
        result = self.emit(f"{opcode} {self.vector(source)} {value} to {self.vector(target)}")
        return self.emit(f"freeze {self.vector(target)} {result}") if opcode.startswith("fpto") else result

    def routine(self, name: str, type: str, args: Sequence[str]) -> str:
        """Every lane, in every kernel, goes through one routine, so a recomputed value has the same bits."""
        name += "f" * (type == "f32")
        width = self.processor.register * 8 // bits(type)
        function = f"_ZGV{self.processor.vector_routines}N{width}{'v' * len(args)}_{name}"
        if not linker.has_symbol(function):
            function, width = self._lane_by_lane(name, type, len(args)), self.lanes
        vector, results = self.vector(type, width), []
        for start in range(0, self.lanes, width):
            order = [(start + k) % self.lanes for k in range(width)]
            pieces = [(vector, self.shuffle(type, self.lanes, arg, "poison", order)) for arg in args]
            results.append(self.call(vector, function, pieces, _PURE))
        whole, lanes = self.join(type, width, results)
        return self.shuffle(type, lanes, whole, "poison", range(self.lanes))

    def _lane_by_lane(self, name: str, type: str, count: int) -> str:
        """A function of whole vectors that calls the C library's scalar routine on each lane."""
        helper = Function(self.lanes, self.processor)
        helper.globals = self.globals
        scalar, vector = scalar_type(type), self.vector(type)
        result = helper.variable(vector, "poison")
        with helper.loop("0", str(self.lanes), ["1"]) as lane:
            args = [(scalar, helper.emit(f"extractelement {vector} %x{k}, i64 {lane}")) for k in range(count)]
            value = helper.call(scalar, name, args, f"nobuiltin {_PURE}")
            before = helper.emit(f"load {vector}, ptr {result}")
            helper.set(result, vector, helper.emit(f"insertelement {vector} {before}, {scalar} {value}, i64 {lane}"))
        helper.lines.append(f"  ret {vector} {helper.emit(f'load {vector}, ptr {result}')}")
        parameters = ", ".join(f"{vector} %x{k}" for k in range(count))
        own = f"each{self.lanes}.{name}"
        self.globals[own] = helper.text(f"internal {vector} @{own}({parameters}) noinline {_PURE}")
        return own

    def text(self, signature: str) -> str:
        return "\n".join([f"define {signature} {{", *self.entry, *self.lines, "}"])


_WHOLE_NUMBERS_END = {"f32": f"{2**24}.0", "f64": f"{2**53}.0"}  # below these, a float can be any integer
_ZERO = "zeroinitializer, "
_PURE = "nounwind willreturn memory(none)"
