"""A ufunc's `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

import operator
from typing import Any

import numpy

from numweld.arrays.core.array import SCALARS, Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import reduction
from numweld.arrays.dispatch.registry import GPU_FUSED, GPU_LIBRARY, implements
from numweld.arrays.functions import reductions, segments, ufuncs
from numweld.arrays.indexing import advanced

_SCATTERED = "add", "subtract", "multiply", "maximum", "minimum"


def _only(out: Any) -> Any:
    return out[0] if out.__class__ is tuple and len(out) == 1 else out


def _register_reduce(native: Any, method: Any) -> None:
    @implements(method, scalars=True)
    def reduce(
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = reductions.UNSET,
        where: Any = True,
    ) -> Any:
        if native not in reduction.REDUCIBLE:
            raise Declined("this ufunc has no fused reduction")
        return reductions.reduce(native, array, axis, dtype, _only(out), keepdims, initial, where)


def _register_accumulate(native: Any, method: Any) -> None:
    @implements(method)
    def accumulate(array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
        return reductions.into(_only(out), reduction.scan(native, as_array(array), axis, dtype))


def _register_reduceat(native: Any, method: Any) -> None:
    @implements(method, runs=GPU_FUSED)
    def reduceat(array: Any, /, indices: Any, axis: Any = 0, dtype: Any = None) -> Any:
        return segments.reduceat(native, as_array(array), indices, axis, dtype)


def _register_outer(native: Any, method: Any) -> None:
    @implements(method, expands=True)
    def outer(a: Any, b: Any, /, **kwargs: Any) -> Any:
        a, b = as_array(a), as_array(b)
        if native.nin != 2:
            raise Declined("the ufunc does not take two operands")
        return ufuncs.fused(native, (ask_numpy(operator.getitem, a, (..., *[None] * b.ndim)), b), **kwargs)


def _register_at(native: Any, method: Any) -> None:
    @implements(method, runs=GPU_LIBRARY, pure=False)
    def at(a: Any, indices: Any, b: Any = None, /) -> None:
        if not isinstance(a, Array) or native.__name__ not in _SCATTERED or a.dtype.kind in "bc" or a.dtype.char == "e":
            raise Declined("this ufunc or dtype has no scatter, or the target is not an array of ours")
        # Unlike an operator, `at` gives a Python number its default dtype.
        b = numpy.asarray(b)[()] if b.__class__ in SCALARS else as_array(b)
        fits = isinstance(b, numpy.integer) and a.dtype.kind == "i" and b.astype(a.dtype) == b
        if not (fits or (isinstance(b, (Array, numpy.generic)) and numpy.result_type(a.dtype, b.dtype) == a.dtype)):
            raise Declined("the values do not fit the target's dtype")
        advanced.scatter(a, indices if isinstance(indices, tuple) else (indices,), b, native.__name__)


REGISTER = {
    "reduce": _register_reduce,
    "accumulate": _register_accumulate,
    "reduceat": _register_reduceat,
    "outer": _register_outer,
    "at": _register_at,
}
