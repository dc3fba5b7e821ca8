"""Random loop programs do the same compiled as interpreted, down to their bits, warnings and exceptions."""

import numpy
import pytest
from loops.running import compare
from loops.writer import Writer

import numweld


@pytest.mark.parametrize("first", range(0, 40, 20))
def test_on_numpys_arrays(first):
    fared = [compare(Writer(seed).program(), numpy) for seed in range(first, first + 20)]
    assert sum(each.entries > each.exits for each in fared) >= 10


def test_on_numwelds_arrays():
    fared = [compare(Writer(seed).program(), numweld) for seed in range(100, 120)]
    assert any(each.entries for each in fared)
