"""Masks over arrays in C order, which native code applies in NumPy's place."""

import numpy
import pytest
from oracle import check, sample


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize(("shape", "axes"), [((257,), 1), ((20, 37), 2), ((1000, 3), 1), ((300, 0), 1), ((90_001,), 1)])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.999, 1])
def test_reads_and_writes(dtype, shape, axes, share):
    def program(np, x, mask, other):
        chosen = x[mask]
        x[mask] = other[mask][::-1].copy()
        return chosen, np.nonzero(mask)

    mask = numpy.random.default_rng(1).random(shape[:axes]) < share
    check(program, sample(shape, dtype), mask, sample(shape, dtype, seed=2))


@pytest.mark.parametrize(
    "line",
    [
        "x[mask] = x[: mask.sum()]",
        "mask[mask] = ~mask[mask]",
        "x[mask] = x[mask][:1]",
        "x[mask] = x[mask][1:]",
        "x[mask] = x[mask].astype('f4')",
        "x[mask[1:]]",
        "x.flags.writeable = False; x[mask] = x[mask]",
        "x[:300] = x[(np.arange(900) % 3 * 128).astype('u1').view(bool)]",
    ],
)
def test_overlaps_casts_errors_and_odd_bytes(line):
    check(lambda np, x, mask: exec(line, locals()), sample(900), sample(900, "bool", seed=1))


def test_an_overlap_on_a_gpu(as_on_gpu):
    check(lambda np, x, mask: exec("x[mask] = x[: mask.sum()]", locals()), sample(90000), sample(90000, "bool"))
