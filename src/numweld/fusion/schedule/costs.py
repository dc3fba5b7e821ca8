"""Whether a value that is needed more than once is cheaper to store or to compute again."""

import heapq
from collections.abc import Container

from numweld.graph.expr import Expr

# In simple instructions. On both devices, moving a byte to or from main memory takes about as long as five.
PER_BYTE = 5
_CACHED_LOAD = 2  # neighbouring copies of the body share about half of theirs
_NEGLIGIBLE = 2
_ENOUGH = 400


def worth_storing(expr: Expr, here: int, elsewhere: int, stored: Container[Expr], near: Container[Expr]) -> bool:
    """`expr`'s elements are computed `here` times in a kernel that reads `near`, and `elsewhere` times in others."""
    again_here = max(0, here - expr.size)
    again_elsewhere = max(0, min(here, expr.size) + elsewhere - expr.size)
    if not (again_here or again_elsewhere):
        return False
    work, loads, nbytes, shared = _own_work(expr, stored, near)
    cached = work + _CACHED_LOAD * (loads - 1)
    uncached = work + PER_BYTE * (nbytes - expr.dtype.itemsize)
    waste = again_here * cached * (cached > _NEGLIGIBLE) + again_elsewhere * uncached
    waste += min(again_here, expr.size) * PER_BYTE * max(0, shared - expr.dtype.itemsize)
    return waste > 2 * PER_BYTE * expr.dtype.itemsize * expr.size


def _own_work(expr: Expr, stored: Container[Expr], near: Container[Expr]) -> tuple[int, int, float, float]:
    """Instructions, loads and bytes per element of what only `expr` needs.

    A source that is shared, or read at several offsets, counts as loaded, since it will be judged by itself.
    Last come the bytes that this kernel would read for its sake alone, though another kernel must read them too.
    """
    own = {expr}
    work, loads, nbytes, shared = expr.cost, 0, 0.0, 0.0
    queue = sorted((-source.rank, source) for source in set(expr.sources))
    seen = set(expr.sources)
    while queue and work < _ENOUGH:
        _, source = heapq.heappop(queue)
        places = len({None if reader.elementwise else (reader.name, reader.detail) for reader in source.readers & own})
        if source.in_memory or source in stored or places > 2 or not source.readers <= own:
            loads += places
            each = source.dtype.itemsize * min(1, source.size / expr.size)
            nbytes += each
            shared += each * (source not in near and not source.readers <= own)
            continue
        own.add(source)
        work += source.cost
        for earlier in set(source.sources) - seen:
            seen.add(earlier)
            heapq.heappush(queue, (-earlier.rank, earlier))
    return work, loads, nbytes, shared
