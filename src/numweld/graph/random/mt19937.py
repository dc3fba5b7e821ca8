"""Matsumoto and Nishimura's Mersenne Twister: its recurrence, its output, and the polynomials that jump ahead in it.

Its 32-bit words follow x[k + 624] = x[k + 397] ^ twist(x[k], x[k + 1]), so any 624 in a row give all later ones. The
recurrence is linear over GF(2). So x[k + n] is the xor of x[k + e], over the exponents e in the remainder of tⁿ by the
recurrence's characteristic polynomial (Haramoto and others, 2008). Here a polynomial is an int, with a bit for a term.
"""

import functools

import numpy
from numpy.typing import NDArray

from numweld.graph.scalar import Value

WINDOW, MIDDLE, TWIST = 624, 397, 0x9908B0DF
DEGREE = 19937
_BOTH_HALVES = 1 << 32 | 1


def tempered(pair: Value) -> Value:
    """The outputs for two words of the recurrence, which are the halves of a 64-bit value."""
    pair ^= pair.call("shr", 11) & 0x001FFFFF * _BOTH_HALVES
    pair ^= pair.call("shl", 7) & 0x9D2C5680 * _BOTH_HALVES
    pair ^= pair.call("shl", 15) & 0xEFC60000 * _BOTH_HALVES
    return pair ^ pair.call("shr", 18) & 0x00003FFF * _BOTH_HALVES


@functools.cache
def jump_exponents(distance: int) -> NDArray[numpy.int32]:
    """The exponents that jump `distance` words, which is a power of two."""
    return _exponents(_jump_polynomial(distance))


@functools.cache
def _jump_polynomial(distance: int) -> int:
    if distance < DEGREE:
        return 1 << distance
    square = int("0".join(f"{_jump_polynomial(distance // 2):b}"), 2)  # over GF(2), squaring doubles each exponent
    return _remainder(square)


def _remainder(polynomial: int) -> int:
    """Long division, by as many terms at a time as there are between the divisor's two highest."""
    lower = _lower_exponents()
    while (length := polynomial.bit_length()) > DEGREE:
        shift = max(0, length - 2 * DEGREE + lower[-1])
        quotient, product = polynomial >> DEGREE + shift, 0
        for exponent in lower:
            product ^= quotient << exponent
        polynomial ^= (product ^ quotient << DEGREE) << shift
    return polynomial


@functools.cache
def _lower_exponents() -> list[int]:
    """Those of the characteristic polynomial but the highest. It is found by Horner's rule on the bits of TWIST."""
    polynomial = 1
    for bit in range(32):
        lag = bit < 31  # a twist takes 31 bits from x[k + 1], and one from x[k]
        polynomial = polynomial << WINDOW - lag ^ polynomial << MIDDLE - lag ^ TWIST >> bit & 1
    return _exponents(polynomial).tolist()[:-1]


def _exponents(polynomial: int) -> NDArray[numpy.int32]:
    packed = numpy.frombuffer(polynomial.to_bytes(DEGREE // 8 + 1, "little"), numpy.uint8)
    return numpy.unpackbits(packed, bitorder="little").nonzero()[0].astype(numpy.int32)
