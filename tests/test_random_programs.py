"""Random programs give NumPy's answers. Set RANDOM_PROGRAMS to a range of seeds, such as 1000:2000, for more."""

import os

import pytest
from random_programs import Program

SEEDS = range(*map(int, os.environ.get("RANDOM_PROGRAMS", "0:80").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_small_arrays_all_fused(fused, seed):
    Program(seed).run()


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_large_arrays(either_way, seed):
    Program(seed + (either_way == "auto"), large=True).run()


@pytest.mark.parametrize("seed", SEEDS[::10])
def test_one_operation_at_a_time(unfused, seed):
    Program(seed, large=True).run()
