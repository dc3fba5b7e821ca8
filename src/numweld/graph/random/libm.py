"""`log`, `exp` and `log1p` with the very bits of glibc's, for the arguments that NumPy's draws give them.

These are not correctly rounded, so each operation, and each choice of a fused multiply-add, has to be the library's.
"""

import math

from numweld.graph.random import tables
from numweld.graph.scalar import Value

EXP_LIMIT = 512  # `exp` holds for arguments smaller than this
_FRACTION = (1 << 52) - 1
# The coefficients of Sun's series for log((1 + s) / (1 - s)), and its two parts of ln(2).
_SUN = (
    *(0.6666666666666735, 0.3999999999940942, 0.2857142874366239, 0.22222198432149784),
    *(0.1818357216161805, 0.15313837699209373, 0.14798198605116586),
)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def lookup(table: tables.Floats, index: Value) -> Value:
    return index.builder.make("lookup", "f64", (index,), table)


def _fma(x: Value, y: Value | float, z: Value | float) -> Value:
    return x.call("fma", y, z)


def log(x: Value) -> Value:
    """For a normal number x ≤ 1. With x = 2ᵏ·z, and c near z, it is k·ln(2) + log(c) + log(z / c)."""
    table, pattern = tables.log(), x.reinterpret("i64")
    offset = pattern - 0x3FE6000000000000  # so that 0.6875 ≤ z < 1.375
    interval, k = offset.call("shr", 45) & 127, offset.call("shr", 52).to("f64")
    z = (pattern - (offset & ~_FRACTION)).reinterpret("f64")
    r = _fma(z, lookup(table.inverses, interval), -1.0)
    coarse = _fma(k, table.ln2[0], lookup(table.logarithms, interval))
    high, square, c = coarse + r, r * r, table.series
    low = _fma(square, c[0], _fma(k, table.ln2[1], coarse - high + r))
    far = _fma(r * square, _fma(square, _fma(r, c[4], c[3]), _fma(r, c[2], c[1])), low) + high
    return (x >= 1 - 2.0**-4).pick(_log_near_one(x - 1.0, table.series_near_one), far)


def _log_near_one(r: Value, c: tables.Floats) -> Value:
    """log(1 + r). Its first two terms are summed exactly, by splitting r in halves."""
    square = r * r
    cube, series = r * square, r.like(c[10])
    for k in (7, 4, 1):
        series = _fma(cube, series, _fma(square, c[k + 2], _fma(r, c[k + 1], c[k])))
    upper = r + r * 2.0**27 - r * 2.0**27
    second = upper * upper * c[0]
    high = r + second
    return _fma(cube, series, _fma((r - upper) * c[0], upper + r, r - high + second)) + high


def exp(x: Value) -> Value:
    """With x = k·ln(2) / 128 + r, it is a power from a table times exp(r)."""
    table, rounder = tables.exp(), 1.5 * 2.0**52
    shifted = _fma(x, 128 / math.log(2), rounder)
    k, whole, c = shifted - rounder, shifted.reinterpret("i64"), table.series
    r = _fma(k, table.minus_step[1], _fma(k, table.minus_step[0], x))
    power = lookup(table.powers, whole & 127).reinterpret("i64") + (whole & ~127).call("shl", 45)
    square, scale = r * r, power.reinterpret("f64")
    series = _fma(square, _fma(r, c[1], c[0]), lookup(table.errors, whole & 127) + r)
    return _fma(scale, _fma(square * square, _fma(r, c[3], c[2]), series), scale)


def log1p(x: Value, fuses: bool) -> Value:
    """For -1 < x ≤ 0, where 1 + x is exact. Whether glibc `fuses` multiplies and adds here depends on its version."""

    def multiply_add(a: Value, b: Value | float, c: Value | float) -> Value:
        return _fma(a, b, c) if fuses else a * b + c

    pattern = (x + 1.0).reinterpret("i64")
    offset = pattern - 0x3FE6A09E00000000  # so that 1 + x = 2ᵏ·(1 + f), and 1 + f is within a factor of √2 of 1
    k = offset.call("shr", 52).to("f64")
    reduced = pattern - (offset & ~_FRACTION)
    f = reduced.reinterpret("f64") - 1.0
    half_square, s = f * 0.5 * f, f / (f + 2.0)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    series = multiply_add(z, _SUN[0], z2 * multiply_add(z, _SUN[2], _SUN[1]))
    series = multiply_add(z4, multiply_add(z, _SUN[4], _SUN[3]), series)
    series = multiply_add(z4 * z2, multiply_add(z, _SUN[6], _SUN[5]), series)
    rest = half_square - (s * (half_square + series) + k * _LN2_LOW)
    # Where f is within about 2⁻²⁰ of 0, the library takes a shorter series.
    leading = reduced.call("shr", 32)
    is_short = k.ne(0.0) & (leading >= 0x3FEFFFFD) & (leading <= 0x3FF00000)
    rest = is_short.pick(half_square * multiply_add(f, -2 / 3, 1.0) - k * _LN2_LOW, rest)
    return (x > -(2.0**-29)).pick(x - x * x * 0.5, k * _LN2_HIGH - (rest - f))
