"""Sizes rounded to powers of two."""

import math


def power_of_two_below(n: float) -> int:
    """The largest power of two that is at most `n`, and at least 1."""
    return 1 << max(0, int(n).bit_length() - 1)


def power_of_two_above(n: float) -> int:
    return 1 << max(0, math.ceil(n) - 1).bit_length()
