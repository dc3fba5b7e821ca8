"""`a[mask]` before its length is known: the whole of `a` and the mask, compacted only when that is needed."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from numweld import thresholds
from numweld.arrays.core.array import Array, become, classes, over
from numweld.arrays.core.config import config
from numweld.graph.node import Node
from numweld.lazy import liveness, pending
from numweld.lazy.lock import lock
from numweld.lazy.storage import Storage

_MOST_HOARDING = 2  # an expression seldom has more selections alive at once
_uncompacted: list[Callable[[], Array | None]] = []
_in_use: list[None] = []


class Selected(NamedTuple):
    version: object  # of the mask's values
    mask: Array  # both are copies, which cost nothing unless the originals change
    values: Array
    compact: Callable[[Array, Array], Array]


def new_selection(state: Selected) -> Array:
    """A handle with no storage. Reading any of its fields calls `materialise`."""
    x = over(None, None, 0, state)
    if not len(_uncompacted) % 64:
        _prune()
    _uncompacted.append(weakref.ref(x))
    return x


def selected(x: object) -> Selected | None:
    """The state of `x`, if it is a selection that has not been compacted."""
    return x._selected if type(x) is classes.handle else None  # type: ignore[attr-defined]


def materialise(x: Array) -> None:
    """Turn a selection into a plain array."""
    with lock:
        if (state := selected(x)) is not None:
            become(x, state.compact(_original(state.values), _original(state.mask)))


def _original(copy: Array) -> Array:
    """The array to read in place of a pending copy of memory. The copy keeps that unchanged while it is pending."""
    node = copy._storage.node
    if node is None or node.op.name != "copy" or not isinstance(source := node.args[0], Node):
        return copy
    if source.buffer is None or source.op.dtype is not node.op.dtype or node.op.size < config.small:
        return copy
    storage = Storage(copy._storage.device)
    storage.node = source
    return over(storage, copy._layout)


@contextmanager
def keeping_uncompacted() -> Iterator[None]:
    """No selection is compacted to save memory meanwhile, since a write to its values would then be lost."""
    with lock:
        _in_use.append(None)
        try:
            yield
        finally:
            _in_use.pop()


def _prune() -> list[Array]:
    alive = [x for reference in _uncompacted if (x := reference()) is not None and selected(x)]
    _uncompacted[:] = map(weakref.ref, alive)
    return alive


def _compact_hoarders() -> None:
    """A few elements must not keep a whole dead array alive. The newest are spared: they may yet meet their mask."""
    if len(_uncompacted) > _MOST_HOARDING and not _in_use:
        hoarders = [x for x in _prune() if _hoards(x._selected.values._storage)]
        for x in hoarders[:-_MOST_HOARDING]:
            materialise(x)


def _hoards(storage: Storage) -> bool:
    node = storage.node
    if node is None or not storage.device.is_usable():
        return False
    kept_alive = [node] if node.buffer is not None else liveness.dead_leaves([node])
    return sum(leaf.op.nbytes for leaf in kept_alive) >= thresholds.LARGE_VALUE


pending.on_growth.append(_compact_hoarders)
config.materialise = materialise
