"""A long `cumsum` of a stored array takes one pass on a GPU, and has the same bits every time."""

import numpy
import pytest
from oracle import assert_same, sample

import numweld as np
from numweld import thresholds

SHAPES = [
    ((2_500_001,), 0),
    ((700_001, 3), 0),
    ((3, 400_003), 1),
    ((2, 5003, 45), 1),
    ((1001, 1030), 0),
    ((40_000, 7), 0),
]


@pytest.fixture
def summed(as_on_gpu, monkeypatch):
    monkeypatch.setattr(thresholds, "ONE_PASS_SCAN", 1 << 20)

    def cumsum(host, axis):
        x = np.array(host)
        with np.profile() as seen:
            found = np.to_numpy(x.cumsum(axis))
        assert (seen.library_calls, seen.kernels, seen.fallbacks) == (1, 0, 0)
        return found

    return cumsum


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_whole_numbers_are_exact(summed, shape, axis, dtype):
    host = numpy.random.default_rng(0).integers(-9, 10, shape).astype(dtype)
    assert numpy.array_equal(summed(host, axis), host.cumsum(axis))
    assert numpy.array_equal(summed(host.T, host.ndim - 1 - axis), host.cumsum(axis).T)


@pytest.mark.parametrize(("shape", "axis"), SHAPES[:4])
def test_it_rounds_alike_every_time(summed, shape, axis):
    host = sample(shape)
    first = summed(host, axis)
    numpy.testing.assert_allclose(first, host.cumsum(axis), rtol=1e-9, atol=1e-7)
    assert all(numpy.array_equal(summed(host, axis), first) for _ in range(5))


def test_zeros_keep_their_sign_and_infinities_spread_forwards(summed):
    host = numpy.full(1 << 20, -0.0)
    host[[300_000, 600_000, 900_000]] = 1, numpy.inf, -numpy.inf
    with numpy.errstate(invalid="ignore"):
        found, wanted = summed(host, 0), host.cumsum()
    assert_same(np.array(found), wanted)
    assert numpy.signbit(found[:300_000]).all()
