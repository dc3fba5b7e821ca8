"""Call the function that CuPy has under one of SciPy's names, within the limits where the two agree."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.core import residency
from numweld.arrays.core.array import Array, layout_of
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import library
from numweld.runtime import selection
from numweld.runtime.device import DType


def call(native: Callable[..., Any], dtype: DType, arrays: dict[str, Array], options: dict[str, Any]) -> Array:
    """The result has `dtype`, and is in C order. Host arrays among the `options` are sent to the device.

    The work is in double precision, as most of SciPy's is, and since CuPy flushes float32's subnormals to zero.
    """
    if next(iter(arrays.values())).dtype.char not in "fdFD":
        raise Declined("its array is not of float32, float64 or their complex types")
    _require_finite(*arrays.values())
    module, name = native.__module__.partition("._")[0], native.__name__
    device = residency.device_of(arrays.values()) or selection.current_device()
    wide = "D" if any(x.dtype.kind == "c" for x in arrays.values()) else "d"

    def run(xp: Any, *operands: Any) -> Any:
        function = native if xp is numpy else getattr(_cupys(module), name)
        others = {key: xp.asarray(x) if isinstance(x, numpy.ndarray) else x for key, x in options.items()}
        return function(**dict(zip(arrays, operands, strict=True)), **others)

    operands = [x.astype(wide, order="C", copy=False) for x in arrays.values()]
    return library.call_now(name, run, device, *operands).astype(dtype, order="C", copy=False)


@functools.cache
def _cupys(module: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of its own use of experimental features
        return importlib.import_module(f"cupyx.{module}")


def _require_finite(*arrays: Array) -> None:
    if not all(numpy.isfinite(x).all() for x in arrays):
        raise Declined("how far a NaN or an infinity spreads depends on the algorithm")


def sample_of(x: Array, extent: int = 2) -> Any:
    """Zeros of its dtype and number of axes, on which SciPy can check the other arguments."""
    return numpy.zeros([min(n, extent) for n in x.shape], layout_of(x).dtype)
