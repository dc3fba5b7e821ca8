"""`ufunc.reduceat`, as fused gathers and reductions: each segment is cut into equal pieces, until it is only one."""

from typing import Any

import numpy

from numweld.arrays.core.array import Array, layout_of
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import library, policy, reduction
from numweld.arrays.dispatch.registry import function_for
from numweld.arrays.indexing.bounds import bounds
from numweld.codegen.rounding import power_of_two_above

_SHORTEST_PIECE, _LONGEST_PIECE = 8, 1024
_IDEMPOTENT = "maximum minimum fmax fmin logical_and logical_or bitwise_and bitwise_or".split()  # noqa: SIM905
_arange, _where = function_for(numpy.arange), function_for(numpy.where)


def reduceat(ufunc: Any, x: Array, indices: Any, axis: Any, dtype: Any) -> Array:
    starts: Any = as_array(indices)
    policy.device_for([x, starts], x.size)
    if ufunc not in reduction.REDUCIBLE or axis.__class__ is not int or x.dtype.kind == "c":
        raise Declined("it has no fused reduction, its axis is not one integer, or it is complex")
    if starts.ndim != 1 or not starts.size or starts.dtype.kind != "i":
        raise Declined("its indices are not a vector of signed integers")
    sample = ask_numpy(ufunc.reduceat, layout_of(x).sample(), [0] * min(2, starts.size), axis, dtype)
    if fusable(sample.dtype).char in "eFD":
        raise Declined("its result is float16 or complex")
    x = numpy.moveaxis(x, axis, 0).astype(sample.dtype, copy=False)
    least, most = bounds(starts)
    if least < 0 or most >= len(x):
        raise Declined("an index is out of bounds")
    starts = starts.astype("int64", copy=False)
    stops = function_for(numpy.concatenate)([starts[1:], numpy.array([len(x)])])
    lengths = (stops - starts).clip(1, None)  # an index that the next does not exceed gives its own element
    return library.arranged(numpy.moveaxis(reduced(ufunc, x, starts, lengths), 0, axis), sample)


def reduced(ufunc: Any, x: Any, starts: Any, lengths: Any) -> Any:
    """Along the first axis. A piece has about the mean length, so that padding no more than triples the work."""
    longest, mean = int(lengths.max()), int(lengths.sum()) / len(lengths)
    piece = power_of_two_above(min(max(mean, _SHORTEST_PIECE), _LONGEST_PIECE))
    if longest <= 2 * piece:
        return _reduce_short(ufunc, x, starts, lengths, power_of_two_above(longest))
    counts = (lengths + (piece - 1)) // piece
    ends = counts.cumsum()
    firsts, numbers = ends - counts, _arange(int(ends[-1]))
    owners = function_for(numpy.searchsorted)(ends, numbers, "right")
    note_bounds(owners, 0, len(ends) - 1)
    skipped = (numbers - firsts[owners]) * piece
    pieces = _reduce_short(ufunc, x, starts[owners] + skipped, (lengths[owners] - skipped).clip(None, piece), piece)
    return reduced(ufunc, pieces, firsts, counts)


def _reduce_short(ufunc: Any, x: Any, starts: Any, lengths: Any, width: int) -> Any:
    steps, lasts = _arange(width), (lengths - 1)[:, None]
    places = starts[:, None] + _where(steps < lasts, steps, lasts)
    note_bounds(places, 0, len(x) - 1)
    padded = x[places]  # with each segment's last element
    if ufunc.__name__ not in _IDEMPOTENT:
        is_inside = (steps <= lasts)[(..., *[None] * (x.ndim - 1))]
        padded = _where(is_inside, padded, x.dtype.type(ufunc.identity))
    return reduction.reduce(ufunc, as_array(padded), 1, x.dtype)
