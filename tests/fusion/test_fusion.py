"""How much is fused, counted in kernels, compiles and bytes."""

import runpy
from pathlib import Path

import numpy
import pytest
from oracle import LARGE, check, sample

import numweld as np

WORKLOADS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/workloads.py"))["WORKLOADS"]
MOST_KERNELS = {"black_scholes": 1, "haversine": 1, "norm_softmax": 1, "asian_option": 1, "heat": 5, "life": 10}
MOST_KERNELS |= {"shallow_water": 5, "mandelbrot": 2, "qubits": 4, "lorenz": 60}


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads(either_way, name):
    workload = WORKLOADS[name]
    inputs = workload.inputs(1 << 18)
    state = [np.array(x) for x in inputs]
    with np.profile() as profile:
        results = workload.run(np, *state)
        del state
        np.synchronize(results)
    for got, wanted in zip(results, workload.run(numpy, *inputs), strict=True):
        assert got.dtype == wanted.dtype
        gap = np.to_numpy(got).astype(complex) - wanted
        assert numpy.linalg.norm(gap.ravel()) <= workload.rtol * numpy.linalg.norm(wanted.ravel())
    assert profile.fallbacks == 0 and profile.kernels <= MOST_KERNELS.get(name, 70)


@pytest.mark.parametrize(
    "line",
    [
        "a * b + 1, a - b",
        "np.roll(a, 1, 0)[1:] + np.pad(b, 1)[3:, 2:]",
        "np.stack([a + b, a - b], 1).reshape(-1) * 2",
        "np.concatenate([a, b * 2]).T + np.arange(1024)",
        "(a * b).max(1), (a + b).argmin(1)",
        "a - (a * b).max(1, keepdims=True)",
        "(a * b).cumsum(1) + 1",
        "exec('m = a > 0; a[m] = a[m] * b[m] + 1')",
        "exec('a[1:-1, 1:-1] += a[2:, 1:-1] + a[:-2, 1:-1]')",
    ],
)
def test_one_kernel(line):
    inputs = sample((512, 512), "int64"), sample((512, 512), "int64", 1)
    profile = check(lambda np, a, b: eval(line, {"np": np, "a": a, "b": b}), *inputs)
    assert (profile.kernels, profile.library_calls) == (1, 0)


def test_a_longer_loop_compiles_nothing_new():
    def run(steps):
        x = np.array(sample(LARGE))
        with np.profile() as profile:
            for step in range(steps):
                x = np.roll(x, 1) * 0.25 + np.roll(x, -1) * 0.25 + x * 0.5 + step
        return profile

    run(200)
    assert run(2000).compiles <= 2


def test_peak_memory_is_within_numpys_plus_one_array():
    n = 1 << 21
    np.memory.release_cached()
    np.memory.set_limit(np.memory.stats().used + 4 * 8 * n + (1 << 16))
    try:
        total, rng = np.zeros(n), np.random.default_rng(0)
        for _ in range(30):
            total += rng.random(n)
        assert 10 < total.mean() < 20
    finally:
        np.memory.set_limit(None)


def test_an_outer_difference_is_never_stored():
    points = np.array(sample(6000))
    np.memory.set_limit(np.memory.stats().used + (1 << 24))
    try:
        gaps = points[:, None] - points
        assert abs(gaps).max() == points.max() - points.min()
    finally:
        np.memory.set_limit(None)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_sums_are_as_accurate_as_numpys(dtype):
    data = (sample(1 << 23) + 1000).astype(dtype)
    exact, x = data.sum(dtype=numpy.longdouble), np.array(data)
    bound = max(abs(data.sum() - exact), 2 * numpy.spacing(data.sum()))
    assert abs(x.sum() - exact) <= bound and x.sum() == x.sum()
    assert abs(x.cumsum()[-1] - exact) <= max(abs(data.cumsum()[-1] - exact), 8 * bound)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_variances_are_accurate_whatever_the_data(dtype):
    noise, step = sample(LARGE * 4), numpy.arange(LARGE * 4) < LARGE // 4
    for data in (noise + 1000, numpy.sort(noise), noise + 1000 * step):
        exact = data.astype(dtype).var(dtype=numpy.longdouble)
        assert abs(np.array(data, dtype).var() - exact) <= 64 * numpy.finfo(dtype).eps * exact
    assert np.full(LARGE, 0.5, dtype).var() == 0
    check(lambda np, x: [(x * 1e18).var() > 1e30, (x * np.inf).var(), (x / (x > -3.9)).var()], noise.astype(dtype))


def test_a_recomputed_value_has_the_same_bits(fused):
    x = np.array(sample(1003))
    whole = np.to_numpy(np.sin(x) * np.exp(x))
    for part in (slice(1, 4), slice(1000, None), slice(None, None, 7)):
        assert (np.to_numpy(np.sin(x[part]) * np.exp(x[part])) == whole[part]).all()


@pytest.mark.parametrize("line", ["np.sum(x * x)", "(x * x).max()", "np.dot(x + 1, x * 2)", "(x * x)[1:].sum()"])
def test_a_temporary_that_is_reduced_to_a_scalar_is_never_stored(line):
    x = np.arange(1 << 20) + 0.5
    np.synchronize(x)
    with np.memory.allocator(lambda nbytes: pytest.fail("stored") if nbytes > x.nbytes // 2 else allocate(nbytes)):
        assert eval(line, {"np": np, "x": x}) > 0


def allocate(nbytes):
    return numpy.empty(nbytes, "uint8") if np.Device() == "cpu" else pytest.importorskip("cupy").cuda.Memory(nbytes)


@pytest.mark.parametrize("fields", [2, 3, 5, 9, 12])
def test_writes_to_the_fields_of_an_interleaved_array_share_a_kernel_on_the_cpu(fields):
    def program(np, f):
        for k in range(fields):
            f[:, :, k] = np.roll(f[:, :, k], k - 2, k % 2) * k
        for k in range(0, fields, 2):
            f[1:-1, 1:-1, k] += 1
        return f

    profile = check(program, sample((190, 201, fields)))
    assert profile.kernels <= 2 or np.Device() != "cpu"
