"""FFTs, sorts, searches and masks that the CPU's threads share give NumPy's own bits."""

import numpy
import pytest
from oracle import check, sample

import numweld as np
from numweld import thresholds
from numweld.arrays.functions import threaded_fft, threaded_sorts

SHAPE = (250, 301)


@pytest.fixture(autouse=True)
def shared(monkeypatch):
    """Five threads share even these arrays, on the CPU. The list has the number of pieces in each job."""
    monkeypatch.setenv("NUMWELD_THREADS", "5")
    monkeypatch.setattr(thresholds, "WORTH_A_THREAD", 1 << 12)
    jobs = []

    def counted(share):
        return lambda function, items, threads: jobs.append(len(items)) or share(function, items, threads)

    monkeypatch.setattr(threaded_sorts, "parallel_map", counted(threaded_sorts.parallel_map))
    monkeypatch.setattr(threaded_fft.pool, "map", counted(threaded_fft.pool.map))
    with np.Device("cpu"):
        yield jobs


def _check(line):
    holes = sample(SHAPE, special=0.01)
    inputs = {
        "a": sample(SHAPE),
        "i": sample(SHAPE, "i8"),
        "n": holes,
        "z": sample(SHAPE, "c8"),
        "m": sample(SHAPE, "?"),
    }

    def program(np, *given):
        return eval(line, {"np": np, **dict(zip(inputs, given, strict=True))})

    # NumPy 2.1 rounds a transform's rows otherwise when they are taken in pieces.
    is_exact = "fft" not in str(line) or numpy.lib.NumpyVersion(numpy.__version__) >= "2.2.0"
    return check(program, *inputs.values(), atol=0 if is_exact else 1e-5)


@pytest.mark.parametrize(
    "line",
    [
        "np.fft.fft2(a)",
        "np.fft.ifft2(z.T, norm='ortho')",
        "np.fft.rfft2(i, (256, 200))",
        "np.fft.irfft2(z, (128, 600))",
        "np.fft.fftn(z.reshape(10, 25, 301), (12, 25, 300), (2, 0, 1))",
        "np.fft.irfftn(np.fft.rfftn(a.reshape(10, 25, 301)), norm='forward')",
        "np.sort(a, None), np.sort(i, None), np.sort(abs(n), None), np.sort(a.reshape(1, -1))",
        "np.sort(n, stable=True), np.sort(i, 0), a.sort(0), np.sort(a.reshape(2, 5, -1), 1)",
        "np.argsort(a, None), np.argsort(a.reshape(-1, 1)[::-1], 0)",
        "np.argsort(i, None, stable=True), np.argsort(n, None, stable=True), np.argsort(i // 49, None, stable=True)",
        "np.argsort(np.where(i < 0, np.nan, a), None, stable=True)",
        "np.argsort(i), np.argsort(n.T, 0, stable=True)",
        "np.searchsorted(np.sort(i[0]), i), np.sort(a[0]).searchsorted(n.T, 'right')",
    ],
)
def test_shared_among_threads(shared, line):
    _check(line)
    assert max(shared) > 1


def test_orders_that_only_numpy_knows_are_left_to_it():
    _check("np.argsort(i, None), np.argsort(n, None), np.sort(n, None, stable=True), np.searchsorted(a[0], a)")


@pytest.mark.parametrize(
    "line",
    [
        "a[m], z[a > 3.99], m[a > 0], (a + 1)[i > -99], a[i > 99], a.astype('f2')[m], a[1:][m[1:]], a.T[m.T]",
        "a.reshape(-1, 5)[m.ravel()[:15050]], a[(i.astype('u1') & 6).view(bool)]",
        "np.nonzero(m), np.nonzero(i.ravel()), np.nonzero(a.reshape(10, 25, -1) > 3), np.nonzero(a > 9)",
        "np.nonzero(m.T), np.where(m), np.flatnonzero(m), a[m[:, 0], 3], a[:, m[0]]",
        "a.__setitem__(m, n[m].copy()[::-1].copy()), i.__setitem__(a > 0, np.arange((a > 0).sum()))",
        "a.__setitem__(a > 0, -a[a > 0]), a.reshape(-1).__setitem__(m.ravel(), a.ravel()[: m.sum()])",
        "m.__setitem__(m, a.ravel()[: m.sum()] > 0), a.__setitem__(m, np.ones(1)), a.__setitem__(m, i[m].copy())",
        "a.__setitem__(m, np.ones(40000))",
        "[(kept := a[m]), a.__iadd__(1), m.__ixor__(True), kept.copy()]",
    ],
)
@pytest.mark.parametrize("worth_a_thread", [1 << 12, thresholds.WORTH_A_THREAD])
def test_masks(line, worth_a_thread, monkeypatch):
    monkeypatch.setattr(thresholds, "WORTH_A_THREAD", worth_a_thread)
    _check(line)


def test_a_stored_array_is_compacted_without_a_copy():
    x, mask = np.array(sample(SHAPE)) + 1, np.array(sample(SHAPE)) > 0
    np.synchronize(x, mask)
    with np.profile() as profile:
        assert len(x[mask]) == numpy.count_nonzero(sample(SHAPE) > 0)
    assert [entry.name for entry in profile.entries if entry.kind != "compile"] == ["compact"]
