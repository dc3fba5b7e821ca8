"""Every ufunc on every dtype against NumPy, on ordinary and special values."""

import itertools
import pickle
import warnings

import numpy
import pytest
from oracle import DTYPES, LARGE, assert_same, check, sample

import numweld
from numweld.graph.reals import SHORT_POWERS

UFUNCS = sorted({f.__name__ for f in vars(numpy).values() if isinstance(f, numpy.ufunc) and not f.signature})
APPROXIMATE = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "power", "float_power", "hypot"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh"),
    *("arctanh", "logaddexp", "logaddexp2"),
}
# Which of two equal zeros NumPy picks depends on its SIMD loop.
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin"}


def _agree(name, got, wanted, inputs):
    dtype, note = wanted.dtype, f"{name} of {[x.dtype.name for x in inputs]}"
    assert (got.dtype, got.shape) == (dtype, wanted.shape), note
    got = numweld.to_numpy(got)
    if dtype.kind not in "fc" or not (name in APPROXIMATE or inputs[0].dtype.kind == "c"):
        return assert_same(
            *((got + 0, wanted + 0) if name in EITHER_ZERO and dtype.kind == "f" else (got, wanted)), note=note
        )
    limits, finite = numpy.finfo(dtype), numpy.isfinite(wanted)
    if inputs[0].dtype.kind == "c":  # at the ends of the range, NumPy's own loops disagree with each other
        usual = numpy.logical_and.reduce(
            [numpy.isfinite(x) & (abs(x) < 1e4) & ((abs(x) > 1e-30) | (x == 0)) for x in inputs]
        )
        got, wanted, finite = got[usual], wanted[usual], finite[usual]
    for one, other in ((got.real, wanted.real), (got.imag, wanted.imag)):
        numpy.testing.assert_array_equal(
            one[~finite & ~numpy.isfinite(other)], other[~finite & ~numpy.isfinite(other)], note
        )
    # Ours and NumPy's may each be 4 ULP from the exact result. A sum of logarithms may cancel.
    scale = numpy.maximum(abs(wanted[finite].astype(complex)), 1 if name.startswith("logadd") else limits.tiny)
    error = abs(got[finite].astype(complex) - wanted[finite]) / scale
    assert not (error > 8 * limits.eps).any() and not numpy.isnan(error).any(), (
        f"{note}: {numpy.nanmax(error) / limits.eps} eps"
    )


@pytest.mark.parametrize("name", UFUNCS)
def test_each_dtype(fused, name):
    native, ufunc = getattr(numpy, name), getattr(numweld, name)
    cases = []
    with warnings.catch_warnings(action="ignore"):
        for dtype in DTYPES:
            inputs = [sample(700, dtype, seed, special=True) for seed in range(native.nin)]
            if name == "power" and dtype.kind == "i":
                inputs[1] &= numpy.iinfo(dtype).max
            try:
                wanted = native(*inputs)
            except TypeError:
                with pytest.raises(TypeError):
                    ufunc(*map(numweld.array, inputs))
                continue
            cases.append((ufunc(*map(numweld.array, inputs)), wanted, inputs))
        for got, wanted, inputs in cases:
            for one, other in zip(*((got, wanted) if native.nout > 1 else ([got], [wanted])), strict=True):
                _agree(name, one, other, inputs)


@pytest.mark.parametrize("name", sorted(APPROXIMATE - {"logaddexp", "logaddexp2", "float_power"}))
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_within_four_ulp_of_the_exact_result(fused, name, dtype):
    native = getattr(numpy, name)
    if numpy.finfo(numpy.longdouble).eps >= numpy.finfo(dtype).eps:
        pytest.skip("there is no wider float to stand for the exact result")
    scales = numpy.repeat([1e-3, 0.25, 1, 20], 2000)
    inputs = [(sample(8000, seed=seed) * scales).astype(dtype) for seed in range(native.nin)]
    with numpy.errstate(all="ignore"):
        exact = native(*[x.astype(numpy.longdouble) for x in inputs])
        usable = abs(exact) < numpy.finfo(dtype).max
        got = numweld.to_numpy(getattr(numweld, name)(*map(numweld.array, inputs)))
        ulps = abs(got - exact)[usable] / numpy.spacing(abs(exact[usable]).astype(dtype))
    assert usable.sum() > 1000 and ulps.max() <= 4


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_fused(fused, dtype):
    profile = check(lambda np, a: np.maximum(np.sqrt(abs(a + a)), 1) == a, sample(50, dtype))
    assert (profile.kernels, profile.library_calls, profile.fallbacks) == (1, 0, 0)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(fused, source):
    def program(np, x):
        safe = x if source.kind in "biu" else abs(np.nan_to_num(x.real)).clip(0, 100)
        return [(safe if target.kind in "iu" else x).astype(target) for target in DTYPES]

    check(program, sample(500, source, special=True))


def test_mixed_dtypes(fused):
    arrays = [sample(50, dtype, special=dtype.kind != "c") for dtype in DTYPES]
    pairs = [(1, 5), (4, 8), (8, 4), (3, 10), (0, 9), (7, 3), (11, 12), (2, 9), (8, 11), (5, 0)]
    check(lambda np, *xs: [(xs[a] + xs[b], xs[a] == xs[b], xs[a].real < xs[b].real) for a, b in pairs], *arrays)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f2", "f4", "c8"])
def test_python_and_numpy_scalars(fused, dtype):
    scalars = [True, 3, -2, 300, 2**63, 0.1, 1e300, numpy.float64(0.1), numpy.int8(-3), numpy.array(2.5)]
    x = sample(40, dtype)
    for scalar, operation in itertools.product(scalars, ["a + s", "s - a", "a == s", "s < a.real"]):
        check(lambda np, a: eval(operation, {"a": a, "s": scalar}), x)  # noqa: B023


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8", "f4", "f8", "c16"])
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 17, -1, 0.5, 2.0, -1.5])
def test_powers(fused, dtype, exponent):
    def program(np, a):
        b = a.copy()
        results = [a**exponent, np.power(a, exponent)]
        b **= exponent
        return [*results, b]

    special = exponent in (2, 0.5, -1) and dtype[0] == "f"
    # An older NumPy takes no root or reciprocal for these.
    exact = special and (exponent == 2 or numpy.lib.NumpyVersion(numpy.__version__) >= "2.3.0")
    check(program, sample(60, dtype, special=special), rtol=0 if exact else 1e-6 if dtype == "f4" else 1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_short_powers_keep_the_ends_of_the_range(fused, dtype):
    x = numpy.concatenate([sample(3000, dtype, special=True), sample(3000, dtype) * numpy.finfo(dtype).tiny ** 0.4])
    x = numpy.concatenate([x, 1 / (x[3000:] + numpy.finfo(dtype).tiny)])
    for exponent in SHORT_POWERS:
        with numpy.errstate(all="ignore"):
            wanted, got = (
                (x.astype(numpy.longdouble) ** exponent).astype(dtype),
                numweld.to_numpy(numweld.array(x) ** exponent),
            )
        ordinary = numpy.isfinite(wanted) & (wanted != 0)
        numpy.testing.assert_array_max_ulp(got[ordinary], wanted[ordinary], 4)
        assert_same(
            numpy.where(abs(got) < numpy.finfo(dtype).tiny, numpy.copysign(0, got), got)[~ordinary], wanted[~ordinary]
        )


def test_a_negative_integer_exponent_is_refused_at_the_call(either_way):
    check(lambda np, a: (a ** (a - 3), None)[1], numpy.arange(LARGE))


@pytest.mark.parametrize(
    "program",
    [
        "np.add(a, b, out=a) is a",
        "np.add(a, b, a)",
        "np.add(a, b, out=(b,))",
        "np.add(a, b, out=i)",
        "np.add(a, b, out=i, casting='unsafe')",
        "np.add(i, i, out=a)",
        "np.add(a, b, dtype='f4')",
        "np.add(a, b, dtype='i4')",
        "np.add(a, i, casting='no')",
        "np.add(a, b, out=a[0])",
        "np.add(a[0], b[0], out=a)",
        "np.add(a, b, out=a[::-1, ::-1])",
        "np.add(a, b, out=a, where=i > 0)",
        "np.divide(a, b, out=np.zeros_like(a), where=(i > 0)[0])",
        "np.add(a, b, out=a, where=i)",
        "np.add(a, b, out=a, where=False)",
        "np.add(a.T, b.T, order='C')",
        "np.add(a, b[:3])",
        "np.add(a, list(range(300)))",
        "np.add(a)",
        "divmod(a, b), divmod(i, 7), np.modf(a), np.frexp(a)",
        "np.add.reduce(i), np.add.reduce(i, 1, 'i1'), np.multiply.reduce(i, (0, 1)), np.subtract.reduce(i)",
        "np.maximum.reduce(a, 1, initial=3.9), np.add.reduce(i, where=i > 0, initial=5, keepdims=True)",
        "np.bitwise_xor.reduce(i, None), np.bitwise_and.reduce(i), np.fmax.reduce(a), np.logical_xor.reduce(i)",
        "np.add.reduce(i, out=i[0])",
        "np.add.reduce(i, 2)",
        "np.add.accumulate(i, 1), np.minimum.accumulate(a), np.subtract.accumulate(i)",
        "np.subtract.outer(a[0], b[:, 0]), np.multiply.outer(a[:2, :3], i[:4, :5], dtype='f4')",
        "np.add.reduceat(i, [0, 4, 9])",
        "np.add.at(a, (i % 5, i % 7), b)",
        "np.add.at(i[0], i % 9, 1)",
        "np.maximum.at(a[0], i % 9, b), np.multiply.at(i, [1, 1, 2], 3), np.negative.at(b, [0, 0, 1])",
        "np.add.at(a, [0, 999], 1)",
        "a == 'text', a == None",
    ],
)
def test_options_and_methods(either_way, program):
    check(
        lambda np, a, b, i: eval(program, {"np": np, "a": a, "b": b, "i": i}),
        sample((200, 300)),
        sample((200, 300), seed=1),
        sample((200, 300), "int64"),
    )


def test_ufuncs_look_like_numpys():
    assert isinstance(numweld.add, numweld.ufunc) and isinstance(numpy.add, numweld.ufunc)
    assert (numweld.add.nin, numweld.add.identity, numweld.add.__name__) == (2, 0, "add")
    assert pickle.loads(pickle.dumps(numweld.sqrt)) is numweld.sqrt
    assert type(numweld.sqrt(4.0)) is numpy.float64


def test_errstate_raise_still_raises(either_way):
    x = numweld.zeros(LARGE)
    with numweld.errstate(divide="raise"), pytest.raises(FloatingPointError):
        1 / x
    with numweld.errstate(divide="ignore"):
        assert (1 / x)[0] == numpy.inf
