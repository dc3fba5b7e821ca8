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

    def run(kind: str, places: Any, source: Any, claims: Any = None) -> None:
        pointers = [x.data.ptr if x is not None else 0 for x in (memory, places, source, claims)]
        cuda_scatter.launch(device, kind, memory.dtype, fold, pointers, places.size, memory.size, int(is_array))

    if not fold and not is_array:
        run("write", places, source)
    elif not fold:
        claims = cupy.empty(memory.size, "uint32" if places.size < 1 << 32 else "uint64")
        for kind in ("clear", "claim", "write_claimed"):
            run(f"{kind}{8 * claims.itemsize}", places, source, claims)
    elif fold == "add" and memory.dtype.kind in "iu" and memory.itemsize >= 4:  # any order gives the same sum
        run("count" if memory.size <= cuda_scatter.FEW_PLACES else "atomic", places, source)
    else:
        order = cupy.argsort(places.astype("int32") if memory.size < 1 << 31 else places)
        run("runs", places[order], source[order] if is_array else source)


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
    **{f"linalg.{name}": functools.partial(_checked, name) for name in ("solve", "inv", "cholesky", "eigvalsh", "svd")},
}
