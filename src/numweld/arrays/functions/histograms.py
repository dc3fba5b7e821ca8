"""Counts of values by bin, from the device's scatter and search."""

from typing import Any

import numpy

from numweld import thresholds
from numweld.arrays.core import layouts, values
from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import library
from numweld.arrays.dispatch.registry import GPU_LIBRARY, function_for, implements
from numweld.arrays.functions import sorting
from numweld.arrays.indexing import advanced
from numweld.arrays.indexing.bounds import bounds
from numweld.codegen.targets import backend_for
from numweld.graph.node import filled
from numweld.lazy.lock import lock


@implements(numpy.bincount, runs=GPU_LIBRARY)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    arrays = [as_array(item) for item in (x, weights) if item is not None]
    device, bins = sorting.device_for(*arrays), arrays[0]
    if bins.ndim != 1 or not numpy.can_cast(bins.dtype, "int64") or arrays[-1].shape != bins.shape:
        raise Declined("its bins are not a vector of integers, or its weights do not match")
    if not isinstance(minlength, (int, numpy.integer)) or minlength < 0 or arrays[-1].dtype.kind == "c":
        raise Declined("`minlength` is unusual, or the weights are complex")
    least, most = bounds(bins)
    if least < 0:
        raise Declined("a bin is negative")
    length = int(minlength) if most < minlength else max(int(minlength), int(bins.max()) + 1)
    bins = bins.astype("int64", "C", copy=False)
    if weights is not None and length <= thresholds.FEW_PLACES and bins.size >= thresholds.WORTH_A_TALLY:
        operands = bins, arrays[1].astype(float, "C", copy=False), length
        with lock:  # it launches kernels of our own
            rows = library.call_now("tally", lambda xp, *args: backend_for(device).tally(*args), device, *operands)
        return rows.sum(0)
    layout = layouts.dense((length,), numpy.dtype("int64" if weights is None else "float64"))
    totals = values.build(device, layout, lambda: filled(layout.dtype.type(0), layout.dtype, length))
    amounts = numpy.int64(1) if weights is None else arrays[1].astype(float, "C", copy=False)
    advanced.write_at(totals, bins, amounts, "add", device)
    return totals


@implements(numpy.histogram, runs=GPU_LIBRARY)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x = as_array(a)
    sorting.device_for(x)
    if isinstance(bins, str) or x.dtype.kind not in "iuf":
        raise Declined("its bins are chosen by a rule, or its values are not real numbers")
    if weights is not None and ((weights := as_array(weights)).shape != x.shape or weights.dtype.kind != "f"):
        raise Declined("its weights are not floats of the same shape")
    bins = values.peek(bins).copy() if isinstance(bins, Array) else bins
    ends = numpy.array([x.min(), x.max()]) if range is None and not numpy.ndim(bins) else numpy.zeros(1, x.dtype)
    edges = ask_numpy(numpy.histogram_bin_edges, ends, bins, range)
    x, count = x.ravel(), len(edges) - 1
    if count < 1:
        raise Declined("it has no bins")
    # Place 0 is below the first edge, and the last is above the last edge, which belongs to its bin.
    places = sorting.searchsorted(edges, x, "right") - (x == edges[-1]) * numpy.count_nonzero(edges == edges[-1])
    note_bounds(places, 0, count + 1)
    totals = bincount(places, None if weights is None else weights.ravel(), count + 2)[1:-1]
    totals = totals.astype(totals.dtype if weights is None else weights.dtype)
    if density:
        totals = totals / numpy.diff(edges).astype(float) / totals.sum()
    return totals, function_for(numpy.array)(edges)
