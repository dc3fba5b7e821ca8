"""Calls from the user's code to SciPy, on a GPU's arrays, against SciPy on NumPy's."""

import functools

import numpy
import pytest
from oracle import check, sample

import numweld
from numweld.arrays.scipy import calls
from numweld.scripts import rewriting
from numweld.scripts.redirect import Redirect

scipy = pytest.importorskip("scipy")

SHAPE = 192, 200
MODES = "reflect", "constant", "nearest", "mirror", "wrap"
FOURIER = [
    *(f"fft.{name}(x)" for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fft2", "irfft2", "rfftn")),
    *(f"fft.{name}(x + 1j, norm='ortho', workers=2)" for name in ("ifft2", "fftn", "ifftn", "irfftn")),
    "fft.rfft2(x.T, s=(100, 256))",
    "fft.fft(x, 300, 0, 'forward', True)",
    "fft.fftn(x, s=[64])",
    *(f"fft.{name}(x)" for name in ("dct", "idct", "dst", "idst")),
    *(f"fft.{name}(x.T, 3, norm='ortho')" for name in ("dctn", "idctn", "dstn", "idstn")),
    "fft.dst(x, axis=0, norm='ortho')",
    "fft.dct(x + 1j, norm='forward')",
]
FILTERS = [
    *(f"ndimage.convolve(x, w, mode='{mode}', cval=2)" for mode in MODES),
    *(f"ndimage.gaussian_filter(x.reshape(96, -1, 2), 2, mode='{mode}')" for mode in MODES),
    "ndimage.correlate(x.T, [[0, 1], [2, 3]], origin=(-1, 0))",
    "ndimage.convolve1d(x, w[0], 0, origin=1)",
    "ndimage.correlate1d(x.ravel(), [1, -2, 1])",
    "ndimage.gaussian_filter(x, np.array([1.5, 0]), order=(1, 0), truncate=3)",
    "ndimage.gaussian_filter1d(x, 3, order=2)",
    *(f"ndimage.gaussian_{name}(x, 1.5)" for name in ("laplace", "gradient_magnitude")),
    *(f"ndimage.{name}(x, mode='constant')" for name in ("laplace", "prewitt", "sobel")),
    *(f"ndimage.{name}_filter(x, (4, 3))" for name in ("uniform", "minimum", "maximum", "median")),
    *(f"ndimage.{name}_filter1d(x, 4, 0, origin=-1)" for name in ("uniform", "minimum", "maximum")),
    *(f"ndimage.{name}_filter(x, footprint=w > 0, mode='constant')" for name in ("maximum", "median")),
    "ndimage.median_filter(x.ravel(), 6)",
]
CONVOLUTIONS = [
    *(
        f"signal.{name}(x, w, '{mode}')"
        for name in ("convolve", "correlate", "fftconvolve", "oaconvolve", "convolve2d", "correlate2d")
        for mode in ("full", "same", "valid")
    ),
    *(f"signal.{name}(x.T, w, 'same', method='direct')" for name in ("convolve", "correlate")),
    *(f"signal.{name}(x.ravel(), w[0], 'same')" for name in ("convolve", "correlate")),
    *(f"signal.{name}(x + 1j, w - 2j, 'same')" for name in ("correlate", "correlate2d")),
    "signal.correlate(x.ravel(), x.ravel() * 1j)",
    "signal.convolve2d(x, w, 'same', 'wrap')",
    "signal.convolve2d(x, [[1, 2], [3, 4]], boundary='symm')",
    "signal.correlate2d(x, w, fillvalue=3)",
]
OTHERS = [
    *(f"spatial.distance.cdist(x, x[:50] + 1, '{name}')" for name in ("euclidean", "sqeuclidean", "cityblock")),
    "spatial.distance.cdist(x.reshape(-1, 4), w)",
    "banded @ x.ravel()",
    "banded @ (x.ravel() + 1j)",
    "sparse.csr_matrix(banded) * x.reshape(-1, 1)",
    "uneven.dot(x.ravel())",
    "sparse.linalg.cg(banded, x.ravel(), rtol=1e-6)",
    *(
        f"np.concatenate(linalg.lapack.dgtsv({bands}, b=x.ravel())[:4])"
        for bands in ("apart(x, 5), x.ravel() + 20, apart(x[::-1], 5)", "apart(x + 9, 2), x.ravel(), apart(x + 7, 2)")
    ),
    "linalg.lapack.dgtsv(apart(x * 0 + 2, 5), x.ravel() * 0 + 1.5, apart(x * 0 + 1, 5), x.ravel())",
    "linalg.solve_banded((1, 1), np.stack([x, x + 20, x]).reshape(3, -1) * (gaps % 4 > 0), x.ravel())",
    "sparse.linalg.cg(banded.todia(), x.ravel(), x.ravel() / 4, maxiter=3)",
]
LEFT_TO_SCIPY = [
    "fft.dct(x, 1)",
    "fft.fft(x.astype('f2'))",
    "fft.fftn(x, axes=(0, 0))",
    "fft.rfft(x + 1j)",
    "fft.fft(x, workers=0)",
    "fft.fft(x, wrong=0)",
    "ndimage.uniform_filter(np.where(x > 3.99, np.nan, x))",
    "ndimage.gaussian_filter(x.astype(int), 2)",
    "ndimage.gaussian_filter(x, 2, output=x)",
    "ndimage.convolve(x, w * 1e-16)",
    "ndimage.convolve(x, w[0])",
    "ndimage.sobel(x, mode='wrong')",
    "ndimage.sobel(x, mode='constant', cval=1.5)",
    "signal.convolve(w, x, 'same')",
    "signal.convolve2d(x, w, 'wrong')",
    "spatial.distance.cdist(x, x, 'cosine')",
    "spatial.distance.cdist(x, w)",
    "linalg.lapack.dgtsv(x.ravel()[1:], x.ravel() + 20, x.ravel()[1:], x.ravel())",
    "linalg.lapack.dgtsv(apart(x, 5) * 0, np.floor(x.ravel()), apart(x, 5), x.ravel())[4]",
    "linalg.lapack.dgtsv(apart(x, 5), x.ravel() + 20, apart(x, 5), np.where(x > 3.99, np.nan, x).ravel())[3]",
    "linalg.lapack.dgtsv(apart(x, 5), x.ravel() + 20, apart(x, 5), x.ravel() * 1, overwrite_b=True)[3]",
    "linalg.solve_banded((2, 0), np.stack([x + 20, x, x]).reshape(3, -1), x.ravel())",
    "banded @ x",
    "banded.tocsc() @ x.ravel()",
    "(banded * x.ravel()).sum()",
    "sparse.linalg.cg(banded, x.ravel() * 0)",
]


@functools.cache
def _names():
    size, rng = SHAPE[0] * SHAPE[1], numpy.random.default_rng(0)
    rows = numpy.concatenate([rng.integers(0, size - 9, 50000), numpy.full(30000, 7)])
    uneven = scipy.sparse.csr_array((rng.random(80000) / 10, (rows, rng.integers(0, size, 80000))), (size, size))
    banded = scipy.sparse.diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)).tocsr()
    modules = {name: getattr(scipy, name) for name in ("fft", "linalg", "ndimage", "signal", "sparse", "spatial")}
    gaps = numpy.stack([numpy.arange(size), numpy.ones(size, int), numpy.arange(size) + 1])
    return {"__name__": "__main__", "banded": banded, "uneven": uneven, "gaps": gaps, **modules}


@pytest.fixture
def run(as_on_gpu, tmp_path, monkeypatch):
    """Compares an expression of the user's on both libraries, and tells whether numweld made its call."""
    redirect, answers, original = Redirect(str(tmp_path)), [], calls.on_gpu
    redirect.undo()  # its routes stay
    monkeypatch.setattr(calls, "on_gpu", lambda *args: answers.append(original(*args)) or answers[-1])

    def compare(call, dtype="float64", tolerance=1e-12, names=None):
        apart = "def apart(x, length): return x.ravel()[1:] * (np.arange(1, x.size) % length > 0)"  # an off-diagonal
        code = rewriting.compiled(f"{apart}\nresult = {call}", "<user>")

        def program(np, x):
            scope = {**_names(), **(names or {}), "np": np, "x": x, "w": np.array(sample((3, 4), dtype, 1))}
            exec(code, scope)
            result = scope["result"]
            return numweld.asarray(result) if np is numweld and type(result) is numpy.ndarray else result

        scale = 1e3 if call.startswith(("fft", "signal")) else 10
        return check(program, sample(SHAPE, dtype), rtol=tolerance, atol=tolerance * scale), any(answers)

    return compare


@pytest.mark.parametrize("call", FOURIER + FILTERS + CONVOLUTIONS + OTHERS)
def test_it_agrees_with_scipy_and_stays_on_the_device(run, call):
    seen, is_ours = run(call)
    assert is_ours and seen.bytes_downloaded < 4096 and not seen.fallbacks


@pytest.mark.parametrize(
    "call", [FOURIER[0], FOURIER[3], FOURIER[16], FILTERS[0], FILTERS[5], *CONVOLUTIONS[::7], *OTHERS[3:5]]
)
def test_single_precision(run, call):
    assert run(call, "float32", 1e-6)[1]


@pytest.mark.parametrize("call", LEFT_TO_SCIPY)
def test_other_calls_get_scipys_answer_or_error(run, call):
    assert not run(call)[1]


def test_a_change_to_a_sparse_matrix_is_seen(run):
    matrix = _names()["banded"].copy()
    for _ in range(2):
        assert run("matrix @ x.ravel()", names={"matrix": matrix})[1]
        matrix.data[5] += 1


def test_a_large_index_into_a_librarys_result_stays_on_the_device(run):
    seen, _ = run("[fft.fftfreq(9)[abs(x).astype(int)] + k for k in range(3)][-1]")
    assert seen.kernels and seen.bytes_downloaded < 4096


def test_every_version_is_compared():
    compared = " ".join(FOURIER + FILTERS + CONVOLUTIONS + OTHERS)
    assert [name for name in calls.VERSIONS if f"{name.removeprefix('scipy.')}(" not in compared] == []
