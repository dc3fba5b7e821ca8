"""`pack` and `unpack` against NumPy's concatenation and casts."""

import itertools
import os
import subprocess
import sys

import numpy
import pytest

import numweld as np
from numweld import cluster
from numweld.codegen import table_copy
from numweld.codegen.cuda import table_kernel

FLOATS = ["float16", "float32", "float64"]
VIEWS = [
    ((), lambda x: x),
    ((1,), lambda x: x),
    ((4096,), lambda x: x),
    ((4097,), lambda x: x[1:]),
    ((300, 257), lambda x: x),
    ((300, 257), lambda x: x.T),
    ((300, 257), lambda x: x[::-1, 3::2]),
    ((300, 257), lambda x: x[5:, 7:-1]),
    ((300, 257), lambda x: x[7, :9]),
    ((3, 4, 5, 6, 7), lambda x: x.transpose(3, 0, 4, 2, 1)[::2, :, ::-3]),
    ((0, 3), lambda x: x),
]


def twins(dtypes=FLOATS, seed=0):
    """Wholes and views of them, in NumPy and in numweld."""
    random = numpy.random.default_rng(seed)
    cases = list(itertools.product(VIEWS, dtypes))
    hosts = [numpy.array(random.normal(size=shape), dtype) for (shape, _), dtype in cases]
    ours = [np.array(host) for host in hosts]
    return hosts, ours, *([view(x) for ((_, view), _), x in zip(cases, each, strict=True)] for each in (hosts, ours))


def scaled(x, dtype, scale):
    wide = numpy.result_type(x.dtype, dtype, "float32")
    with numpy.errstate(all="ignore"):
        return (x.astype(wide) * wide.type(scale)).astype(dtype)


def same(ours, theirs):
    numpy.testing.assert_array_equal(np.to_numpy(ours), theirs, strict=True)


@pytest.mark.parametrize("scale", [1, 1 / 3])
@pytest.mark.parametrize("dtype", FLOATS)
def test_every_layout_and_type(either_way, dtype, scale):
    hosts, ours, host_views, views = twins()
    buffer = cluster.pack([None, *views, None], dtype, scale=scale)
    same(buffer, numpy.concatenate([scaled(x, dtype, scale).ravel() for x in host_views]))

    news = numpy.random.default_rng(1).normal(size=buffer.size).astype(dtype)
    cluster.unpack(np.array(news), [*views, None], scale)
    for x, piece in zip(host_views, numpy.split(news, numpy.cumsum([x.size for x in host_views])), strict=False):
        x[...] = scaled(piece, x.dtype, scale).reshape(x.shape)
    for x, host in zip(ours, hosts, strict=True):
        same(x, host)  # the elements between a view's are untouched


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_to_float16_is_numpys(dtype):
    halves = numpy.arange(0x7C01, dtype="uint16").view("float16").astype(dtype)
    ties = numpy.append((halves[:-2] + halves[1:-1]) / 2, numpy.array([65520, 1e38, 1e-40, numpy.nan], dtype))
    edges = numpy.concatenate([halves, ties, numpy.nextafter(ties, 0), numpy.nextafter(ties, numpy.inf)])
    for x in (edges, -edges[::-2]):
        same(cluster.pack([np.array(x)], "float16"), scaled(x, "float16", 1))


def test_one_launch_each_and_no_compile_for_a_new_list(either_way):
    cluster.pack([numpy.ones(3)])
    for count, dtype in [(1, "float16"), (7, "float32"), (3000, "float64")]:
        arrays = [np.array(numpy.full(k % 50 + 1, k % 9, FLOATS[k % 3])) for k in range(count)]
        with np.profile() as seen:
            cluster.unpack(cluster.pack(arrays, dtype), arrays, 2)
        assert (seen.kernels, seen.compiles, seen.fallbacks) == (2, 0, 0)
        assert [np.to_numpy(x)[-1] for x in arrays[::11]] == [2 * (k % 9) for k in range(0, count, 11)]


def test_order_with_pending_work_on_another_stream(either_way):
    x = np.arange(50_000.0) + 1
    before = x * 2
    with np.Stream():
        buffer = cluster.pack([x])
        x += 100
        between = x - 1
        cluster.unpack(buffer, [x], -1)
    expected = numpy.arange(50_000.0) + 1
    for ours, theirs in [(before, 2 * expected), (buffer, expected), (between, expected + 99), (x, -expected)]:
        same(ours, theirs)


def test_numpys_arrays_and_shared_ones_are_written_in_place():
    unaligned = numpy.zeros(5, [("flag", "u1"), ("value", "f8")])["value"]
    host, ours = numpy.zeros((2, 3), "float32"), np.zeros(40_000)
    export = numpy.asarray(ours)
    cluster.unpack(numpy.arange(2 * 40_011.0)[::2], [host.T, unaligned, ours], 0.5)
    assert host.tolist() == [[0, 2, 4], [1, 3, 5]] and unaligned.tolist() == [6, 7, 8, 9, 10] and export[-1] == 40_010
    same(cluster.pack([unaligned, numpy.broadcast_to(host[0, 1], 2)]), numpy.array([6.0, 7, 8, 9, 10, 2, 2]))


def test_small_and_large_views_of_one_array():
    x = np.array(numpy.zeros(100_000))
    cluster.unpack(numpy.arange(100_000.0), [x[:10], x[10:]])
    same(x, numpy.arange(100_000.0))


def test_unpacking_into_views_of_the_buffer(either_way):
    buffer = np.arange(100_000.0)
    cluster.unpack(buffer, [buffer[50_000:], buffer[:50_000]])
    same(buffer, numpy.roll(numpy.arange(100_000.0), 50_000))


def test_defaults_and_lists_with_nothing_in_them():
    assert cluster.pack(np.ones(2, dtype) for dtype in FLOATS[:2]).dtype == "float32"
    for arrays in ([], [None], [np.ones((0, 2), "float32")]):
        buffer = cluster.pack(arrays)
        same(buffer, numpy.empty(0, "float32"))
        cluster.unpack(buffer, arrays)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: cluster.pack(x), TypeError, "list of arrays"),
        (lambda x: cluster.pack({"w": x}), TypeError, "values"),
        (lambda x: cluster.pack([x, [1.0]]), TypeError, "Entry 1 is a list"),
        (lambda x: cluster.pack([x, numpy.ma.ones(2)]), TypeError, "Entry 1 is a MaskedArray"),
        (lambda x: cluster.pack([x, np.arange(3)]), TypeError, "Array 1 is int64"),
        (lambda x: cluster.pack([numpy.ones(2, ">f4")]), TypeError, "Array 0 is >f4"),
        (lambda x: cluster.pack([x], "int8"), TypeError, "not int8"),
        (lambda x: cluster.unpack(np.arange(4), [x]), TypeError, "not int64"),
        (lambda x: cluster.unpack(np.ones(5), [x]), ValueError, r"4 elements.*\(5,\)"),
        (lambda x: cluster.unpack(x, [x], "2"), TypeError, "real number"),
        (lambda x: cluster.unpack(np.ones(8), [x, np.broadcast_to(x, 4)]), ValueError, "Array 1 is read-only"),
    ],
)
def test_bad_input(call, error, words):
    x = np.zeros(4)
    with pytest.raises(error, match=words):
        call(x)
    assert not x.any()


def test_host_arrays_are_staged_for_a_device_with_its_own_memory(tmp_path):
    """The tests above once more, with the CPU playing a GPU's part."""
    program = (
        "import sys, pytest; from numweld.scripts import recording; recording.begin(sys.argv[2], False);"
        "sys.exit(pytest.main(['-qx', '-p', 'no:cacheprovider', '-k', 'not (staged or cuda or bad)', sys.argv[1]]))"
    )
    command, on_cpu = [sys.executable, "-c", program, __file__, tmp_path], os.environ | {"NUMWELD_DEVICE": "cpu"}
    done = subprocess.run(command, env=on_cpu, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("architecture", [75, 90])
def test_the_kernel_compiles_for_cuda(architecture):
    nvrtc = pytest.importorskip("numweld.codegen.cuda.nvrtc")
    source = table_kernel.source(table_copy.THREADS, table_copy.PER_THREAD)
    assert nvrtc.compile(source, architecture, nvrtc.EXACT).startswith(b"\x7fELF")
