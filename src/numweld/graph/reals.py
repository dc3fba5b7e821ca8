"""NumPy's elementwise functions on booleans, integers and real floats, written in primitives."""

import functools
import math
from collections.abc import Callable

import numpy

from numweld.graph.scalar import Value, bits

Formula = Callable[..., Value]


def is_nan(x: Value) -> Value:
    return x.ne(x)


def is_inf(x: Value) -> Value:
    return abs(x).eq(math.inf)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def sign_bit(x: Value) -> Value:
    return x.reinterpret(f"i{bits(x.type)}") < 0


def truth(x: Value) -> Value:
    return x if x.type == "bool" else x.ne(0)


def _primitive(name: str) -> Formula:
    return lambda x, *others: x.call(name, *others)


def _always(answer: bool) -> Formula:
    return lambda x: x.builder.constant(answer, "bool")


def _same(x: Value) -> Value:
    return x


def _comparison(op: str, swapped: bool = False) -> Formula:
    def compare(a: Value, b: Value) -> Value:
        if swapped:
            a, b = b, a
        if a.type == b.type:
            return a.compare(op, b)
        # int64 against uint64: a negative number is less than every unsigned one.
        negative, answer = (a < 0, op != "eq") if a.type == "i64" else (b < 0, op == "ne")
        return negative.pick(answer, a.to("u64").compare(op, b.to("u64")))

    return compare


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Python's floor division and remainder, with NumPy's answers for a zero divisor."""
    rest = a.call("fmod", b)
    wrong_side = rest.ne(0) & (b < 0).ne(rest < 0)
    exact = (a - rest) / b
    exact = wrong_side.pick(exact - 1, exact)
    whole = exact.call("floor")
    whole = (exact - whole > 0.5).pick(whole + 1, whole)
    whole = exact.ne(0).pick(whole, a.like(0).call("copysign", a / b))
    rest = rest.ne(0).pick(wrong_side.pick(rest + b, rest), a.like(0).call("copysign", b))
    return b.eq(0).pick(a / b, whole), rest


def _truncating_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """C's division, with zero for a zero divisor, and no trap on INT_MIN / -1."""
    awkward = b.eq(0) | b.eq(-1) if a.type[0] == "i" else b.eq(0)
    safe = awkward.pick(1, b)
    quotient = a.call("quot", safe)
    return b.eq(0).pick(0, awkward.pick(-a, quotient)), a - quotient * safe


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    quotient, rest = _truncating_divmod(a, b)
    if a.type[0] == "u":
        return quotient, rest
    wrong_side = rest.ne(0) & (b < 0).ne(rest < 0)
    return wrong_side.pick(quotient - 1, quotient), wrong_side.pick(rest + b, rest)


def _shift(op: str) -> Formula:
    def shift(a: Value, count: Value) -> Value:
        width = bits(a.type)
        too_far = a.call("shr", width - 1) if op == "shr" and a.type[0] == "i" else a.like(0)
        return (count.to(f"u{width}") < width).pick(a.call(op, count & (width - 1)), too_far)

    return shift


def _integer_power(exponent_bits: int) -> Formula:
    def power(base: Value, exponent: Value) -> Value:
        result = base.like(1)
        for bit in range(min(exponent_bits, bits(base.type))):
            result = (exponent & (1 << bit)).ne(0).pick(result * base, result)
            base = base * base
        return result

    return power


def _short_power(exponent: float) -> Formula:
    """A power as at most four products, quotients and roots, each within 1 ULP, with no intermediate overflow."""

    def power(x: Value) -> Value:
        whole, half = divmod(abs(exponent), 1)
        x = (x.eq(0) | is_inf(x)).pick(abs(x), x) if half else x  # as pow does, unlike sqrt
        factors = [x] * int(whole) + [x.call("sqrt")] * bool(half)
        if exponent > 0:
            return functools.reduce(Value.__mul__, factors)
        return functools.reduce(Value.__truediv__, factors, x.like(1))

    return power


def _integer_abs(x: Value) -> Value:
    return x if x.type[0] == "u" else (x < 0).pick(-x, x)


def _log_add(power: str, scale: float) -> Formula:
    """log(base**a + base**b), where `scale` is 1 / ln(base)."""

    def log_add(a: Value, b: Value) -> Value:
        gap = a - b
        total = (gap > 0).pick(a, b) + (-abs(gap)).call(power).call("log1p") * scale
        return a.eq(b).pick(a + math.log(2) * scale, total)

    return log_add


def _hypot(a: Value, b: Value) -> Value:
    """Return the larger side when the other is negligible: CUDA's hypot may round the largest float to infinity."""
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    return (small < large * 2.0**-30).pick(large, a.call("hypot", b))


def _ratio(top: float, bottom: float) -> Formula:
    """Multiply by top / bottom, worked out in the operand's own precision as NumPy does."""

    def scale(x: Value) -> Value:
        real = numpy.float32 if x.type == "f32" else numpy.float64
        return x * float(real(top) / real(bottom))

    return scale


def maximum(a: Value, b: Value) -> Value:
    return ((a > b) | is_nan(a) if a.type[0] == "f" else a > b).pick(a, b)


def minimum(a: Value, b: Value) -> Value:
    return ((a < b) | is_nan(a) if a.type[0] == "f" else a < b).pick(a, b)


SHORT_POWERS = {
    exponent: f"power({exponent})" for exponent in (1, 1.5, 2.5, 3, 3.5, 4, 5, -0.5, -1.5, -2, -2.5, -3, -4)
}

_ANY: dict[str, Formula] = {
    "equal": _comparison("eq"),
    "not_equal": _comparison("ne"),
    "less": _comparison("lt"),
    "less_equal": _comparison("le"),
    "greater": _comparison("lt", swapped=True),
    "greater_equal": _comparison("le", swapped=True),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: truth(a) ^ truth(b),
    "logical_not": lambda a: ~truth(a),
    "maximum": maximum,
    "minimum": minimum,
    "clip": lambda x, low, high: minimum(maximum(x, low), high),
}
_EXACT: dict[str, Formula] = {
    **_ANY,
    "bitwise_and": Value.__and__,
    "bitwise_or": Value.__or__,
    "bitwise_xor": Value.__xor__,
    "invert": Value.__invert__,
    "fmax": maximum,
    "fmin": minimum,
    "isnan": _always(False),
    "isinf": _always(False),
    "isfinite": _always(True),
    **dict.fromkeys(("floor", "ceil", "trunc"), _same),
}
_ARITHMETIC: dict[str, Formula] = {
    "add": Value.__add__,
    "subtract": Value.__sub__,
    "multiply": Value.__mul__,
    "negative": Value.__neg__,
    "positive": _same,
    "conjugate": _same,
    "square": lambda x: x * x,
}

BOOLEAN: dict[str, Formula] = {**_EXACT, "add": Value.__or__, "multiply": Value.__and__, "absolute": _same}

INTEGER: dict[str, Formula] = {
    **_EXACT,
    **_ARITHMETIC,
    "absolute": _integer_abs,
    "sign": lambda x: (x > 0).to(x.type) - (x < 0).to(x.type),
    "floor_divide": lambda a, b: _integer_divmod(a, b)[0],
    "remainder": lambda a, b: _integer_divmod(a, b)[1],
    "fmod": lambda a, b: _truncating_divmod(a, b)[1],
    "left_shift": _shift("shl"),
    "right_shift": _shift("shr"),
    "bitwise_count": lambda x: _integer_abs(x).call("popcount").to("u8"),
    # The caller knows how many bits the exponent needs, and that it is not negative.
    **{f"power{width}": _integer_power(width) for width in (2, 4, 8, 16, 32, 64)},
}

FLOAT: dict[str, Formula] = {
    **_ANY,
    **_ARITHMETIC,
    **{name: _primitive(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fmod")},
    **{name: _primitive(name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt")},
    **{name: _primitive(name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": _primitive(f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "hypot": _hypot,
    "nextafter": _primitive("nextafter"),
    "power": _primitive("pow"),
    **{name: _short_power(exponent) for exponent, name in SHORT_POWERS.items()},
    "float_power": _primitive("pow"),
    "divide": Value.__truediv__,
    "reciprocal": lambda x: x.like(1) / x,
    "floor_divide": lambda a, b: _float_divmod(a, b)[0],
    "remainder": lambda a, b: _float_divmod(a, b)[1],
    "absolute": abs,
    "fabs": abs,
    "sign": lambda x: (x > 0).pick(1, (x < 0).pick(-1, x.eq(0).pick(0, x))),
    "heaviside": lambda x, at_zero: is_nan(x).pick(x, x.eq(0).pick(at_zero, (x > 0).to(x.type))),
    "fmax": lambda a, b: ((a > b) | is_nan(b)).pick(a, b),
    "fmin": lambda a, b: ((a < b) | is_nan(b)).pick(a, b),
    "isnan": is_nan,
    "isinf": is_inf,
    "isfinite": is_finite,
    "signbit": sign_bit,
    "logaddexp": _log_add("exp", 1.0),
    "logaddexp2": _log_add("exp2", 1 / math.log(2)),
    **dict.fromkeys(("radians", "deg2rad"), _ratio(math.pi, 180)),
    **dict.fromkeys(("degrees", "rad2deg"), _ratio(180, math.pi)),
}
