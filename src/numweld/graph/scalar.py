"""The table of primitive operations on single real numbers, and a builder of expressions over them.

Types are "bool", "i8" to "i64", "u8" to "u64", "f32", "f64", and "index" for addresses. Integer arithmetic wraps.
A new primitive is one row here and one in each code generator; a maths routine needs only its name in ROUTINES.
"""

import struct
from typing import Any

import numpy

# Routines that C and CUDA both have under these names.
ROUTINES = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "pow", "hypot", "fmod", "nextafter"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "lgamma"),
)

# Each primitive, and its rough cost in simple instructions.
PRIMITIVES: dict[str, int] = {
    **dict.fromkeys(("add", "sub", "mul", "neg", "fma", "abs", "copysign", "floor", "ceil", "trunc", "rint"), 1),
    **dict.fromkeys(("and", "or", "xor", "not", "popcount", "lt", "le", "eq", "ne", "select", "bitcast"), 1),
    **dict.fromkeys(("shl", "shr"), 1),  # the count is less than the width
    **dict.fromkeys(("div", "sqrt"), 10),
    **dict.fromkeys(("quot", "rem"), 25),  # integer, towards zero; the quotient must exist and fit
    "convert": 1,  # a float must be within the range of an integer type
    "from_half": 1,  # float16 bits as u16, to f32
    "to_half": 1,
    **dict.fromkeys(ROUTINES, 35),
}


class Value:
    """One scalar in an expression. Equal expressions from one builder are one object."""

    __slots__ = ("args", "builder", "detail", "op", "type")

    def __init__(self, builder: "Builder", op: str, type: str, args: tuple["Value", ...], detail: Any) -> None:
        self.builder = builder
        self.op = op
        self.type = type
        self.args = args
        self.detail = detail

    def like(self, other: "Value | float") -> "Value":
        """`other`, as a constant of this type if it is a Python number."""
        return other if isinstance(other, Value) else self.builder.constant(other, self.type)

    def call(self, op: str, *others: "Value | float") -> "Value":
        return self.builder.make(op, self.type, (self, *map(self.like, others)))

    def compare(self, op: str, other: "Value | float") -> "Value":
        return self.builder.make(op, "bool", (self, self.like(other)))

    def to(self, type: str) -> "Value":
        return self if type == self.type else self.builder.make("convert", type, (self,))

    def reinterpret(self, type: str) -> "Value":
        return self.builder.make("bitcast", type, (self,))

    def pick(self, yes: "Value | float", no: "Value | float") -> "Value":
        """`yes` where this is true, else `no`. One of them must be a Value."""
        model = yes if isinstance(yes, Value) else no
        assert isinstance(model, Value)
        yes, no = model.like(yes), model.like(no)
        if self.op == "constant" or yes is no:
            return yes if self.detail else no
        return self.builder.make("select", model.type, (self, yes, no))

    def __add__(self, other: "Value | float") -> "Value":
        return self.call("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self.call("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self.call("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self.call("div", other)

    def __neg__(self) -> "Value":
        return self.call("neg")

    def __abs__(self) -> "Value":
        return self.call("abs")

    def __and__(self, other: "Value | float") -> "Value":
        other = self.like(other)
        if self.type == "bool" and "constant" in (self.op, other.op):
            return self.pick(other, self) if self.op == "constant" else other.pick(self, other)
        return self.call("and", other)

    def __or__(self, other: "Value | float") -> "Value":
        return self.call("or", other)

    def __xor__(self, other: "Value | float") -> "Value":
        return self.call("xor", other)

    def __invert__(self) -> "Value":
        return self.call("not")

    def __lt__(self, other: "Value | float") -> "Value":
        return self.compare("lt", other)

    def __le__(self, other: "Value | float") -> "Value":
        return self.compare("le", other)

    def __gt__(self, other: "Value | float") -> "Value":
        return self.like(other) < self

    def __ge__(self, other: "Value | float") -> "Value":
        return self.like(other) <= self

    def eq(self, other: "Value | float") -> "Value":
        return self.compare("eq", other)

    def ne(self, other: "Value | float") -> "Value":
        return self.compare("ne", other)


class Builder:
    def __init__(self) -> None:
        self.values: dict[tuple[Any, ...], Value] = {}

    def make(self, op: str, type: str, args: tuple[Value, ...] = (), detail: Any = None) -> Value:
        key = op, type, args, detail
        found = self.values.get(key)
        if found is None:
            found = self.values[key] = Value(self, *key)
        return found

    def constant(self, number: float, type: str) -> Value:
        """A constant's detail is its bit pattern, so that NaN and the two zeros stay exact."""
        if type[0] == "f":
            number = int.from_bytes(struct.pack("<f" if type == "f32" else "<d", number), "little")
        return self.make("constant", type, (), int(number) % (1 << bits(type)))


def bits(type: str) -> int:
    return 1 if type == "bool" else 64 if type == "index" else int(type[1:])


def type_of(dtype: numpy.dtype[Any]) -> str:
    """The type in which a value of `dtype`, or each half of a complex one, is worked on."""
    if dtype.kind == "b":
        return "bool"
    if dtype.kind == "c":
        return f"f{dtype.itemsize * 4}"
    return f"f{max(32, dtype.itemsize * 8)}" if dtype.kind == "f" else f"{dtype.kind}{dtype.itemsize * 8}"
