"""Means and variances, for every dtype, layout and choice of axes."""

import numpy
import pytest
from oracle import DTYPES, check, sample


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(fused, dtype):
    def program(np, x):
        wide = "complex128" if dtype.kind == "c" else "float64"
        return x.mean(1), x.var(0), np.std(x, ddof=1), x.mean(dtype=wide), x.var(1, None if wide[0] == "c" else "f4")

    check(program, sample((9, 33), dtype), rtol=3e-3 if dtype.char == "e" else 1e-5, atol=1e-5)


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), (1, 2), (2, 1, 0)], ids=str)
@pytest.mark.parametrize("shape", [(3, 1, 5), (5, 4100, 2), (70, 3, 64)], ids=str)
def test_every_layout(fused, shape, axis):
    def program(np, x):
        return x.var(axis), x[::-1].T.std(axis, keepdims=True), np.broadcast_to(x[:1], shape).mean(axis)

    check(program, sample(shape) + 1000, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(
    "line",
    ["x.var(ddof=4)", "x.var(ddof=1, correction=1)", "x.mean(dtype=int)", "x.mean(())", "x.std(0, None, x[0])"],
)
def test_odd_calls(fused, line):
    check(lambda np, x: eval(line, {"x": x}), numpy.arange(4.0).reshape(2, 2), rtol=1e-15)
