"""Limits, running out, freeing, allocators, and finding a batch that fits."""

import gc
import mmap

import numpy
import pytest
from oracle import LARGE, run_python

import numweld as np
from numweld.errors import DeviceError

MB = 10**6


@pytest.fixture
def room():
    """Leave 100 MB beyond what is in use."""
    np.synchronize()
    np.memory.release_cached()
    np.memory.set_limit(np.memory.stats().used + 100 * MB)
    yield
    np.memory.set_limit(None)


def _computed(megabytes):
    x = np.ones(megabytes * MB, "uint8")
    np.synchronize(x)
    return x


def test_freed_blocks_are_cached_until_released():
    np.memory.release_cached()
    before = np.memory.stats()
    x = _computed(40)
    assert np.memory.stats().used - before.used == pytest.approx(40 * MB, rel=0.01)
    del x
    assert np.memory.stats().cached - before.cached >= 40 * MB
    np.memory.release_cached()
    assert np.memory.stats().cached <= before.cached


def test_running_out_names_the_largest_arrays_and_loses_nothing(room):
    kept = _computed(60)
    doubled = kept * 2
    with pytest.raises(np.OutOfMemoryError) as caught:
        np.synchronize(doubled)
    message = str(caught.value)
    assert isinstance(caught.value, MemoryError)
    assert "no room for 60 MB" in message and "the limit is" in message and f"60 MB  made at {__file__}:" in message
    assert kept.sum() == 60 * MB
    np.memory.set_limit(None)
    assert doubled.sum() == 120 * MB


def test_the_program_goes_on_after_an_array_that_can_never_fit(room):
    kept = _computed(10)
    huge = np.cumsum(np.ones(900 * MB, "uint8"), dtype="uint8")
    with pytest.raises(np.OutOfMemoryError):
        np.synchronize(huge)
    for _ in range(500):
        kept += 1
    assert kept[0] == 501 % 256


def test_caches_and_garbage_are_dropped_before_giving_up(room):
    gc.disable()
    try:
        cycle = [_computed(70)]
        cycle.append(cycle)
        del cycle
        assert _computed(80)[0] == 1
    finally:
        gc.enable()


def test_the_limit_from_the_environment():
    code = """
        import numweld as np
        try:
            np.synchronize(np.ones(10**7))
        except MemoryError as error:
            print(np.memory.stats().limit, np.ones(10**5).sum())
    """
    assert run_python(code, NUMWELD_MEMORY_LIMIT="50MB").split() == ["50000000", "100000.0"]


@pytest.mark.parametrize("n", [10, 20 * MB])
def test_free(fused, n):
    x = np.arange(n) % 7
    np.synchronize(x)
    view, recorded, before = x[2:], x[:5] + 1, np.memory.stats().used
    x.free()
    assert n < LARGE or before - np.memory.stats().used >= 8 * n - MB
    assert recorded.tolist() == [1, 2, 3, 4, 5]
    for use in (
        "x + 1",
        "view[0]",
        "view.sum()",
        "str(x)",
        "numpy.asarray(view)",
        "x.fill(0)",
        "x[1:3] * 2",
        "np.sort(x)",
    ):
        with pytest.raises(DeviceError, match="freed"):
            eval(use, {"x": x, "view": view, "np": np, "numpy": numpy})


def test_freeing_a_host_array_leaves_it_as_it_is():
    x = np.asarray(numpy.arange(4), device="cpu") if np.Device() == "cpu" else np.empty(0)
    before = x.tolist()
    x.free()
    assert x.tolist() == before


def test_a_custom_allocator():
    asked = []

    def allocate(nbytes):
        asked.append(nbytes)
        return mmap.mmap(-1, nbytes) if np.Device() == "cpu" else __import__("cupy").cuda.Memory(nbytes)

    with np.memory.allocator(allocate):
        x = np.arange(LARGE) * 2
    assert asked == [8 * LARGE] and x.sum() == LARGE * (LARGE - 1)


def test_the_pinned_allocator_holds_arrays_past_the_gpus_limit(gpu, room):
    with np.memory.allocator(np.memory.pinned_allocator):
        x = np.ones(300 * MB, "uint8") * 2
    assert x.sum() == 600 * MB


def test_memory_is_flat_over_a_long_run(fused):
    u, used = np.arange(2000.0), []
    for step in range(20_000):
        u[1:-1] += 0.1 * (u[2:] - u[:-2])
        if step % 5000 == 4999:
            np.synchronize()
            used.append(sum(np.memory.stats()[:2]))
    assert max(used) <= used[0]


@pytest.mark.parametrize("returns", [True, False])
def test_fit_batch(room, returns):
    tries = []

    def step(size, length):
        tries.append(size)
        activations = np.ones((size, length * 1000), "uint8") * 2
        return activations if returns else None

    found = np.fit_batch(step, [100, 1000])
    assert 950 <= found[100] <= 1000 and 95 <= found[1000] <= 100
    assert len(tries) <= 2 * 10 + 2 * 7 + 2
    assert np.fit_batch(lambda size: step(size, 1), maximum=37) == 37


def test_fit_batch_explains_failures(room):
    with pytest.raises(np.OutOfMemoryError, match="smallest batch, 200"):
        np.fit_batch(_computed, minimum=200)
    with pytest.raises(ZeroDivisionError):
        np.fit_batch(lambda size: 1 / (size - 4))
    with pytest.raises(ValueError, match="does not seem to use"):
        np.fit_batch(lambda size: None, minimum=1 << 38)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_fit_batch_knows_other_libraries_errors(gpu, library):
    module = pytest.importorskip(library)
    options = {"device": "cuda"} if library == "torch" else {}
    assert np.fit_batch(lambda size: module.empty(1 if size < 6 else 1 << 42, **options)) == 5
