"""SciPy's functions on large arrays. Run it with `python`, and with `numweld run`, and compare the times."""

import statistics

import numpy as np
from scipy import fft, ndimage, signal, sparse, special
from scipy.sparse.linalg import cg
from scipy.spatial.distance import cdist
from timing import timed

SIDE = 2048

rng = np.random.default_rng(0)
image, window, points = rng.random((SIDE, SIDE)) - 0.5, rng.random((7, 7)), rng.random((8192, 8)) - 0.5
laplacian = sparse.diags_array([-1, -1, 4.2, -1, -1], offsets=[-SIDE, -1, 0, 1, SIDE], shape=(SIDE**2,) * 2).tocsr()

CALLS = {
    "special.ndtr": lambda: special.ndtr(image),
    "fft.fft2": lambda: abs(fft.fft2(image)),
    "fft.dctn": lambda: fft.dctn(image),
    "ndimage.gaussian_filter": lambda: ndimage.gaussian_filter(image, 3),
    "ndimage.median_filter": lambda: ndimage.median_filter(image, 3),
    "signal.convolve2d": lambda: signal.convolve2d(image, window, "same"),
    "signal.fftconvolve": lambda: signal.fftconvolve(image, window),
    "csr @ vector": lambda: laplacian @ image.ravel(),
    "cg, 20 iterations": lambda: cg(laplacian, image.ravel(), maxiter=20)[0],
    "cdist": lambda: cdist(points, points),
}


for name, call in CALLS.items():
    first, *later = (timed(call, wait=lambda result: result.sum())[1] for _ in range(4))
    print(f"{name:24} first {first * 1e3:8.1f} ms, then {statistics.median(later) * 1e3:8.2f} ms", flush=True)
