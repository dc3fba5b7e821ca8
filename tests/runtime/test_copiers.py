import numpy
import pytest
from oracle import sample

from numweld.runtime.copiers import Copiers


@pytest.mark.parametrize("nbytes", [0, 1, 63, 1 << 19, (3 << 20) + 7])
def test_exactly_the_bytes_are_copied(nbytes):
    source, target = sample(nbytes, "uint8") + 1, numpy.zeros(nbytes + 2, "uint8")
    Copiers(4).copy(target.ctypes.data + 1, source.ctypes.data, nbytes)
    numpy.testing.assert_array_equal(target, numpy.pad(source, 1))
