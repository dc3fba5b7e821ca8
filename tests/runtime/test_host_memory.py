"""Freed host memory is used again, by our arrays and by NumPy's."""

import gc
import resource

import pytest
from oracle import run_python

from numweld.runtime import host_memory


@pytest.fixture
def pool():
    """It keeps even the blocks that glibc's heap would."""
    pool = host_memory.HostPool()
    pool._pooled_from = 0
    return pool


def test_the_pool_reuses_blocks_as_sizes_change_and_come_back(pool):
    addresses = set()
    for turn in range(20):
        for nbytes in (1_000_000 + 1000 * turn, 300_000 - 1000 * turn, 5_000_000):
            arrays = [pool.allocate(nbytes) for _ in range(3)]
            addresses.update((address, id(array.base.owner)) for array, address in arrays)
            del arrays
    assert len(addresses) == 9


def test_the_collector_may_return_a_block_at_any_moment(pool):
    """Before Python 3.12 it runs when an object is made, as a long tuple is once its iterator exists."""
    usual = gc.get_threshold()
    held = [pool.allocate(300_000) for _ in range(80)]
    del held[40:]
    try:
        for objects in range(1, 41):
            gc.collect(0)
            cycle = [held.pop()]
            cycle.append(cycle)
            del cycle
            gc.set_threshold(objects % 10 + 1)
            assert pool.cached() >= 40 * 300_000
            gc.set_threshold(*usual)
    finally:
        gc.set_threshold(*usual)


def test_small_arrays_do_not_fault_in_their_pages_again_and_again():
    code = """
        import resource, numweld as np
        x = np.ones((100, 100))
        for turn in range(2):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(100):
                assert sum([x + k for k in range(40)])[0, 0] == 820
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """
    assert int(run_python(code, NUMWELD_DEVICE="cpu")) < 40 * 80_000 // resource.getpagesize()


def test_numpy_can_use_the_memory_that_our_arrays_have_freed():
    code = """
        import numpy, numweld as np
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        ours = [np.full(1_000_000, 1.0 + k) for k in range(25)]
        for x in ours:
            np.synchronize(x)
        del ours, x
        np.synchronize()
        before, theirs = peak(), [numpy.ones(700_000) for _ in range(25)]
        print(peak() - before)
    """
    assert int(run_python(code, NUMWELD_DEVICE="cpu")) < 40  # MiB, of the 133 that NumPy has filled
