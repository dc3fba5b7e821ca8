"""An output may take the buffer of a dead input only where no other thread still reads it."""

import numpy
import pytest
from oracle import check, sample


@pytest.mark.parametrize("shape", [(100, 4), (100_000, 4), (3, 70_000), (40_000,)])
@pytest.mark.parametrize(
    "lines",
    [
        "m, s = x.mean(axis=0, keepdims=True), x.std(axis=0, keepdims=True); r = ((x - m) / s).max()",
        "m = s = x.mean(keepdims=True); r = (x - m).max()",
        "m = s = x.mean(axis=-1, keepdims=True); r = (x - m).cumsum(-1)[..., 9:10] + 100",
        "m = x.max(axis=0, keepdims=True); s = np.log(np.exp(x - m).sum(axis=0, keepdims=True)); r = (x - m - s).min()",
        "m, s, r = np.nanmean(x), np.nanvar(x, axis=0), np.nanstd(x)",
    ],
)
def test_a_named_statistic_feeds_another_reduction(either_way, shape, lines):
    def program(np, x):
        names = {"np": np, "x": x}
        exec(lines, names)
        return [names[name] for name in "rms"]

    check(program, sample(shape), rtol=1e-9, atol=1e-12)


def test_the_deviation_of_a_long_ramp(either_way):
    check(lambda np, x: np.nanstd(x), numpy.arange(40000.0), rtol=1e-12)
