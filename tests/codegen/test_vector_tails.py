"""The last, partial vector of a row writes only its own lanes."""

import numpy
import pytest
from oracle import check
from programs import script


@pytest.mark.parametrize("rows", [3972, 4001])
def test_narrow_stores_beside_a_wide_one(fused, rows):
    """Four copies of the body store end to end, so a stray lane of one lands in the next."""

    def program(np, x):
        wide = np.sin(x)
        narrow = np.isnan(np.where(np.arange(4 * x.size).reshape(2, 2, *x.shape) % 7 == 3, np.nan, wide))
        counts = (~narrow).sum(axis=(1, 3), keepdims=True)
        return counts.max(), narrow, wide

    check(program, numpy.zeros((rows, 33)))


def test_a_mask_that_is_spilled_keeps_its_width():
    """The calls of `exp` leave no mask register alone."""
    lines = (
        "x = np.array(sample((3, 65, 17), 'f8', 494))",
        "y = np.exp(x - x.max(keepdims=True)) / np.exp(x - x.max(keepdims=True)).sum(keepdims=True)",
        "check(np.nanstd(np.where(np.arange(y.size).reshape(y.shape) % 7 == 3, np.nan, y), axis=(2, 1)))",
    )
    script.run(script.Script(lines, "", 1e-9, "always", scaled=True))
