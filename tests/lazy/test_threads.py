"""Threads share one tape. They get NumPy's answers, and their library calls overlap."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
from oracle import LARGE, assert_same, sample

import numweld as np
from numweld.arrays.core.array import layout_of
from numweld.arrays.dispatch import library
from numweld.arrays.functions import matmul
from numweld.graph.library import Routine
from numweld.runtime import selection


def _in_threads(work, count=8):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, range(count)))


def test_elementwise_work(either_way):
    def work(xp, shared, k):
        x = shared + k
        for _ in range(60):
            x[1:] = (x[:-1] + shared[1:]) % 1000
        return x

    shared = np.arange(LARGE)
    assert_same(_in_threads(lambda k: work(np, shared, k)), [work(numpy, numpy.arange(LARGE), k) for k in range(8)])


def test_library_calls_on_a_shared_pending_value(either_way):
    """Every thread needs the same product first, so they overtake one another's plans."""

    def work(xp, shared, k):
        x = shared + k
        for step in range(12):
            x = xp.sort((x @ shared) % 5, 0)
            if step % 5 == k % 5:
                x[k] = x[0, 0]
        return numpy.array(x)

    host = sample((200, 200), "int64") % 3.0
    for _ in range(3):
        shared = np.array(host) @ np.array(host) % 3
        wanted = [work(numpy, host @ host % 3, k) for k in range(8)]
        assert_same(_in_threads(lambda k: work(np, shared, k)), wanted)  # noqa: B023


def test_threads_write_their_own_parts_of_one_array(either_way):
    def work(xp, out, a, k):
        for _ in range(10):
            out[k] += a @ a
            out[k, 3, 4] += 1

    a, wanted, out = sample((200, 200), "int64") * 1.0, numpy.zeros((8, 200, 200)), np.zeros((8, 200, 200))
    _in_threads(lambda k: work(np, out, np.array(a), k))
    _in_threads(lambda k: work(numpy, wanted, a, k))
    assert_same(out, wanted)


@pytest.mark.parametrize(("n", "read"), [(200, np.to_numpy), (200, np.synchronize), (200, np.sum), (600, len)])
def test_two_threads_matmuls_overlap(monkeypatch, n, read):
    """Each product waits inside the library until the other thread's has begun."""
    if read is len and np.Device() != "cpu":
        pytest.skip("only the CPU runs a long call at once")
    both = threading.Barrier(2, timeout=30)

    def multiply(xp, out, a, b):
        both.wait()
        xp.matmul(a, b, out=out)

    def work(k):
        product = operands[k] @ operands[k]
        read(product)
        return product

    monkeypatch.setattr(matmul, "_MATMUL", Routine("matmul", multiply))
    monkeypatch.setattr(matmul, "_learn_recipe", lambda *args: None)
    matmul.recipes.clear()
    hosts = [sample((n, n), "int64", k) * 1.0 for k in range(2)]
    operands = [np.array(host) for host in hosts]
    assert_same(_in_threads(work, 2), [host @ host for host in hosts])
    assert not both.broken


def test_a_value_that_another_thread_is_computing_can_be_read_and_written():
    inside, proceed, calls = threading.Event(), threading.Event(), []

    def double(xp, out, x):
        calls.append(None)
        if len(calls) == 1:
            inside.set()
            assert proceed.wait(30)
        xp.multiply(x, 2, out=out)

    x = np.arange(LARGE) + 1
    y = library.record(Routine("double", double), selection.current_stream().device, layout_of(x), x) + 1
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(np.synchronize, y)
        assert inside.wait(30)
        x[:5] = 0
        y[0] = -1
        proceed.set()
        first.result()
    assert y[:3].tolist() == [-1, 5, 7] and x[:6].tolist() == [0, 0, 0, 0, 0, 6]
