"""The end of a row reads and writes only its own elements."""

import os
import subprocess
import sys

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


@pytest.mark.parametrize("step", [2, 3, 7, -3])
def test_a_strided_read_stops_at_the_last_element(step):
    """The memory on either side of the array may not be touched, so a read that passes its end kills the process."""
    source = f"""
import ctypes, mmap, numpy, numweld as np

size = {abs(step)} * (1 << 16) + 1 - {abs(step)}
pages = -(-8 * size // mmap.PAGESIZE)
memory = mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE)
start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
for page in (0, pages + 1):
    assert not ctypes.CDLL(None).mprotect(ctypes.c_size_t(start + page * mmap.PAGESIZE), mmap.PAGESIZE, 0)
for offset in (mmap.PAGESIZE, (pages + 1) * mmap.PAGESIZE - 8 * size):
    host = numpy.frombuffer(memory, float, size, offset)
    host[:] = numpy.arange(size)
    with np.profile() as seen:
        found = np.to_numpy(np.asarray(host)[::{step}] * 2 + 1)
    assert seen.kernels and (found == host[::{step}] * 2 + 1).all()
"""
    subprocess.run([sys.executable, "-c", source], check=True, env=os.environ | {"NUMWELD_DEVICE": "cpu"})
