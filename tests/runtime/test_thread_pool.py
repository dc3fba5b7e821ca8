"""Every chunk of a kernel is run once, however many threads share it."""

import ctypes
import os

import numpy
import pytest

from numweld._native import COPY_KERNEL, Workers
from numweld.runtime.cpu.thread_pool import ThreadPool
from numweld.runtime.host_memory import address_of


@pytest.fixture
def workers():
    made = Workers()
    yield made
    made.stop()


def test_jobs_of_every_size_in_quick_succession(workers):
    rng = numpy.random.default_rng(0)
    source = rng.integers(1, 256, 5000, "uint8")
    for items, per_chunk, threads in rng.integers((0, 1, 1), (4999, 700, 9), (3000, 3)).tolist():
        target = numpy.zeros_like(source)
        ends = (ctypes.c_void_p * 2)(address_of(target), address_of(source))
        workers.run(COPY_KERNEL, ctypes.addressof(ends), items, per_chunk, threads)
        assert (target[:items] == source[:items]).all() and not target[items:].any()


def test_no_chunk_is_run_twice_and_helpers_start_again(workers):
    seen = []
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(lambda _, *ends: seen.append(ends))
    for _ in range(3):
        seen.clear()
        before = {*os.listdir("/proc/self/task")}
        workers.run(ctypes.cast(kernel, ctypes.c_void_p).value, 0, 995, 10, 4)
        assert sorted(seen) == [(start, min(start + 10, 995)) for start in range(0, 995, 10)]
        assert len({*os.listdir("/proc/self/task")} - before) == 3
        workers.stop()


def test_calls_of_python_that_nest_and_raise():
    pool = ThreadPool()
    assert pool.map(lambda n: sum(pool.map(abs, range(n), 3)), range(50), 3) == [n * (n - 1) // 2 for n in range(50)]
    with pytest.raises(ZeroDivisionError):
        pool.map(lambda n: 1 / (n % 7), range(1, 50), 3)
    assert pool.map(abs, [], 3) == []
