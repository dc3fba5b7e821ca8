"""Guard zones around the CPU's buffers. The verifier checks a kernel's accesses; these check its machine code's."""

import contextlib
import weakref
from unittest import mock

import numpy

from numweld.runtime import host_memory

_ZONE, _MARK = 128, 0xA5
_GUARDED_BELOW = 1 << 20  # bytes; larger buffers still come from the pool, so that its reuse is tried too


@contextlib.contextmanager
def guarded():
    """Raises at the end if anything wrote beside a buffer. A buffer that is freed is overwritten at once."""
    blocks, from_pool = [], host_memory.pool.allocate

    def allocate(nbytes):
        if nbytes >= _GUARDED_BELOW:
            return from_pool(nbytes)
        blocks.append(block := numpy.full(nbytes + 2 * _ZONE, _MARK, numpy.uint8))
        address = host_memory.address_of(block) + _ZONE
        array = host_memory.bytes_at(address, nbytes, block)
        weakref.finalize(array, block[_ZONE:-_ZONE].fill, _MARK)
        return array, address

    with mock.patch.object(host_memory.pool, "allocate", allocate):
        yield
    for block in blocks:
        is_intact = (block[:_ZONE] == _MARK).all() and (block[-_ZONE:] == _MARK).all()
        assert is_intact, f"Something wrote beside a buffer of {block.size - 2 * _ZONE} bytes."
