"""Two masks from one expression count as one, so that `a[a > 0] = f(a[a > 0])` is a select."""

import pytest
from oracle import LARGE, check, sample

from numweld.arrays.indexing import masks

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


@pytest.mark.parametrize("share", [0, 0.05, 0.5])
def test_a_mask_is_searched_once_until_it_changes(share, monkeypatch):
    searches, nonzero = [], masks.nonzero
    monkeypatch.setattr(masks, "nonzero", lambda *given: searches.append(1) or nonzero(*given))

    def program(np, a, b):
        mask, found = b[:, :, 0] > 4 - 8 * share, []
        for turn in range(12):
            if turn == 6:
                mask[:100] = mask[:100][::-1]
            chosen = a[mask][:, ::-1] + turn
            a[mask] = chosen
            found.append(chosen)
        return a, found

    check(program, sample((400, 400, 2)), sample((400, 400, 2), seed=1))
    assert len(searches) == 2 or not share
