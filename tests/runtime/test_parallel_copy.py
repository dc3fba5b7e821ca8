import numpy
import pytest
from oracle import sample

import numweld as np
from numweld.runtime.cpu import parallel_copy


@pytest.mark.parametrize("nbytes", [1, 63, 1 << 19, (3 << 20) + 7])
def test_exactly_the_bytes_are_copied(nbytes):
    source, target = sample(nbytes, "uint8") + 1, numpy.zeros(nbytes + 2, "uint8")
    parallel_copy.copy(target.ctypes.data + 1, source.ctypes.data, nbytes)
    numpy.testing.assert_array_equal(target, numpy.pad(source, 1))


def test_many_copies_of_each_size_arrive_whole(gpu):
    """Enough of them that the pool takes over, and each host array is spoilt as soon as it has been taken."""
    for turn in range(8):
        sizes = [1 << 19, (2 << 20) + 5, (9 << 20) + 1, 17 << 20]
        wanted = [sample(nbytes, "uint8") + turn for nbytes in sizes]
        taken = []
        for host in map(numpy.copy, wanted):
            taken.append(np.array(host) + 1)
            host[:] = 0
        for x, host in zip(taken, wanted, strict=True):
            numpy.testing.assert_array_equal(np.to_numpy(x), host + 1)
