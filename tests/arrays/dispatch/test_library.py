"""Library calls are nodes of the graph, narrow products are fused, and the profile says why a call was not."""

import numpy
import pytest
from oracle import LARGE, assert_same, check, run_python, sample

import numweld as np
from numweld import thresholds
from numweld._native import config
from numweld.arrays.core.array import layout_of
from numweld.arrays.dispatch import library
from numweld.graph.library import Routine
from numweld.lazy import plan_cache
from numweld.runtime import selection


@pytest.mark.parametrize("call", ["x @ x", "np.fft.fft2(x).real", "np.sort(x, 0)", "np.einsum('ij,kj', x, x)"])
def test_a_library_call_waits_in_one_plan_with_its_neighbours(new_plans, call):
    host = sample((256, 256))
    x = np.array(host)
    np.synchronize()
    new_plans()
    with np.profile() as profile:
        y = np.tanh(eval(call, {"np": np, "x": x + 1}) / 100)
        assert not profile.kernels + profile.library_calls
    assert (profile.library_calls, len(plan_cache.plans)) == (1, 1)
    assert_same(y, numpy.tanh(eval(call, {"np": numpy, "x": host + 1}) / 100), atol=1e-10)


def test_a_large_call_does_not_split_the_expression_around_it(monkeypatch):
    monkeypatch.setattr(thresholds, "LOOK_AT_MEMORY", 1 << 19)
    seen = check(lambda np, x: (x * 2 + np.sort(x, 1)) * 3, sample((263, 269), "int64"))
    assert (seen.kernels, seen.library_calls) == (1, 1)


def test_a_pending_call_reads_its_operands_as_they_were(either_way):
    def program(np, a, b):
        product, ordered = a @ b, np.sort(a)
        a[:3] = 0
        b += 1
        return product, ordered

    check(program, sample((200, 200), "int64") * 1.0, sample((200, 200), "int64", 1) * 1.0)


def test_a_loop_of_library_calls_repeats_a_few_plans(new_plans):
    def run(steps):
        new_plans()
        u, k = np.array(sample((256, 256), "complex128")), np.array(sample((256, 256)) / 4)
        for _ in range(steps):
            u = np.fft.ifft2(np.fft.fft2(u) * k)
        np.synchronize(u)
        return len(plan_cache.plans)

    assert run(120) <= 4


@pytest.mark.parametrize(
    "line",
    [
        "np.tanh((a * 2) @ v + v)",
        "((a + 1) @ v[:, None]) * 2",
        "(v * 2) @ (a + 1).T - 1",
        "(a - 1) @ a[:, :3] + 1",
        "a.reshape(-1, 4, 4) @ (a.reshape(-1, 4, 4) + 1) * 2",
        "np.einsum('ij,ij->i', a + 1, a) / 2",
        "np.dot(a * a, v) + np.vecdot(a, a)",
    ],
)
def test_narrow_products_fuse_with_their_producers_and_consumers(line):
    inputs = sample((512, 512)) / 30, sample(512)
    profile = check(lambda np, a, v: eval(line, {"np": np, "a": a, "v": v}), *inputs, atol=1e-10)
    assert (profile.kernels, profile.library_calls) == (1, 0)


def test_a_product_of_pairwise_expressions_stores_no_matrix():
    def program(np, x, m):
        dx = x[:, None] - x
        w = (dx * dx + 0.01) ** -1.5 * np.exp(-abs(dx))
        return (dx * w) @ m, dx, w

    x, m = sample(4096), sample((4096, 1), seed=1)
    np.synchronize()
    np.memory.set_limit(np.memory.stats().used + (1 << 22))
    try:
        with np.profile() as profile:
            force, *still_named = program(np, np.array(x), np.array(m))
            force = np.to_numpy(force)
    finally:
        np.memory.set_limit(None)
    assert (profile.kernels, profile.library_calls, len(still_named)) == (1, 0, 2)
    assert_same(force, program(numpy, x, m)[0], atol=1e-7)


def test_a_costly_pairwise_value_is_stored_once_it_has_been_used_enough():
    x = np.array(sample(1024))
    np.synchronize()
    kernel, used = np.exp(-(np.sin(x[:, None] - x) ** 2)), []
    for _ in range(4):
        (kernel @ x).sum()
        used.append(np.memory.stats().used)
    assert used[-1] - used[0] > kernel.nbytes // 2


@pytest.mark.parametrize(
    "product", ["a[:, k] @ a[:, k:]", "a[:k] @ a[0]", "np.dot(a[:k, :k], a[:k, :2])", "host[:k] @ a[0]"]
)
def test_products_with_a_changing_slice_need_no_plans_on_the_cpu(new_plans, product):
    if np.Device() != "cpu":
        pytest.skip("a GPU fuses them")
    host = sample((600, 600))
    a = np.array(host)
    np.synchronize(a[:310].copy() @ a[0])  # a whole matrix with the layout of one of the slices
    new_plans()
    for k in range(300, 320):
        names = {"host": host, "k": k}
        assert_same(eval(product, {"np": np, "a": a}, names), eval(product, {"np": numpy, "a": host}, names))
    assert not plan_cache.plans


@pytest.mark.parametrize("dtypes", ["ddd", "lll", "??d", "bbl"])
@pytest.mark.parametrize("subscripts", ["ij,jk", "ij,kj->ki", "ij,jk->k", "ij,jk,kl->il"])
def test_an_optimised_einsum_has_numpys_values_and_order(subscripts, dtypes):
    count = subscripts.count(",") + 1
    inputs = [(abs(sample((190, 190), "int64", k)) % 4).astype(code) for k, code in enumerate(dtypes[-count:])]
    check(lambda np, *arrays: np.einsum(subscripts, *arrays, optimize=True), *inputs)


@pytest.mark.parametrize("product", ["v @ a", "a.T @ v", "a[:3].copy() @ a"])
def test_blas_sums_down_stored_columns_on_the_cpu_and_pending_ones_fuse(product):
    inputs = sample((512, 512)), sample(512)

    def program(np, a, v):
        return eval(product, {"a": a, "v": v})

    pending = check(lambda np, a, v: program(np, a + 1, v), *inputs, atol=1e-10)
    stored = check(program, *inputs, atol=1e-10)
    assert stored.library_calls == (np.Device() == "cpu")
    assert product not in ("v @ a", "a.T @ v") or not pending.library_calls


@pytest.mark.parametrize("name", ["fft", "hfft", "fft2", "ifft2", "irfft2", "irfftn"])
def test_a_transform_writes_to_out_only_if_numpys_does(name):
    z = sample((200, 200), "complex128")
    out = numpy.zeros_like(getattr(numpy.fft, name)(z))
    check(lambda np, z, out: getattr(np.fft, name)(z, out=out), z, out, atol=1e-9)


def test_the_profile_says_why_a_call_was_not_fused():
    x = np.array(sample((256, 256)))
    with np.profile() as profile:
        kept = [x @ x, np.trim_zeros(x.ravel()), np.round(x, 30)]
        with np.errstate(all="raise"):
            kept.append(x + 1)
    reasons = {entry.name: entry.reason for entry in profile.entries if entry.reason}
    assert "BLAS" in reasons["matmul"] and "no implementation" in reasons["trim_zeros"]
    assert "`decimals`" in reasons["round"] and "errstate" in reasons["add"]
    assert all(reason in profile.table() for reason in reasons.values())


def test_numpy_runs_a_pending_call_that_cupy_refuses(gpu):
    def refuse(*args):
        raise NotImplementedError

    x = np.arange(LARGE)
    routine = Routine("double", lambda xp, out, x: xp.multiply(x, 2, out=out), on_cuda=refuse)
    with np.profile() as profile:
        y = library.record(routine, selection.current_stream().device, layout_of(x), x[::-1]) + 1
    assert profile.fallbacks == 1
    assert_same(y, 2 * numpy.arange(LARGE)[::-1] + 1)


def test_import_order_decides_nothing():
    code = """
        import numpy
        from numweld.arrays.dispatch.registry import function_for, implements
        asked_early = function_for(numpy.i0)
        implements(numpy.i0)(lambda x: "registered later")
        import numweld
        x = numweld.ones(100_000)
        with numweld.profile() as profile:
            function_for(numpy.roll)(x * 2, 1).max()
        print(asked_early(x), profile.library_calls + profile.fallbacks)
    """
    assert run_python(code).strip() == "registered later 0"


def test_our_own_modules_need_no_array():
    assert run_python("import numweld; print(numweld.errors.DeviceError.__name__)").strip() == "DeviceError"


@pytest.mark.parametrize("columns", [(), (1,), (3,), (10,)])
def test_a_training_step_with_small_results_is_left_to_numpy_on_the_cpu(new_plans, columns):
    def step(np, x, w, y):
        p = 1 / (1 + np.exp(x.dot(w)))
        return w - 0.01 * (x.T @ (p - y))

    if not config.small:
        pytest.skip("a program that names a GPU has no small arrays")
    with np.Device("cpu"):
        inputs = sample((1000, 64)) / 8, sample((64, *columns)), sample((1000, *columns))
        assert check(step, *inputs, atol=1e-10).kernels == 0
