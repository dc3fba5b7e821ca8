"""A write in place first runs the pending work that reads its elements, and no other."""

import random

import numpy
import pytest
from oracle import LARGE, assert_same, check, sample

import numweld as np


def test_a_column_is_computed_from_its_neighbours_in_one_kernel():
    host = sample((LARGE, 40))
    x = np.array(host)
    with np.profile() as profile:
        for j in range(2, 40):
            x[:, j] = 0.5 * x[:, j - 1] + x[:, j - 2]
            host[:, j] = 0.5 * host[:, j - 1] + host[:, j - 2]
    assert profile.kernels <= 38 + 8  # the first few are taken for a grid's boundary
    assert_same(x, host)


@pytest.mark.parametrize("seed", range(6))
def test_shifted_copies_of_one_pattern(fused, seed):
    def program(np, x):
        choose, seen = random.Random(seed), []
        shape = [choose.randint(1, 3) for _ in range(3)]
        steps = [choose.randint(1, 3) for _ in range(3)]

        def part():
            starts = [choose.randint(0, 2) for _ in range(3)]
            return tuple(
                slice(k, k + (n - 1) * step + 1, step) for k, n, step in zip(starts, shape, steps, strict=True)
            )

        for turn in range(60):
            seen.append(x[part()] * 2)
            x[part()] = x[part()] - x[part()] + turn
        return x, seen

    check(program, numpy.arange(9.0**3).reshape(9, 9, 9))
