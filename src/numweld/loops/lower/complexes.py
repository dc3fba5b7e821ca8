"""Arithmetic on complex scalars, in Python's or NumPy's own order of operations. Any special value is left to them."""

import sys

from numweld.loops.lower import casts, floats
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import LLVM, Scalar, Unsupported

# The same on arrays, whose products NumPy computes with fused multiply-adds.
ELEMENTWISE = frozenset({"add", "subtract", "negative", "positive", "conjugate"})


class _Real:
    """A register that takes Python's operators, so that formulas read as they do on paper."""

    def __init__(self, out: Emitter, llvm: str, register: str) -> None:
        self.out, self.llvm, self.register = out, llvm, register

    def _new(self, register: str) -> "_Real":
        return _Real(self.out, self.llvm, register)

    def _apply(self, instruction: str, other: "_Real") -> "_Real":
        return self._new(self.out.op(instruction, self.register, other.register, self.llvm))

    def __add__(self, other: "_Real") -> "_Real":
        return self._apply("fadd", other)

    def __sub__(self, other: "_Real") -> "_Real":
        return self._apply("fsub", other)

    def __mul__(self, other: "_Real") -> "_Real":
        return self._apply("fmul", other)

    def __truediv__(self, other: "_Real") -> "_Real":
        return self._apply("fdiv", other)

    def __neg__(self) -> "_Real":
        return self._new(self.out.emit(f"fneg {self.llvm} {self.register}"))

    def __abs__(self) -> "_Real":
        return self._new(floats.intrinsic(self.out, "fabs", self.llvm, self.register))

    def where(self, condition: str, otherwise: "_Real") -> "_Real":
        return self._new(self.out.select(condition, self.register, otherwise.register, self.llvm))


def _parts(out: Emitter, z: Scalar) -> tuple[_Real, _Real]:
    real, imaginary = casts.parts(out, z)
    return _Real(out, LLVM[real.type], real.register), _Real(out, LLVM[real.type], imaginary.register)


def _finite(out: Emitter, kind: type, real: _Real, imaginary: _Real) -> Scalar:
    out.guard(out.all_of(out.is_finite(real.register, real.llvm), out.is_finite(imaginary.register, real.llvm)))
    return casts.from_parts(out, kind, real.register, imaginary.register)


def operate(out: Emitter, name: str, operands: list[Scalar]) -> Scalar | None:
    """None if it has no formula."""
    kind = operands[0].type
    if kind is complex and sys.version_info >= (3, 14):
        raise Unsupported("this version of Python has other rules for complex numbers")
    (a, b), (c, d) = _parts(out, operands[0]), _parts(out, operands[-1])
    match name:
        case "add":
            return _finite(out, kind, a + c, b + d)
        case "subtract":
            return _finite(out, kind, a - c, b - d)
        case "multiply":
            return _finite(out, kind, a * c - b * d, a * d + b * c)
        case "divide":
            return _finite(out, kind, *_quotient(out, kind, a, b, c, d))
        case "positive":
            return operands[0]
        case "negative":
            return _finite(out, kind, -a, -b)
        case "conjugate":
            return _finite(out, kind, a, -b)
        case "absolute":
            length = floats.library_call(out, "hypot", a.llvm, a.register, b.register)
            out.guard(out.is_finite(length, a.llvm))
            return Scalar(casts.PART[kind], length)
    return None


def _quotient(out: Emitter, kind: type, a: _Real, b: _Real, c: _Real, d: _Real) -> tuple[_Real, _Real]:
    """Smith's method, which divides through by the divisor's larger part. NumPy multiplies by the reciprocal."""
    is_wide = out.op("fcmp oge", abs(c).register, abs(d).register, a.llvm)
    large, small = c.where(is_wide, d), d.where(is_wide, c)
    ratio = small / large
    scale = large + small * ratio
    out.guard(out.is_finite(scale.register, a.llvm))
    real = (a + b * ratio).where(is_wide, a * ratio + b)
    imaginary = (b - a * ratio).where(is_wide, b * ratio - a)
    if kind is complex:
        return real / scale, imaginary / scale
    reciprocal = _Real(out, a.llvm, "1.0") / scale
    return real * reciprocal, imaginary * reciprocal


def power(out: Emitter, z: Scalar, exponent: Scalar) -> Scalar:
    if type(exponent.constant) not in (int, float) or exponent.constant not in (2, 3):
        raise Unsupported("it raises a complex number to a power other than 2 or 3")

    def times(x: Scalar, y: Scalar) -> Scalar:
        return casts.scalar(operate(out, "multiply", [x, y]) or x)

    square = times(z, z)
    if z.type is complex:  # Python starts from 1, and multiplying by that can change the sign of a zero
        one = casts.constant(1 + 0j)
        return times(one if exponent.constant == 2 else times(one, z), square)
    result = square if exponent.constant == 2 else times(z, square)
    return Scalar(z.type, out.select(casts.truth(out, z), result.register, "zeroinitializer", LLVM[z.type]))
