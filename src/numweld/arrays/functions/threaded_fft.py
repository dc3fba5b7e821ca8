"""The CPU's routine for `fft.py`: NumPy's transforms, on rows that threads share. Each row has NumPy's own bits."""

from typing import Any

import numpy

from numweld import settings, thresholds
from numweld.arrays.core.layouts import Shape
from numweld.runtime.cpu.thread_pool import pool

_PIECE = 1 << 17  # elements that stay in a core's cache from one axis to the next


def transform(xp: Any, out: Any, x: Any, kind: str, lengths: Shape, axes: Shape, norm: str | None) -> None:
    """Shared along an axis that it leaves alone. If there is none, it is taken one axis at a time."""
    function = getattr(numpy.fft, kind if len(axes) == 1 else f"{kind}n")
    arguments = (lengths[0], axes[0], norm) if len(axes) == 1 else (lengths, axes, norm)
    fills_out = not is_resized(x, out, axes)

    def fill(piece: tuple[slice, ...]) -> None:
        target = out[piece]
        with numpy.errstate(all="ignore"):
            result = function(x[piece], *arguments, out=target if fills_out else None)
        if result is not target:
            target[...] = result

    free = [k for k in range(x.ndim) if k not in axes and x.shape[k] > 1]
    threads = min(settings.THREADS.get(), 2 * x.size // thresholds.WORTH_A_THREAD)
    if threads < 2 or not (free or len(axes) > 1):
        return fill(())
    if not free:
        return _axis_by_axis(out, x, kind, lengths, axes, norm)
    axis = max(free, key=lambda k: abs(x.strides[k]))
    step = max(1, min(_PIECE * x.shape[axis] // x.size, x.shape[axis] // threads))
    before = [slice(None)] * axis
    pool.map(fill, [(*before, slice(start, start + step)) for start in range(0, x.shape[axis], step)], threads)


def _axis_by_axis(out: Any, x: Any, kind: str, lengths: Shape, axes: Shape, norm: str | None) -> None:
    """In NumPy's order of axes, which is from the last, except that `irfftn` goes from the first."""
    if kind == "irfft":
        steps = [("ifft", k) for k in range(len(axes) - 1)] + [(kind, len(axes) - 1)]
    else:
        steps = [(kind if k == len(axes) - 1 else kind.removeprefix("r"), k) for k in reversed(range(len(axes)))]
    spectrum = numpy.result_type(out.dtype, 1j)
    for number, (name, k) in enumerate(steps):
        shape = (*x.shape[: axes[k]], out.shape[axes[k]], *x.shape[axes[k] + 1 :])
        if (shape, spectrum) == (out.shape, out.dtype) or number == len(steps) - 1:
            target = out
        elif number and shape == x.shape:
            target = x
        else:
            target = numpy.empty(shape, spectrum)
        transform(numpy, target, x, name, lengths[k : k + 1], axes[k : k + 1], norm)
        x = target


def is_resized(x: Any, result: Any, axes: Any) -> bool:
    """Whether an axis other than the last changes its length. NumPy then cannot write to an `out`."""
    return any(x.shape[axis] != result.shape[axis] for axis in axes[:-1])
