"""Faults that users of other accelerated NumPys have met. Each is tried small, and large enough to fuse and to race."""

import pickle
import tracemalloc
import warnings

import numpy
import pytest
from oracle import LARGE, check, sample

import numweld as np

sizes = pytest.mark.parametrize("n", [4, LARGE * 4])


@pytest.mark.parametrize("n", [2, 512])
def test_adding_an_array_to_its_own_transpose(either_way, n):
    def program(np, x):
        x += x.T

    check(program, numpy.arange(n * n).reshape(n, n))


@pytest.mark.parametrize("n", [20_000, LARGE * 4])
@pytest.mark.parametrize(
    "line",
    [
        "a[1:] += a[:-1]",
        "a[:-1] += a[1:]",
        "a[1:] = a[:-1].copy()",
        "a[1 : n // 3] += a[: n // 3 - 1]",
        "a[::-1] -= a",
        "a[::2] += a[: n // 2]",
        "a[:] = np.roll(a, 5)",
        "a -= a[n // 2]",
        "a -= a[n // 2 : n // 2 + 1]",
        "a[:] = a[a[::-1] % n]",
        "np.cumsum(a[::-1], out=a)",
        "a.view('i4')[1:n] = a.view('i4')[: n - 1]",
    ],
)
def test_overlapping_writes(either_way, n, line):
    check(lambda np, a: exec(line, {"np": np, "a": a, "n": n}), numpy.arange(n) + 1)


@pytest.mark.parametrize("n", [2, 200])
def test_matmul_into_its_own_operand(either_way, n):
    a = np.ones((2, n, n))
    assert np.matmul(a, a, out=a) is a
    assert (a == n).all()


@sizes
@pytest.mark.parametrize(
    "write",
    [
        "x[:1] = 9",
        "x[0] = 9",
        "x[:] = 9",
        "x[[0]] = 9",
        "x[x < 2] = 9",
        "x[::-1].sort()",
        "numpy.asarray(x)[0] = 9",
        "x.free()",
    ],
)
def test_a_write_after_a_pending_read(either_way, n, write):
    x = np.array(numpy.arange(n) + 1)
    r = x + 10
    exec(write, {"x": x, "numpy": numpy})
    assert r.tolist()[:2] == [11, 12]


@sizes
@pytest.mark.parametrize(
    "read", ["a + host", "np.where(a > 0, host, 0) + 1", "np.concatenate([host + 1, a])", "(a + 1)[index]"]
)
def test_a_host_buffer_is_reused(either_way, n, read):
    a, host, index = np.ones(n), numpy.ones(n), numpy.zeros(n, int)
    r = eval(read, {"np": np, "a": a, "host": host, "index": index})
    host[0], index[0] = -1, n + 5
    assert r[0] == 2


@sizes
def test_no_contraction(either_way, n):
    p, q, r, s = (np.array(numpy.full(n, value, "float32")) for value in (2396747, 7, 2396747, 7))
    assert not (p * q - r * s).any()


@sizes
def test_narrow_types_are_rounded_at_each_step(either_way, n):
    with np.errstate(over="ignore"):
        assert np.isposinf((np.full(n, 5000, "float16") ** 2).astype("float64")).all()
    assert ((np.full(n, 100, "int8") * 2).astype("int64") == -56).all()


@sizes
def test_subnormals(either_way, n):
    x = np.full(n, numpy.finfo("float32").tiny, "float32") / 2
    assert x[0] == numpy.float32(5.877472e-39)
    tiny = sample(n, "float32") * numpy.float32(1e-40)
    check(
        lambda np, x: (x.max(), np.sort(x), x.nonzero(), np.searchsorted(np.sort(x), x), np.unique(x), x[x > 0]), tiny
    )


@sizes
def test_floor_division(either_way, n):
    assert (np.full(n, -4.4, "float32") // 0.1)[0] == -45
    assert (np.ones(n) % np.inf)[0] == 1
    assert (np.full(n, -135) % 360)[0] == 225


@sizes
def test_dtypes_and_scalar_types_are_in_the_cache_key(either_way, n):
    for dtype in ("int8", "uint16", "bool"):
        for scalar in (1, 1.0, True):
            check(lambda np, x: x * x + scalar, sample(n, dtype))  # noqa: B023


@pytest.mark.parametrize("n", [2, 300])
def test_siblings_keep_their_shapes(either_way, n):
    check(lambda np, x, y: (x * 2, x + y), sample(n), sample((n, n)))


@pytest.mark.parametrize("n", [1, 200])
def test_nothing_fails_silently(either_way, n):
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.inv(np.zeros((n, n)))
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.inv(np.zeros((3, n, n)))
    a = np.zeros(n * n)
    with pytest.raises(IndexError):
        a[[len(a)]]
    with pytest.raises(IndexError):
        a[np.arange(n * n) + 1] = 5
    assert not a.any()
    spread = np.broadcast_to(a, (2, n * n))
    with pytest.raises(ValueError, match="read-only"):
        spread += 1


def test_indices_past_32_bits():
    if np.memory.stats().total < 12e9:
        pytest.skip("needs 12 GB of memory")
    x = np.zeros(2**32 + 5, "uint8")
    x[-1] = 1
    assert x.argmax() == 2**32 + 4
    assert x[np.arange(2**32 - LARGE, 2**32 + 5)].sum() == 1
    del x
    np.memory.release_cached()


@sizes
def test_a_deep_graph_takes_flat_memory(fused, n):
    x = np.zeros(min(n, LARGE))
    for step in range(100_000):
        x = x + 1
        if step == 90_000:
            used = np.memory.stats().used
            tracemalloc.start()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e6 and np.memory.stats().used <= used + x.nbytes
    assert x[0] == 100_000


@pytest.mark.parametrize("n", [2000, LARGE * 4])
def test_no_compile_storm(either_way, n):
    def program(np, a, b):
        total = 0
        for k in range(500):
            b[k : k + n // 4 + k] = a[2 * k : 3 * k + n // 4] * k + 7
            total += b[k : n // 5 + 2 * k].sum()
        return total

    assert check(program, sample(n, "int64"), sample(n, "int64", 1)).compiles <= 24


@sizes
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_every_nan_sorts_last_and_the_two_zeros_are_equal(either_way, n, dtype):
    def program(np, x):
        ordered = np.sort(x)
        places = x.argsort(kind="stable"), ordered.searchsorted(x), np.isin(x, x[:4])
        return ordered + 0, np.unique(x) + 0, *places, np.median(x), np.sort(x.reshape(2, -1), 0) + 0

    check(program, numpy.resize(numpy.array([1, -numpy.nan, 0.0, -0.0, numpy.nan, -numpy.inf, 0.0], dtype), n))


@sizes
@pytest.mark.parametrize("exponent", [2, 2.0, 0.5, -1, 1, 0, True, numpy.int8(2), numpy.float32(2)], ids=repr)
def test_the_power_operator_has_numpys_dtype(either_way, n, exponent):
    def in_place(np, x):
        x **= exponent

    for dtype in ("bool", "int8", "uint16", "float32"):
        for program in (lambda np, x: x**exponent, lambda np, x: np.power(x, exponent), in_place):
            check(program, (numpy.arange(n) % 2 + (dtype != "bool")).astype(dtype), rtol=1e-3)


@sizes
@pytest.mark.parametrize(
    "line",
    [
        "np.multiply(a, a, dtype='float64'), np.average(a, weights=a)",
        "np.put_along_axis(a, np.array([1]), -9, None)",
        "np.concatenate([a], out=a * 1.0, dtype='float64')",
        "a.view(type('Filling', (np.ndarray,), {'__array_finalize__': lambda self, old: self.fill(9)})).sum().item()",
        "np.shares_memory(a.reshape(2, 1, -1).swapaxes(0, 2)[..., None].ravel('K'), a)",
        "np.array(a[0], copy=np.False_)",
        "a[(None,) * 40] + 1, a.flags == a.flags",
    ],
)
def test_calls_that_numpys_own_tests_make(either_way, n, line):
    check(lambda np, a: eval(line, {"np": np, "a": a}), numpy.arange(n) + 1)


@sizes
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_absolute_value_of_a_nan_has_no_sign(either_way, n, dtype):
    check(lambda np, x: np.signbit(abs(x)), numpy.full(n, -numpy.nan, dtype))


@sizes
def test_an_out_of_band_pickle_shares_memory(either_way, n):
    def program(np, x):
        buffers = []
        twin = pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)
        x += 1
        return twin

    check(program, sample(n))


def test_out_is_returned_when_an_operand_shares_its_memory():
    whole = np.array(numpy.ones(1 << 16))
    whole[0] = 1
    source, out = whole[:9], whole[9:18]
    assert np.add(source, source, out) is out and np.add(source, 1, out=out) is out


def test_a_result_of_broadcast_arrays_is_read_without_a_warning(either_way):
    row, _ = numpy.broadcast_arrays(numpy.arange(300.0), numpy.arange(3.0)[:, None])
    with warnings.catch_warnings(action="error", category=FutureWarning):
        assert (row[:, None] * np.ones((300, 300))).sum() == 900 * 44850
        assert np.meshgrid(np.arange(300.0), np.arange(300.0))[0][5, 7] == 7
