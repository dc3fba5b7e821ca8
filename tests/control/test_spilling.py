"""Programs whose arrays exceed the GPU's memory."""

import gc
from types import SimpleNamespace

import numpy
import pytest
from oracle import assert_same, check, sample

import numweld as np
from numweld import cgroups, thresholds
from numweld.arrays.core import device_memory
from numweld.lazy import library_calls
from numweld.runtime import spilling

MB = 1 << 20


@pytest.fixture
def small_gpu(as_on_gpu, monkeypatch):
    """It has room for 5 MiB more, and has never spilled."""
    monkeypatch.setenv("NUMWELD_SPILL", "always")
    monkeypatch.setattr(spilling, "clocks", {})
    gc.collect()
    np.memory.release_cached()
    np.memory.set_limit(np.memory.stats().used + 5 * MB)
    yield as_on_gpu
    np.memory.set_limit(None)


def _computed(megabytes, value=1):
    x = np.full(megabytes * MB // 8, float(value))
    np.synchronize(x)
    return x


def _is_spilled(x):
    buffer = device_memory.buffer_of(x)
    return buffer.stream.is_spilled(buffer)


def stencil(np, u):
    for _ in range(4):
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0] = u[1]
    return u


def kmeans(np, points):
    points = points.reshape(-1, 8)
    centres = points[:6].copy()
    for _ in range(2):
        nearest = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
        member = (nearest[:, None] == np.arange(6)).astype(float)
        centres = member.T @ points / member.sum(0)[:, None]
    return centres, nearest


def libraries(np, x):
    return np.sort(x.ravel()), x[x > 0].cumsum()[::1000], np.fft.rfft(x)[:, :3], x.ravel()[np.arange(10**5) * 7]


@pytest.mark.parametrize("program", [stencil, kmeans, libraries])
def test_a_program_over_more_than_fits(small_gpu, caplog, program):
    check(program, sample((1024, 1024)), rtol=0 if program is stencil else 1e-9)
    assert caplog.text.count("is full") == 1
    assert np.memory.stats().used <= np.memory.stats().limit


def test_the_bits_do_not_depend_on_the_room(small_gpu):
    def program():
        x = np.array(sample((1024, 1024), "float32"))
        return [np.to_numpy(y) for y in (np.exp(x).sum(0), np.concatenate([x, x]).cumsum(), x @ x[:, :64])]

    with np.profile() as seen:
        spilled = program()
    np.memory.set_limit(None)
    assert seen.bytes_spilled >= 8 * MB and "spilled to the host" in str(seen)
    assert_same([np.asarray(x) for x in spilled], program())


@pytest.fixture
def pieces(small_gpu, monkeypatch):
    """The blocks that each piece has run, and the bytes that were copied for them."""
    monkeypatch.setattr(thresholds, "LEAST_STAGED", MB // 8)
    monkeypatch.setattr(thresholds, "MOST_STAGED", MB)
    stream, seen = small_gpu.default_stream, SimpleNamespace(blocks=[], copied=[])
    launch, copy = stream.launch_blocks, stream.copier.copy
    monkeypatch.setattr(stream, "launch_blocks", lambda *x: (seen.blocks.append(x[-2:]), launch(*x)))
    monkeypatch.setattr(stream.copier, "copy", lambda to, x: (seen.copied.append(x.nbytes), copy(to, x)))
    return seen


@pytest.mark.parametrize(
    "kernel",
    [
        "x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2]",
        "np.roll(x, 1, 0) - np.roll(x, -3, 1)",
        "np.pad(x, 2)[1:] * np.pad(x, 2)[:-1]",
        "x[:0:-1] * x[-2::-1]",
        "np.exp(x.reshape(128, -1) - x.reshape(128, -1).max(1, keepdims=True)).sum(1)",
        "x.reshape(256, 64, 64)[2:] - x.reshape(256, 64, 64)[:-2]",
        "x.view('complex128')[:, 1:] - x.view('complex128')[:, :-1]",
        "x.view('int8')[:, 1:] + x.view('int8')[:, :-1]",
    ],
)
def test_a_kernel_runs_in_pieces_with_the_same_bits(pieces, kernel):
    space = {"np": np, "x": np.array(sample((1024, 1024)))}
    np.synchronize(space["x"])
    in_pieces = np.to_numpy(eval(kernel, space))
    assert len(pieces.blocks) >= 8 and 6 * MB <= sum(pieces.copied) <= 12 * MB  # it crosses about once
    np.memory.set_limit(None)
    pieces.blocks.clear()
    assert_same(eval(kernel, {"np": np, "x": np.array(sample((1024, 1024)))}), in_pieces)
    assert not pieces.blocks


@pytest.mark.parametrize("kernel", ["x * 2", "x[:, 5] * 2", "x.ravel()[np.arange(10**5) ** 2 % x.size]"])
def test_what_is_read_once_is_not_copied(pieces, kernel):
    values = sample((1 << 16, 16))
    x = np.array(values)
    np.synchronize(x)
    assert_same(eval(kernel, {"np": np, "x": x}), eval(kernel, {"np": numpy, "x": values}))
    assert _is_spilled(x) and not pieces.copied


@pytest.fixture
def operands(small_gpu, monkeypatch):
    """The bytes of the arrays that each call of a library has been given."""
    seen, compute = [], library_calls.compute

    def noting(stream, may_unlock, function, *args):
        seen.append(sum(getattr(x, "nbytes", 0) for x in args))
        return compute(stream, may_unlock, function, *args)

    monkeypatch.setattr(library_calls, "compute", noting)
    monkeypatch.setattr(type(small_gpu.default_stream), "capacity", lambda self: 5 * MB)
    return seen


@pytest.mark.parametrize(
    "call",
    [
        "x @ x[:1001]",
        "x.T @ x",
        "x.reshape(-1, 77).T @ x.reshape(-1, 77)",
        "x.reshape(-1, 1, 11, 91) @ x[:3, :910].reshape(3, 91, 10)",
        "x[::-1, 100:] @ x[:901, ::7]",
        "np.einsum('ij,kj->ki', x, x[:300])",
        "np.sort(x)",
        "np.sort(x, 0)",
        "np.argsort(x, kind='stable')",
    ],
)
def test_a_call_over_more_than_fits_runs_in_tiles(operands, call):
    check(lambda np, x: eval(call, {"np": np, "x": x}), sample((1030, 1001)), atol=1e-8)
    assert len(operands) >= 8 and max(operands) <= 5 * MB // 8


def test_a_product_that_could_fit_is_not_cut(operands):
    """Its operand has been spilled, and is used too seldom to return."""
    x, newer = np.array(sample((512, 512))), _computed(1)
    np.synchronize(x)
    y = _computed(4)
    assert _is_spilled(x) and y.sum() + newer.sum()
    spilled = np.to_numpy(x @ x[:, :64])
    np.memory.set_limit(None)
    assert_same(x @ x[:, :64], spilled)
    assert len(operands) == 2


def test_idle_arrays_leave_and_return_when_they_are_used(small_gpu):
    idle = _computed(3, 1)
    with np.profile() as seen:
        busy = _computed(3, 2)
    assert (_is_spilled(idle), _is_spilled(busy), seen.bytes_spilled) == (True, False, 3 * MB)
    for _ in range(2):
        assert idle.sum() == idle.size
    assert (_is_spilled(idle), _is_spilled(busy)) == (False, True)
    assert busy.sum() == 2 * busy.size


def test_a_loop_over_more_than_fits_settles(small_gpu):
    arrays = [_computed(2, value) for value in range(4)]
    for _ in range(3):
        with np.profile() as seen:
            assert [x.max() for x in arrays] == [0, 1, 2, 3]
    assert seen.bytes_spilled == 0


def test_memory_whose_address_was_given_out_stays(small_gpu):
    lent, held = _computed(2), _computed(2)
    address, _ = device_memory.lend_for_good(lent)
    buffer = device_memory.buffer_of(held)
    before, other = buffer.address, _computed(3, 2)
    assert _is_spilled(other) and (device_memory.buffer_of(lent).address, buffer.address) == (address, before)


@pytest.mark.parametrize("setting", ["auto", "never"])
def test_a_limit_still_raises(small_gpu, monkeypatch, setting):
    monkeypatch.setenv("NUMWELD_SPILL", setting)
    with pytest.raises(np.OutOfMemoryError):
        _computed(8)


def test_it_spills_unasked_only_without_a_limit(as_on_gpu):
    assert spilling.is_allowed(as_on_gpu)
    with np.memory.allocator(np.memory.pinned_allocator):
        assert not spilling.is_allowed(as_on_gpu)


def test_fit_batch_never_spills(small_gpu):
    _computed(8)
    assert np.fit_batch(_computed) in (4, 5)


def test_a_full_host_is_an_error_that_loses_nothing(small_gpu, monkeypatch):
    kept = _computed(3)
    monkeypatch.setattr(cgroups, "spare_memory", lambda: MB)
    with pytest.raises(np.OutOfMemoryError, match="no room"):
        _computed(4)
    assert_same(kept, numpy.ones(kept.size))
