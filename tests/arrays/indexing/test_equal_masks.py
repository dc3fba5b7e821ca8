"""Two masks from one expression count as one, so that `a[a > 0] = f(a[a > 0])` is a select."""

import pytest
from oracle import LARGE, check, sample

EQUAL = [
    "a[a > 0] = 1 / a[a > 0]",
    "a[(a > 0) & (b * 2 < 1)] = b[(a > 0) & (b * 2 < 1)] + a[(a > 0) & (b * 2 < 1)]",
    "c = a * b; c[c > 1] = c[c > 1] ** 2; a[...] = c",
    "a[1:][b[:-1] > 0] = -b[1:][b[:-1] > 0]",
]
# The masks of each line choose equally many elements, so only the values tell a mistake.
UNEQUAL = [
    "a[b > 0] = a[b[::-1] > 0]",
    "a[k < 100] = a[k > k.size - 101]",
    "a[k // 100 == 1] = a[k // 100 == 2]",
    "m = k < 100; picked = a[m]; m[0], m[-1] = False, True; a[m] = picked",
    "m = k < 100; picked = a[k < 100]; m[0], m[-1] = False, True; a[m] = picked",
    "k.sum(); picked = a[k < 100]; k[0], k[-1] = 100, 0; a[k < 100] = picked",
    "k.sum(); picked = a[k < 100]; k[[0, -1]] = 100, 0; a[k < 100] = picked",
    "picked = a[k < 100]; k -= 5; k %= k.size; a[k < 100] = picked",
    "s = k % 2 * 2.0 - 1; a[np.signbit(s * 0.0)] = a[np.signbit(s * -0.0)]",
    "a[k % 2 == 0] = a[np.roll(k, 1) % 2 == 0]",
]


def _check(line):
    def program(np, a, b):
        exec(line, {"np": np, "a": a, "b": b, "k": np.arange(LARGE)})

    return check(program, sample(LARGE), sample(LARGE, seed=1))


@pytest.mark.parametrize("line", EQUAL)
def test_nothing_is_compacted(line):
    seen = _check(line)
    assert seen.library_calls == 0 and seen.kernels <= 2


@pytest.mark.parametrize("line", UNEQUAL)
def test_masks_that_only_look_alike(line):
    _check(line)
