"""Decompositions whose vectors have no defined sign are compared with NumPy's up to that, and by what they rebuild."""

import numpy
import pytest
from oracle import assert_same, check, sample

import numweld as np
from numweld.arrays.dispatch import policy


@pytest.fixture
def by_the_library(request):
    """A GPU takes these sizes by itself. The CPU takes the same path only if it is told to."""
    if np.Device().kind == "cpu":
        request.getfixturevalue("fused")


def _like(got, wanted, axis):
    """`got`, with each vector along `axis` turned to the phase of NumPy's."""
    overlap = (np.to_numpy(got).conj() * wanted).sum(axis, keepdims=True)
    return got * (overlap / abs(overlap))


def _tolerance(dtype):
    return {"rtol": 0, "atol": 1e-4 if dtype == "f4" else 1e-8}


@pytest.mark.parametrize(
    ("shape", "dtype", "triangle"),
    [((200, 200), "f8", "L"), ((40, 30, 30), "c16", "U"), ((4000, 3, 3), "f4", "u"), ((3, 50, 16, 16), "i8", "L")],
)
def test_eigh(by_the_library, shape, dtype, triangle):
    a = sample(shape, dtype)  # not symmetric, so the triangle matters
    with np.profile() as profile:
        got = np.linalg.eigh(np.array(a), triangle)
    wanted = numpy.linalg.eigh(a, triangle)
    assert type(got) is type(wanted) and not profile.fallbacks
    assert_same([got.eigenvalues, _like(got.eigenvectors, wanted.eigenvectors, -2)], wanted, **_tolerance(dtype))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((30000, 10), "f4"), ((9000, 30), "f8"), ((10, 30000), "c16"), ((3000, 4, 3), "f8")]
)
def test_svd(by_the_library, shape, dtype):
    a = sample(shape, dtype)
    with np.profile() as profile:
        got = np.linalg.svd(np.array(a), full_matrices=False)
    wanted = numpy.linalg.svd(a, full_matrices=False)
    assert type(got) is type(wanted) and not profile.fallbacks
    assert_same([_like(got.U, wanted.U, -2), got.S, _like(got.Vh, wanted.Vh, -1)], wanted, **_tolerance(dtype))
    assert_same(got.U * got.S[..., None, :] @ got.Vh, a, **_tolerance(dtype))


def test_a_full_svd_has_square_orthogonal_factors(fused):
    u, _, vh = np.linalg.svd(np.array(sample((2, 40, 25))))
    assert_same([u @ u.mT, vh @ vh.mT], [numpy.stack([numpy.eye(n)] * 2) for n in (40, 25)], atol=1e-12)


@pytest.mark.parametrize(
    "line",
    [
        "np.linalg.pinv(a), np.linalg.pinv(low), np.linalg.pinv(z.T), np.linalg.pinv(a, 0.5)",
        "np.linalg.matrix_rank(a), np.linalg.matrix_rank(low), np.linalg.cond(a), np.linalg.norm(a, 2)",
        "np.linalg.lstsq(a, a[:, :2] ** 2), np.linalg.lstsq(a.T, a[0]), np.linalg.lstsq(z, a[:, 0])",
        "np.linalg.lstsq(low, a[:, 0])[::2], np.linalg.lstsq(a * 0, a[:, 0]), np.linalg.lstsq(a[:, :9], a[:, 9:12])",
        "np.linalg.lstsq(a, a[:, 0] * np.nan)",
        "np.linalg.tensorinv(a[:36, :36].reshape(6, 6, 36))",
        "np.linalg.tensorsolve(a[:6, :6].reshape(6, 2, 3), a[0, :6])",
    ],
)
def test_what_is_built_on_the_svd(fused, line):
    inputs = sample((60, 40)), sample((60, 5)) @ sample((5, 40), seed=1), sample((60, 40), "c16")
    check(lambda np, a, low, z: eval(line), *inputs, rtol=1e-9, atol=1e-9)


def test_a_poor_fit_warns_as_numpys_does(either_way):
    x = np.ones(70000)
    with pytest.warns(numpy.exceptions.RankWarning):
        np.polyfit(x, x, 3)


def test_small_decompositions_have_numpys_signs_on_any_device():
    assert policy.why_numpy_decomposes("svd", (200, 200)) and policy.why_numpy_decomposes("qr", (2000, 4, 4))
    check(lambda np, a: (np.linalg.eigh(a), np.linalg.svd(a), np.linalg.qr(a)), sample((20, 20)))


@pytest.mark.parametrize(
    ("line", "is_by_the_library"),
    [
        ("np.polyfit(x + 40, y, 5, full=True)[1:4]", False),  # its condition number is about 10**8
        ("np.polyfit(x, y, 9)", False),
        ("np.linalg.lstsq(np.stack([x, x * 3, y * y], 1), y)[::2]", False),
        ("np.linalg.lstsq(np.stack([x, x * 0], 1), y)", True),
        ("np.linalg.lstsq(np.stack([x, x * x], 1) * 1e170, y * 1e170)[0]", True),
        ("np.linalg.lstsq(np.stack([x, x * x], 1) * 1e-160, y * 1e-160)[0]", True),
    ],
)
def test_a_narrow_least_squares_problem_is_fused(as_on_gpu, line, is_by_the_library):
    seen = check(lambda np, x, y: eval(line), sample(70000), sample(70000, seed=1), rtol=1e-6, atol=1e-12)
    assert any(entry.name == "linalg.qr" for entry in seen.entries) == is_by_the_library
    assert seen.bytes_downloaded < 10_000 or is_by_the_library
