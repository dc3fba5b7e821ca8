"""The least and greatest element of an index array, so that an index error is raised at the call."""

import numpy

from numweld import thresholds
from numweld.arrays.core import residency, values
from numweld.arrays.core.array import Array
from numweld.arrays.core.notes import notes_of, view_key
from numweld.arrays.dispatch import reduction
from numweld.lazy.lock import lock


def bounds(x: Array) -> tuple[int, int]:
    """Limits that an integer array's elements lie within. Finding them waits for the device, so they are kept."""
    if not x.size:
        return 0, 0
    with lock:
        notes = notes_of(x)
        if notes is None:
            return _extremes(x)
        key = "bounds", view_key(x)
        found = notes.get(("bounds", x.dtype)) or notes.get(key) or _extremes(x)
        if (notes := notes_of(x)) is not None:
            notes[key] = found
        return found


def _extremes(x: Array) -> tuple[int, int]:
    distinct = x[(*[slice(None if stride else 1) for stride in x.strides], ...)]
    if distinct.size < thresholds.SMALL or residency.is_on_host(x):
        host = values.peek(distinct)
        return int(host.min()), int(host.max())
    ends = [reduction.reduce(ufunc, distinct, None) for ufunc in (numpy.minimum, numpy.maximum)]
    values.compute(ends)
    return int(values.peek(ends[0])), int(values.peek(ends[1]))
