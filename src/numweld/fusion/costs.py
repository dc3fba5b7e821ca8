"""Whether a value that is needed more than once is cheaper to store or to compute again."""

import heapq
from collections.abc import Container

from numweld.fusion.terms import Term

# In simple instructions. On both devices, moving a byte to or from main memory takes about as long as five.
_PER_BYTE = 5
_CACHED_LOAD = 5
_NEGLIGIBLE = 2
_ENOUGH = 400


def worth_storing(term: Term, here: int, elsewhere: int, stored: Container[Term]) -> bool:
    """`term`'s elements are computed `here` times in one kernel, and `elsewhere` times in others."""
    again_here = max(0, here - term.size)
    again_elsewhere = max(0, min(here, term.size) + elsewhere - term.size)
    if not (again_here or again_elsewhere):
        return False
    work, loads, nbytes = _own_work(term, stored)
    cached = work + _CACHED_LOAD * (loads - 1)
    uncached = work + _PER_BYTE * (nbytes - term.dtype.itemsize)
    waste = again_here * cached * (cached > _NEGLIGIBLE) + again_elsewhere * uncached
    return waste > 2 * _PER_BYTE * term.dtype.itemsize * term.size


def _own_work(term: Term, stored: Container[Term]) -> tuple[int, int, float]:
    """Instructions, loads and bytes per element of what only `term` needs. Shared sources are judged by themselves."""
    own = {term}
    work, loads, nbytes = term.cost, 0, 0.0
    queue = sorted((-source.rank, source) for source in set(term.sources))
    seen = set(term.sources)
    while queue and work < _ENOUGH:
        _, source = heapq.heappop(queue)
        if source.in_memory or source in stored or not source.readers <= own:
            readers = source.readers & own
            loads += sum(not reader.elementwise for reader in readers) + any(r.elementwise for r in readers)
            nbytes += source.dtype.itemsize * min(1, source.size / term.size)
            continue
        own.add(source)
        work += source.cost
        for earlier in set(source.sources) - seen:
            seen.add(earlier)
            heapq.heappush(queue, (-earlier.rank, earlier))
    return work, loads, nbytes
