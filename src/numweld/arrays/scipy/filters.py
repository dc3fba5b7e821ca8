"""The filters of `scipy.ndimage` and the convolutions of `scipy.signal`, by CuPy."""

import sys
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.core import layouts, values
from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.scipy import cupy_versions
from numweld.arrays.scipy.cupy_versions import sample_of

_FILTERS = """convolve correlate convolve1d correlate1d gaussian_filter gaussian_filter1d gaussian_laplace
    gaussian_gradient_magnitude laplace prewitt sobel uniform_filter uniform_filter1d minimum_filter minimum_filter1d
    maximum_filter maximum_filter1d median_filter"""
_CONVOLUTIONS = "convolve correlate fftconvolve oaconvolve convolve2d correlate2d"
_FILTER_OPTIONS = {"weights", "footprint", "size", "sigma", "order", "truncate", "axis", "mode", "cval", "origin"}
_NEGLIGIBLE = sys.float_info.epsilon  # SciPy skips such weights, and takes two that are this close to be equal
_LEAST_SCALE = 1e-3  # of the largest weight, for that to make no difference
_DOUBLE = numpy.dtype("float64")


def _filter(native: Callable[..., Any], input: Any, **options: Any) -> Array:
    x = as_array(input)
    options = {key: value for key, value in options.items() if value is not None}
    if x.dtype.kind != "f" or options.keys() - _FILTER_OPTIONS:
        raise Declined("its array is not of real floats, or it has an argument that only SciPy takes")
    options = {key: _on_host(value) for key, value in options.items()}
    for key in options.keys() & {"weights", "footprint"}:
        options[key] = ask_numpy(numpy.asarray, options[key])
    _require_window_inside(x, options)
    sample = ask_numpy(native, sample_of(x, 4 if x.ndim > 1 else 1024), **options)
    if sample.dtype != x.dtype or not numpy.isfinite(options.get("cval", 0)):
        raise Declined("its weights are complex, or its constant is not finite")
    if options.get("cval", 0) and "weights" not in options:
        raise Declined("its constant is not zero, so the order of its passes over the axes matters")
    if "weights" in options:
        weights = options["weights"].astype(_DOUBLE)
        if not _LEAST_SCALE <= abs(weights).max() < numpy.inf:
            raise Declined("its weights are tiny, or not finite")
        options["weights"] = weights if native.__name__.endswith("1d") else weights * (abs(weights) > _NEGLIGIBLE)
    return cupy_versions.call(native, x.dtype, {"input": x}, options)


def _require_window_inside(x: Array, options: dict[str, Any]) -> None:
    window = options.get("weights", options.get("footprint"))
    extents = options.get("size", 1) if window is None else window.shape
    is_along_one = "axis" in options or numpy.size(extents) != x.ndim
    if ask_numpy(numpy.greater, extents, min(x.shape) if is_along_one else x.shape).any():
        raise Declined("its window may be longer than the array")


def _on_host(value: Any) -> Any:
    """Numbers, such as a `sigma` for each axis, are read on the host by CuPy too."""
    host = values.peek(value) if isinstance(value, Array) else value
    return host.tolist() if isinstance(host, numpy.ndarray) and host.size else host


def _convolution(native: Callable[..., Any], in1: Any, in2: Any, **options: Any) -> Array:
    signal, kernel = as_array(in1), as_array(in2)
    if signal.ndim != kernel.ndim or not kernel.size or any(map(int.__lt__, signal.shape, kernel.shape)):
        raise Declined("its second array is empty, or does not fit inside its first")
    fill = options.get("fillvalue", 0)
    if "axes" in options or not isinstance(fill, int | float) or not numpy.isfinite(fill):
        raise Declined("it has `axes`, or a fill value that is not a finite number")
    sample = ask_numpy(native, sample_of(signal), sample_of(kernel), **options)
    if native.__name__ in ("convolve", "correlate") and options.get("method", "auto") == "auto":
        shapes = [layouts.dense(x.shape, _DOUBLE).shape_only() for x in (signal, kernel)]
        options["method"] = sys.modules["scipy.signal"].choose_conv_method(*shapes, options.get("mode", "full"))
    return cupy_versions.call(native, sample.dtype, {"in1": signal, "in2": kernel}, options)


VERSIONS: dict[str, Callable[..., Any]] = {
    **{f"scipy.ndimage.{name}": _filter for name in _FILTERS.split()},
    **{f"scipy.signal.{name}": _convolution for name in _CONVOLUTIONS.split()},
}
