"""What `library.call` runs on a GPU where CuPy has no function of that name, or its answer is not NumPy's."""

import functools
from collections.abc import Callable
from typing import Any

import cupy
import cupyx

from numweld.codegen import cuda_scatter
from numweld.runtime import selection


def _scatter(memory: Any, places: Any, news: Any, fold: str) -> None:
    """Equal places are written, or combined, in the order in which they come."""
    device = selection.device_named(f"cuda:{memory.device.id}")
    is_array = isinstance(news, cupy.ndarray)
    source = news if is_array else cupy.asarray(news)

    kinds = cuda_scatter.kinds(memory.dtype, fold, memory.size, places.size, is_array)
    claims = cupy.empty(memory.size, f"uint{kinds[0][-2:]}") if kinds[0].startswith("clear") else None
    if kinds == ["runs"]:
        order = cupy.argsort(places.astype("int32") if memory.size < 1 << 31 else places)
        places, source = places[order], source[order] if is_array else source
    pointers = [x.data.ptr if x is not None else 0 for x in (memory, places, source, claims)]
    for kind in kinds:
        cuda_scatter.launch(device, kind, memory.dtype, fold, pointers, places.size, memory.size, int(is_array))


def _tally(places: Any, weights: Any, size: int) -> Any:
    """Rows of partial totals of the weights at each place."""
    device = selection.device_named(f"cuda:{places.device.id}")
    if device.properties()["capability"] < (7, 0):  # it cannot match lanes
        totals = cupy.zeros((1, size), weights.dtype)
        _scatter(totals[0], places, weights, "add")
        return totals
    totals = cupy.empty((cuda_scatter.TALLIES, size), weights.dtype)
    (kind,) = cuda_scatter.kinds(weights.dtype, "sum", size, places.size, True)
    pointers = [totals.data.ptr, places.data.ptr, weights.data.ptr, 0]
    cuda_scatter.launch(device, kind, weights.dtype, "sum", pointers, places.size, size, 1)
    return totals


def _checked(name: str, *args: Any, **kwargs: Any) -> Any:
    with cupyx.errstate(linalg="raise"):
        result = getattr(cupy.linalg, name)(*args, **kwargs)
    # Some of the batched routines report a singular matrix only through their results.
    if name in ("solve", "inv", "cholesky") and not cupy.isfinite(result).all():
        raise ValueError(name)
    return result


ROUTINES: dict[str, Callable[..., Any]] = {
    "compact": lambda x, mask: x[mask],
    "join": lambda *pieces, axis: cupy.concatenate(pieces, axis),
    "scatter": _scatter,
    "tally": _tally,
    **{f"linalg.{name}": functools.partial(_checked, name) for name in ("solve", "inv", "cholesky", "eigvalsh", "svd")},
}
