"""Whether a value that is needed more than once is cheaper to store or to compute again."""

import heapq
from collections.abc import Container

from numweld.graph.costs import PER_BYTE
from numweld.graph.expr import Expr

# In simple instructions.
_CACHED_LOAD = 2  # neighbouring copies of the body share about half of theirs
_NEGLIGIBLE = 2
_ENOUGH = 400


def worth_storing(expr: Expr, here: int, elsewhere: int, stored: Container[Expr], near: Container[Expr]) -> bool:
    """Whether to store `expr`.

    Its elements are evaluated `here` times in this kernel, which also reads `near`, and `elsewhere` times in others.
    """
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
    """The cost per element of recomputing `expr`: instructions, loads, bytes read, and shared bytes.

    A source with other readers, or read at several offsets, counts as a load, because it gets its own decision. Shared
    bytes are those that this kernel reads only for `expr`, and that another kernel reads as well.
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
