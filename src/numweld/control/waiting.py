"""Make pending work happen: `synchronize` and `to_numpy`."""

from collections.abc import Iterable, Iterator
from typing import Any

from numweld.arrays import methods, values  # noqa: F401  (methods completes the array)
from numweld.arrays.array import Array
from numweld.arrays.exchange import to_numpy
from numweld.fusion import pending
from numweld.runtime import selection

__all__ = ["synchronize", "to_numpy"]


def synchronize(*arrays: Any) -> None:
    """Compute these arrays, or all pending ones if none is given, and wait for them. Host values are ignored."""
    with pending.lock:
        if not arrays:
            pending.compute_all(spare_expansions=False)
            waits = [device.synchronize for device in selection.opened() if device.is_usable()]
        else:
            stored = [x for x in _arrays_in(arrays) if x._host is None]
            for x in stored:
                x._storage.check()
            nodes = [x._storage.value() for x in stored if values.is_at_home(x, x._storage.device)]
            pending.compute(nodes)
            waits = [stream.synchronize for stream in {node.buffer.stream for node in nodes if node.buffer}]
    for wait in waits:
        wait()


def _arrays_in(items: Iterable[Any]) -> Iterator[Array]:
    for item in items:
        if isinstance(item, Array):
            yield item
        elif isinstance(item, (list, tuple, dict)):
            yield from _arrays_in(item.values() if isinstance(item, dict) else item)
