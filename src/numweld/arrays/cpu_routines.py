"""What `library.call` runs on the CPU where NumPy has no function of that name, or would use only one core."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from numweld import settings
from numweld.runtime.threads import side_by_side

_WORTH_A_THREAD = 1 << 16  # elements
_PIECE = 1 << 17  # elements that stay in a core's cache from one axis to the next


def _scatter(memory: Any, places: Any, news: Any, fold: str) -> None:
    if fold:
        getattr(numpy, fold).at(memory, places, news)
    else:
        memory[places] = news


def _in_pieces(name: str, x: Any, sizes: Any, axes: Any, norm: Any) -> Any:
    """A transform, shared among threads along an axis that it leaves alone. Each row has NumPy's own bits."""
    transform = getattr(numpy.fft, name)
    free = [k for k in range(x.ndim) if k not in numpy.atleast_1d(axes) and x.shape[k] > 1]
    threads = min(settings.THREADS.get(), x.size // _WORTH_A_THREAD)
    if threads < 2 or not free:
        return transform(x, sizes, axes, norm)
    axis = max(free, key=lambda k: abs(x.strides[k]))
    step = max(1, min(_PIECE * x.shape[axis] // x.size, x.shape[axis] // threads))
    pieces = [(*[slice(None)] * axis, slice(start, start + step)) for start in range(0, x.shape[axis], step)]
    first = transform(x[pieces[0]], sizes, axes, norm)
    result = numpy.empty_like(first, shape=(*first.shape[:axis], x.shape[axis], *first.shape[axis + 1 :]))
    result[pieces[0]] = first

    def fill(piece: tuple[slice, ...]) -> None:
        result[piece] = transform(x[piece], sizes, axes, norm)

    side_by_side(fill, pieces[1:], threads)
    return result


ROUTINES: dict[str, Callable[..., Any]] = {
    "compact": lambda x, mask: x[mask],
    "join": lambda *pieces, axis: numpy.concatenate(pieces, axis),
    "scatter": _scatter,
    "tally": lambda places, weights, size: numpy.bincount(places, weights, size)[None].copy(),
    "argsort": functools.partial(numpy.argsort, stable=True),
    **{
        f"fft.{name}": functools.partial(_in_pieces, name)
        for name in ("fft", "ifft", "rfft", "irfft", "fftn", "ifftn", "rfftn", "irfftn")
    },
}
