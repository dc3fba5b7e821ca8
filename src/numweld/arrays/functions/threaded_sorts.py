"""The CPU's routines for `sorting.py`: NumPy's own sorts and searches, on pieces that threads share."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy

from numweld import settings, thresholds
from numweld.runtime.threads import parallel_map

_MOST_BUCKETS = 8  # each takes a pass over the whole array to collect
_PIECES_PER_THREAD = 4


def _threads(size: int) -> int:
    return max(1, min(settings.THREADS.get(), size // thresholds.WORTH_A_THREAD))


def _cuts(extent: int, pieces: int) -> list[slice]:
    ends = [extent * k // pieces for k in range(pieces + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(ends) if start < stop]


def _by_rows(x: Any, axis: int, fill: Callable[[tuple[slice, ...]], None]) -> None:
    """Share out the longest of the other axes."""
    threads, other = _threads(x.size), max(set(range(x.ndim)) - {axis % x.ndim}, key=x.shape.__getitem__)
    cuts = _cuts(x.shape[other], _PIECES_PER_THREAD * threads if threads > 1 else 1)
    parallel_map(fill, [(*[slice(None)] * other, cut) for cut in cuts], threads)


def sort(xp: Any, out: Any, axis: int, is_stable: bool) -> None:
    if out.size > out.shape[axis]:
        _by_rows(out, axis, lambda rows: out[rows].sort(axis, stable=is_stable))
    elif is_stable or out.itemsize < 4:  # NumPy's merges and radix sorts make use of order and of few values
        out.sort(axis, stable=is_stable)
    else:
        _sort_vector(out.reshape(-1), _threads(out.size))


def _sort_vector(x: Any, threads: int) -> None:
    """Partition it in place until each thread has a part to sort."""
    if threads == 1:
        return x.sort()
    cut = x.size * (threads // 2) // threads
    x.partition(cut)
    parallel_map(lambda part: _sort_vector(*part), [(x[:cut], threads // 2), (x[cut:], threads - threads // 2)], 2)


def argsort(xp: Any, out: Any, x: Any, axis: int, is_stable: bool) -> None:
    def fill(rows: tuple[slice, ...]) -> None:
        out[rows] = x[rows].argsort(axis, stable=is_stable)

    if x.size > x.shape[axis]:
        _by_rows(x, axis, fill)
    elif not _argsort_vector(out.reshape(-1), x.reshape(-1), is_stable):
        fill(())


def _argsort_vector(out: Any, x: Any, is_stable: bool) -> bool:
    """Each thread takes one range of values. False if NumPy's own sort is quicker, or if it alone knows the order."""
    buckets = min(_threads(x.size), _MOST_BUCKETS)
    if buckets == 1 or x.itemsize < 4:
        return False
    sample = x[:: max(1, x.size >> 12)]
    if 100 * numpy.count_nonzero(numpy.diff(sample[1:] < sample[:-1])) < sample.size:  # it is mostly long runs
        return False
    ordered = numpy.sort(sample)
    if not is_stable:  # equal keys come in an order of NumPy's own, and sorting the values is the quickest test for any
        if not _is_increasing(ordered):
            return False
        _sort_vector(ordered := x.copy(), buckets)
        if not _is_increasing(ordered):
            return False
    pivots = numpy.unique(ordered[[cut.start for cut in _cuts(ordered.size, buckets)[1:]]])
    limits = [None, *pivots[pivots == pivots], None]

    def places_between(bucket: int) -> Any:
        low, high = limits[bucket : bucket + 2]
        is_inside = numpy.ones(x.size, bool) if high is None else x < high
        if low is not None:
            is_inside &= ~(x < low)  # NaNs go in the last
        return is_inside.nonzero()[0]

    members = parallel_map(places_between, range(len(limits) - 1), buckets)
    parts = numpy.split(out, numpy.cumsum([places.size for places in members[:-1]], dtype=int))

    def fill(bucket: int) -> None:
        places = members[bucket]
        places.take(x[places].argsort(stable=is_stable), out=parts[bucket], mode="clip")

    parallel_map(fill, range(len(members)), buckets)
    return True


def _is_increasing(x: Any) -> bool:
    return bool((x[:-1] < x[1:]).all())


def search(xp: Any, out: Any, table: Any, keys: Any, side: str) -> None:
    """NumPy starts each search from the last one's result, so only a sorted table gives the same in pieces."""
    out, keys, threads = out.reshape(-1), keys.reshape(-1), _threads(keys.size)

    def fill(cut: slice) -> None:
        out[cut] = table.searchsorted(keys[cut], side)

    is_shared = threads > 1 and table.size <= 16 * keys.size and (table[:-1] <= table[1:]).all()
    parallel_map(fill, _cuts(keys.size, keys.size // thresholds.WORTH_A_THREAD if is_shared else 1), threads)
