"""O'Neill's PCG64, written so that any word of the stream can be computed without those before it.

A step takes the 128-bit state s to a·s + increment. If d is the change that the first step makes, then n steps give
s + G(n)·d, where G(n) = 1 + a + … + aⁿ⁻¹ is the same for every seed. A wide number is two words, the low one first.
"""

from numweld.graph.scalar import Value

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
MODULUS = 1 << 128
_HALF = (1 << 32) - 1


def geometric_sum(n: int) -> int:
    """G(n)."""
    return pow(MULTIPLIER, n, (MULTIPLIER - 1) * MODULUS) // (MULTIPLIER - 1)


def first_change(state: int, increment: int) -> int:
    """d."""
    return ((MULTIPLIER - 1) * state + increment) % MODULUS


def advanced(state: int, increment: int, steps: int) -> int:
    return (state + geometric_sum(steps) * first_change(state, increment)) % MODULUS


def wide_product(x: Value, y: Value) -> tuple[Value, Value]:
    """The low and high words of x·y, from products of 32 bits, which SIMD units have."""
    x0, x1, y0, y1 = x & _HALF, x.call("shr", 32), y & _HALF, y.call("shr", 32)
    lowest = x0 * y0
    upper = x1 * y0 + lowest.call("shr", 32)
    middle = x0 * y1 + (upper & _HALF)
    return middle.call("shl", 32) | lowest & _HALF, x1 * y1 + upper.call("shr", 32) + middle.call("shr", 32)


def _multiply_add(s0: Value, s1: Value, d0: Value, d1: Value, g0: Value, g1: Value) -> tuple[Value, Value]:
    """s + g·d, modulo 2¹²⁸."""
    low, high = wide_product(g0, d0)
    total = low + s0
    return total, high + g0 * d1 + g1 * d0 + s1 + (total < low).to("u64")


def _word(*operands: Value) -> Value:
    """The output for the state s + g·d: the xor of its two words, rotated right by its top six bits."""
    low, high = _multiply_add(*operands)
    mixed, turn = low ^ high, high.call("shr", 58)
    return mixed.call("shr", turn) | mixed.call("shl", -turn & 63)


def fraction(word: Value) -> Value:
    """A float in [0, 1), from the leading 53 bits."""
    return word.call("shr", 11).to("i64").to("f64") * 2.0**-53


FORMULAS = {
    "pcg64_low": lambda *operands: _multiply_add(*operands)[0],
    "pcg64_high": lambda *operands: _multiply_add(*operands)[1],
    "pcg64_uint64": _word,
    "pcg64_float64": lambda *operands: fraction(_word(*operands)),
}
