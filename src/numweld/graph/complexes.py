"""NumPy's elementwise functions on complex numbers, each a (real, imaginary) pair, written in primitives.

Infinities, NaNs and branch cuts follow Annex G of the C standard, as NumPy's do.
"""

import math
from collections.abc import Callable

import numpy

from numweld.graph.reals import is_finite, is_inf, is_nan
from numweld.graph.scalar import Value

Pair = tuple[Value, ...]

# By type: where exp overflows, and a power of four that moves any number well away from either end of the range.
_EXP_LIMIT = {"f32": 88.0, "f64": 709.0}
_RESCALE = {"f32": 2.0**48, "f64": 2.0**108}


def pick(condition: Value, yes: Pair, no: Pair) -> Pair:
    return tuple(condition.pick(a, b) for a, b in zip(yes, no, strict=True))


def multiply(a: Pair, b: Pair) -> Pair:
    """One product of each half is fused, as in NumPy's SIMD loop."""
    return a[0].call("fma", b[0], -(a[1] * b[1])), a[0].call("fma", b[1], a[1] * b[0])


def has_nan(z: Pair) -> Value:
    return is_nan(z[0]) | is_nan(z[1])


def less(a: Pair, b: Pair, op: str = "lt") -> Value:
    """NumPy's order: by real part, then by imaginary part."""
    return ((a[0] < b[0]) & a[1].eq(a[1]) & b[1].eq(b[1])) | (a[0].eq(b[0]) & a[1].compare(op, b[1]))


def equal(a: Pair, b: Pair) -> Value:
    return a[0].eq(b[0]) & a[1].eq(b[1])


def maximum(a: Pair, b: Pair) -> Pair:
    return pick(has_nan(a) | less(b, a, "le"), a, b)


def minimum(a: Pair, b: Pair) -> Pair:
    return pick(has_nan(a) | less(a, b, "le"), a, b)


def _truth(z: Pair) -> Value:
    return z[0].ne(0) | z[1].ne(0)


def _divide(a: Pair, b: Pair) -> Pair:
    """Smith's method."""
    flat = abs(b[0]) >= abs(b[1])
    large, small = pick(flat, b, b[::-1])
    first, second = pick(flat, a, a[::-1])
    ratio = small / large
    by_zero = large.eq(0) & flat
    ratio = by_zero.pick(0, ratio)
    scale = large.like(1) / by_zero.pick(0, large + small * ratio)
    real = by_zero.pick(first, first + second * ratio)
    imaginary = by_zero.pick(second, flat.pick(second - first * ratio, first * ratio - second))
    return real * scale, imaginary * scale


def _reciprocal(z: Pair) -> Pair:
    flat = abs(z[1]) <= abs(z[0])
    large, small = pick(flat, z, z[::-1])
    ratio = small / large
    scale = large + small * ratio
    real, imaginary = flat.pick(1, ratio) / scale, -flat.pick(ratio, 1) / scale
    with numpy.errstate(all="ignore"):
        is_infinite_at_zero = numpy.isinf(numpy.reciprocal(0j))  # it is from NumPy 2.6, and NaN before
    return (z[0].eq(0) & z[1].eq(0)).pick(math.inf, real) if is_infinite_at_zero else real, imaginary


def _modulus(z: Pair) -> Value:
    a, b = abs(z[0]), abs(z[1])
    large, small = pick(a > b, (a, b), (b, a))
    ratio = small / large.eq(0).pick(1, large)
    return (a.eq(math.inf) | b.eq(math.inf)).pick(math.inf, ratio.call("fma", ratio, 1).call("sqrt") * large)


def _sign(z: Pair) -> Pair:
    x, y = z
    size = x.call("hypot", y)
    nan, zero, one = x.like(math.nan), x.like(0), x.like(1)
    infinite = pick(is_inf(x), (one.call("copysign", x), zero), (zero, one.call("copysign", y)))
    infinite = pick(is_inf(x) & is_inf(y), (nan, nan), infinite)
    return pick(is_inf(size), infinite, pick(size.eq(0), (zero, zero), (x / size, y / size)))


def _in_range(z: Pair) -> tuple[Pair, Value, Value]:
    """`z` scaled so that its modulus neither overflows nor loses bits, and whether it was huge or tiny."""
    step = _RESCALE[z[0].type]
    huge = (abs(z[0]) > step * step) | (abs(z[1]) > step * step)
    tiny = (abs(z[0]) < 1 / step) & (abs(z[1]) < 1 / step)
    factor = huge.pick(0.25, tiny.pick(step, z[0].like(1)))
    return (z[0] * factor, z[1] * factor), huge, tiny


def _exp(z: Pair) -> Pair:
    x, y = z
    large = x > _EXP_LIMIT[x.type]
    size = large.pick(x * 0.5, x).call("exp")
    again = large.pick(size, 1)
    real, imaginary = size * y.call("cos") * again, size * y.call("sin") * again
    no_angle = is_inf(x) & ~is_finite(y)
    return no_angle.pick(size, real), y.eq(0).pick(y, (no_angle & (x < 0)).pick(0, imaginary))


def _log(z: Pair) -> Pair:
    (x, y), huge, tiny = _in_range(z)
    size = x.call("hypot", y)
    shift = huge.pick(math.log(4), tiny.pick(-math.log(_RESCALE[x.type]), x.like(0)))
    large, small = pick(abs(x) > abs(y), (abs(x), y), (abs(y), x))
    near_one = ((large - 1) * (large + 1) + small * small).call("log1p") * 0.5
    return ((size > 0.71) & (size < 1.73) & ~tiny).pick(near_one, size.call("log") + shift), z[1].call("atan2", z[0])


def _sqrt(z: Pair) -> Pair:
    (x, y), huge, tiny = _in_range(z)
    root = ((abs(x) + x.call("hypot", y)) * 0.5).call("sqrt")
    root = root * huge.pick(2, tiny.pick(_RESCALE[x.type] ** -0.5, x.like(1)))
    root = is_inf(y).pick(math.inf, root)
    other = is_inf(y).pick(math.inf, root.eq(0).pick(0, abs(z[1]) / (root * 2)))
    real, imaginary = pick(z[0] < 0, (other, root), (root, other))
    return real, imaginary.call("copysign", y)


def _hyperbolic(z: Pair, odd: bool) -> Pair:
    """sinh if `odd`, else cosh."""
    x, y = z
    large = abs(x) > _EXP_LIMIT[x.type]
    again = large.pick((abs(x) * 0.5).call("exp"), 1)
    cosh = large.pick(again * 0.5, x.call("cosh"))
    sinh = large.pick(cosh.call("copysign", x), x.call("sinh"))
    first, second = (sinh, cosh) if odd else (cosh, sinh)
    real, imaginary = first * y.call("cos") * again, second * y.call("sin") * again
    no_angle = ~is_finite(y)
    real = (no_angle & (is_inf(x) | first.eq(0))).pick(first, real)
    imaginary = (no_angle & second.eq(0)).pick(0, imaginary)
    return real, y.eq(0).pick(y if odd else y * y.like(1).call("copysign", x), imaginary)


def _tanh(z: Pair) -> Pair:
    x, y = z
    sin, cos, sinh = y.call("sin"), y.call("cos"), x.call("sinh")
    scale = sinh * sinh + cos * cos
    far = abs(x) > 22
    tail = (is_inf(x) & ~is_finite(y)).pick(0, sin * cos * 4 * (abs(x) * -2).call("exp"))
    real = (far & (is_inf(x) | is_finite(y))).pick(x.like(1).call("copysign", x), sinh * x.call("cosh") / scale)
    return x.eq(0).pick(x, real), y.eq(0).pick(y, far.pick(tail, sin * cos / scale))


def _times_i(z: Pair) -> Pair:
    return -z[1], z[0]


def _over_i(z: Pair) -> Pair:
    return z[1], -z[0]


def _scaled_log(base: float) -> Callable[[Pair], Pair]:
    return lambda z: tuple(part * (1 / math.log(base)) for part in _log(z))


COMPLEX: dict[str, Callable[..., Pair | Value]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "subtract": lambda a, b: (a[0] - b[0], a[1] - b[1]),
    "multiply": multiply,
    "divide": _divide,
    "reciprocal": _reciprocal,
    "square": lambda z: multiply(z, z),
    "negative": lambda z: (-z[0], -z[1]),
    "positive": lambda z: z,
    "conjugate": lambda z: (z[0], -z[1]),
    "real": lambda z: z[0],
    "imag": lambda z: z[1],
    "absolute": _modulus,
    "sign": _sign,
    "rint": lambda z: (z[0].call("rint"), z[1].call("rint")),
    "equal": equal,
    "not_equal": lambda a, b: ~equal(a, b),
    "less": less,
    "less_equal": lambda a, b: less(a, b, "le"),
    "greater": lambda a, b: less(b, a),
    "greater_equal": lambda a, b: less(b, a, "le"),
    "logical_and": lambda a, b: _truth(a) & _truth(b),
    "logical_or": lambda a, b: _truth(a) | _truth(b),
    "logical_xor": lambda a, b: _truth(a) ^ _truth(b),
    "logical_not": lambda z: ~_truth(z),
    "maximum": maximum,
    "minimum": minimum,
    "fmax": lambda a, b: pick(has_nan(b) | less(b, a, "le"), a, b),
    "fmin": lambda a, b: pick(has_nan(b) | less(a, b, "le"), a, b),
    "isnan": has_nan,
    "isinf": lambda z: is_inf(z[0]) | is_inf(z[1]),
    "isfinite": lambda z: is_finite(z[0]) & is_finite(z[1]),
    "exp": _exp,
    "log": _log,
    "log2": _scaled_log(2),
    "log10": _scaled_log(10),
    "sqrt": _sqrt,
    "sinh": lambda z: _hyperbolic(z, odd=True),
    "cosh": lambda z: _hyperbolic(z, odd=False),
    "tanh": _tanh,
    "sin": lambda z: _over_i(_hyperbolic(_times_i(z), odd=True)),
    "cos": lambda z: _hyperbolic(_times_i(z), odd=False),
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
}
