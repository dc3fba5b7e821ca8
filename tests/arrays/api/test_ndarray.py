"""The array object: its names, views, flags, copies, and loops over its pieces."""

import copy
import operator
import pickle

import numpy
import pytest
from oracle import LARGE, assert_same, check, run_python, sample

import numweld as np


@pytest.mark.parametrize("module", ["", "linalg", "fft", "random", "ma", "testing", "lib", "polynomial"])
def test_every_public_name(module):
    theirs, ours = (getattr(package, module) if module else package for package in (numpy, np))
    assert ours.__all__ == theirs.__all__
    assert [name for name in theirs.__all__ if not hasattr(ours, name)] == []


def test_every_method_and_attribute(either_way):
    x, host = np.ones((2, 2)), numpy.ones((2, 2))
    assert [name for name in dir(host) if name[0] != "_" and hasattr(host, name) and not hasattr(x, name)] == []


def test_importing_starts_nothing():
    code = """
        import sys, numweld
        numweld.ndarray, numweld.linalg.solve, numweld.Device, numweld.lease
        print([name for name in ("cupy", "llvmlite", "cuda") if name in sys.modules])
        import numweld.linalg as la, numweld.lib.stride_tricks, numweld.polynomial.polyutils, numweld.memory
        from numweld.typing import NDArray
        from numweld.random import default_rng
        print(la is numweld.linalg, numweld.polynomial.polyutils is sys.modules["numpy.polynomial.polyutils"])
    """
    assert run_python(code).split("\n")[:2] == ["[]", "True True"]


@pytest.mark.parametrize("shape", [(4, 6), (300, 400)])
@pytest.mark.parametrize(
    "view",
    [
        *(
            "a[1:]",
            "a[::-1, ::-2]",
            "a[1]",
            "a[1, 2, ...]",
            "a[None, ..., None]",
            "a[3:1]",
            "a[[1]]",
            "a[True]",
            "a[np.array(1)]",
            "a[:, np.array(1)]",
            "a[a > 0]",
        ),
        *(
            "a.T",
            "a.reshape(-1)",
            "a.T.reshape(-1)",
            "a.ravel()",
            "a.flatten()",
            "a.view('i8')",
            "a.view('i2')",
            "a.real",
        ),
        *("a.diagonal()", "np.broadcast_to(a, (2, *a.shape))", "a.astype('f8')", "a.astype('f8', copy=False)", "+a"),
        *("np.squeeze(a)", "np.atleast_3d(a)", "np.real_if_close(a)", "np.trim_zeros(a[0])", "np.asarray(a)", "a.imag"),
        *(
            "np.split(a, 2)[1]",
            "a.getfield('f4', 4)",
            "a.view('u1')[:, 1:9].view('f8')",
            "np.require(a, 'f8')",
            "a.conj()",
        ),
    ],
)
def test_views_and_copies(either_way, shape, view):
    def program(np, a):
        b = eval(view, {"np": np, "a": a})
        flags = [b.flags[name] for name in ("C", "F", "W")]
        if b.flags.writeable:
            b[...] = 3
        a[0] += 1
        return b, flags, b is a

    check(program, sample(shape))


def test_bases(either_way):
    for n in (10, LARGE):
        a = np.ones(n) + 1
        assert a.base is None and a.flags.owndata
        assert a[2:][::2].base is a and not a[2:].flags.owndata


@pytest.mark.parametrize("n", [6, 3 * LARGE])
@pytest.mark.parametrize(
    "line",
    [
        *(
            "a.flags.writeable = False; a[0] = 1",
            "a.setflags(write=False); a[1:] += 1",
            "a.flags['W'] = False; a.sort()",
        ),
        *(
            "a.shape = (2, -1); a[1] = 5",
            "a.shape = 7",
            "v = a[: n // 2]; v.strides = (16,); b = v * 2; v[:] = b + 1",
            "v = (a + 1)[n // 2 : n // 2 + 3]; v.strides = -8; a[:3] = v",
            "v = a[1:]; v.strides = 16",
            "v = a[:3]; v.strides = -8",
            "v = a[:3]; v.strides = 12; a[:3] = v.view('i8') % 5",
            "a.strides = 0",
            "a[0], a[1] = sum(a > 0), max(a[::-3] + 1); a[2:5] = list(a.astype('f4')[1::2])[-3:]",
            "for k, x in enumerate(a[:5]): a[k + 1] = x; a += 1",
            "iter(a[0, ...])",
            "a.real = 4",
            "a.imag = 1",
            "a.flat[::2] = 1",
            "a.flat = [1, 2]",
        ),
        *("a.resize((3, n // 3))", "a = a.copy(); a.resize(n + 2, refcheck=False); assert a[-1] == 0", "del a[0]"),
        *(
            "a[0] = [1, 2]",
            "a[0] = 'x'",
            "a[:2] = ['1.5', '2']",
            "a[:] = [1, 2]",
            "a[n] = 1",
            "a[0, 0]",
            "a[1.5]",
            "a[:] = None",
        ),
        *(
            "a[...] = 1j",
            "a[:] = a[None, None] * 2",
            "a[:0] = 5",
            "a[[]] = 1",
            "a[[0, 1, 0]] = [1, 2, 3]",
            "a[a > 0] = [1, 2]",
        ),
        *(
            "a[np.arange(n) % 3] = np.arange(n)",
            "a[np.ones(n + 1, bool)]",
            "a[a > 0] = -a[a > 0]",
            "a[a > 0] *= 2",
            "a[()] = 2",
        ),
        *("a.astype('u1')[0] = 300", "a.astype(int)[:] = np.nan", "assert a[3] in a and 9 not in a", "len(a[0, ...])"),
        *("for x in np.nditer(a[:4], op_flags=['readwrite']): x[...] = 2", "np.random.default_rng(1).shuffle(a)"),
        *(
            "np.random.default_rng(1).random(out=a)",
            "hash(a)",
            "rows = [a + k for k in range(4)]; np.random.default_rng(0).shuffle(rows); a[:] = rows[0] - rows[1] * 2",
            "a[:3] = np.ndarray.tolist(np.ndarray.reshape(a, -1))[3:6]; np.ndarray.fill(a[3:], 2)",
            "o = np.empty(n, object); o[:] = a; o[a > 0] = 1; o += a; a[:2] = o[a > 0][:2]",
            "b = a + 1; [np.multiply(b, b, b) for _ in range(3)]; [np.negative(b, b) for _ in range(3)]; a[:] = b",
            "a[:] = np.float32(2) * a + np.int8(3) / a - np.complex64(1).real * a",
            "a[0], a[1] = a[1], a[0]",
            "a @= a",
            "a **= 2; a //= 0.3",
        ),
    ],
)
def test_statements(either_way, n, line):
    check(lambda np, a: exec(line, {"np": np, "a": a, "n": n}), sample(n))


def test_no_axes_and_no_elements(either_way):
    def program(np, x, none):
        x += 1
        return (
            x + 1,
            x[()],
            x[...],
            x[None],
            x.sum(),
            np.zeros(()),
            float(x),
            none + 1,
            none.sum(0),
            none.T @ none,
            list(none),
        )

    check(program, numpy.array(2.5), numpy.zeros((0, 3)))


def test_reductions_and_elements_are_numpys_scalars(either_way):
    x = np.arange(LARGE, dtype="float32") + 1
    assert {type(value) for value in (x.sum(), np.max(x), x.mean(), x.std(), x[5], x @ x, next(iter(x)))} == {
        numpy.float32
    }


@pytest.mark.parametrize("n", [6, LARGE])
@pytest.mark.parametrize("compare", [operator.lt, operator.ge, operator.eq, operator.ne])
@pytest.mark.parametrize(
    "scalar",
    [
        *(numpy.dtype(code).type(1) for code in "?bQefdgD"),
        *(numpy.float64("nan"), numpy.uint64(2**63), numpy.int8(-1)),
        *(numpy.datetime64(1, "s"), numpy.timedelta64(1, "s"), numpy.str_("1")),
    ],
    ids=repr,
)
def test_a_numpy_scalar_on_the_left_of_a_comparison(n, compare, scalar):
    for dtype in ("i8", "f4"):
        check(lambda np, x: compare(scalar, x), (numpy.arange(n) % 5 - 2).astype(dtype))


def test_arrays_of_other_dtypes_are_real_arrays_of_our_class():
    made = np.array(["a"]), np.zeros(LARGE, "M8[s]"), np.zeros(LARGE, [("x", "S8")]), np.ones(3).astype(object)
    assert {type(x) for x in made} == {np.ndarray}
    assert all(isinstance(x, numpy.ndarray) for x in made)


@pytest.mark.parametrize("n", [3, 300])
def test_pickles_and_copies(either_way, n):
    host = numpy.asfortranarray(sample((n, n)))
    x = np.array(host) + 0
    copies = [pickle.loads(pickle.dumps(x, protocol)) for protocol in (2, 5)] + [copy.copy(x), copy.deepcopy([x])[0]]
    x += 1
    assert_same(copies, [host] * 4)
    assert pickle.loads(pickle.dumps(np.linalg.norm)) is np.linalg.norm


def test_a_users_subclass_is_a_subclass_of_numpys_array(either_way):
    class Tagged(np.ndarray):
        def __new__(cls, values):
            return np.asarray(values).view(cls)

        def __array_finalize__(self, source):
            self.tag = "kept"

    x = Tagged(np.arange(LARGE)) + np.ones(LARGE)
    assert (type(x), x.tag, x[3]) == (Tagged, "kept", 4)
    assert np.ndarray((2, 3), "i2").shape == (2, 3)


def test_small_arrays_need_no_kernel_by_default():
    code = """
        import numweld as np
        with np.profile() as p:
            x = np.linspace(0, 1, 1000)
            for _ in range(10):
                x = np.where(x > 0.5, np.sin(x), x * x) + x[::-1].mean()
        print(p.kernels, p.bytes_uploaded, type(x).__module__)
    """
    assert run_python(code, NUMWELD_DEVICE="auto", NUMWELD_FUSE="auto").split() == ["0", "0", "numweld"]
