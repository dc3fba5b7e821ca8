"""`scipy.fft`: its Fourier transforms are NumPy's but for the result's order, and CuPy has its cosine transforms."""

from collections.abc import Callable
from typing import Any

from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.functions import fft
from numweld.arrays.scipy import cupy_versions
from numweld.arrays.scipy.cupy_versions import sample_of

_FOURIER = "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn"
_COSINE = "dct idct dst idst dctn idctn dstn idstn"
_UNSET: Any = object()


def _fourier(
    native: Callable[..., Any],
    x: Any,
    n: Any = None,
    s: Any = None,
    axis: Any = -1,
    axes: Any = _UNSET,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
) -> Array:
    name, x = native.__name__, as_array(x)
    if name.endswith("t"):
        s, axes = None if n is None else [n], [axis]
    elif axes is _UNSET:
        axes = (-2, -1) if name.endswith("2") else None
    if x.dtype.char == "e" or not all(given is None or isinstance(given, list | tuple) for given in (s, axes)):
        raise Declined("it is of float16, or its lengths or its axes are not a list")
    if axes is None and s is not None:
        axes = list(range(-len(s), 0))
    sample = ask_numpy(native, sample_of(x), None, axis if name.endswith("t") else axes, norm, False, workers)
    return fft.transformed(name, x, s, axes, norm).astype(sample.dtype, order="C", copy=False)


def _cosine(native: Callable[..., Any], x: Any, overwrite_x: Any = False, workers: Any = None, **options: Any) -> Array:
    x = as_array(x)
    if options.keys() - {"type", "axis", "axes", "norm"} or options.get("type", 2) not in (2, 3) or 1 in x.shape:
        raise Declined("it is of type 1 or 4, is given a length, or has an axis of length 1")
    sample = ask_numpy(native, sample_of(x), workers=workers, **options)
    return cupy_versions.call(native, sample.dtype, {"x": x}, options)


VERSIONS: dict[str, Callable[..., Any]] = {
    **{f"scipy.fft.{name}": _fourier for name in _FOURIER.split()},
    **{f"scipy.fft.{name}": _cosine for name in _COSINE.split()},
}
