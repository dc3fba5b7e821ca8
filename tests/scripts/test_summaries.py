"""Which changes to an array its summary notices."""

import numpy
import pytest

from numweld.scripts.summaries import difference, summarise


def changed(x, place, value):
    x = x.copy()
    x[place] = value
    return x


def differs(a, b):
    return difference("x", summarise(a), summarise(b), 1e-5, 1e-12)


@pytest.mark.parametrize("size", [10, 100_003])
@pytest.mark.parametrize("dtype", ["int64", "float32", "complex128"])
def test_changes_are_noticed(size, dtype):
    x = (numpy.arange(size) % 7).astype(dtype)
    assert differs(x, x.copy()) is None
    assert differs(changed(x, -2, 9), x) and differs(x[::-1], x)
    assert "shape" in differs(x[None], x) and "dtype" in differs(x.astype(bool), x)


@pytest.mark.parametrize("size", [10, 100_003])
def test_rounding_is_not_a_difference_and_a_nan_is(size):
    x = changed(numpy.cos(numpy.arange(size)), [1, 2], [numpy.nan, numpy.inf])
    assert differs(x * (1 + 1e-9), x) is None
    assert all(differs(changed(x, 2, value), x) for value in (numpy.nan, -numpy.inf, 0))
