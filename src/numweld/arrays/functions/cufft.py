"""The GPU's routine for `fft.py`: cuFFT, through CuPy's plans, straight into a buffer of the plan."""

import functools
from typing import Any

from numweld.arrays.core.layouts import Shape


def transform(xp: Any, out: Any, x: Any, kind: str, lengths: Shape, axes: Shape, norm: str | None) -> None:
    """cuFFT's unscaled transform of the last axes of a C-ordered array."""
    plans = xp.fft.config.get_plan_cache()
    key = "numweld", x.shape, x.dtype.char, lengths, "fft" if kind == "ifft" else kind
    plan = plans.get(key)
    if plan is None:
        from cupyx.scipy.fftpack import get_fft_plan

        plan = plans[key] = get_fft_plan(x, lengths, axes, {"rfft": "R2C", "irfft": "C2R"}.get(kind, "C2C"))
    if kind == "irfft":
        extents = (1, 1, *x.shape[axes[0] :])[-3:]
        x = _symmetric_copy(xp)(x, *extents, -1 if lengths[-1] % 2 else lengths[-1] // 2, xp.empty_like(x))
    plan.fft(x, out, 1 if kind[0] == "i" else -1)


@functools.cache
def _symmetric_copy(cupy: Any) -> Any:
    """cuFFT destroys the spectrum of a real signal, and assumes that its first and last frequencies are symmetric.

    NumPy makes them so, and so does this kernel as it copies.
    """
    body = """
        const long long k = i % n2, j1 = i / n2 % n1, j0 = i / n2 / n1 % n0, batch = i / n2 / n1 / n0;
        y = x[i];
        if (k == 0 || k == last)
            y = (y + conj(x[((batch * n0 + (n0 - j0) % n0) * n1 + (n1 - j1) % n1) * n2 + k])) * T(0.5);
    """
    return cupy.ElementwiseKernel("raw T x, int64 n0, int64 n1, int64 n2, int64 last", "T y", body, "numweld_symmetric")
