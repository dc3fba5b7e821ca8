"""Make pending work happen: `synchronize` and `to_numpy`."""

from collections.abc import Iterable, Iterator

from numweld.arrays.core import values
from numweld.arrays.core.array import Array
from numweld.arrays.dispatch.interop import to_numpy
from numweld.lazy import pending
from numweld.runtime import selection

__all__ = ["synchronize", "to_numpy"]


def synchronize(*arrays: object) -> None:
    """Compute these arrays, or all pending ones if none is given, and wait for them. Host values are ignored."""
    if not arrays:
        pending.compute_all(spare_expansions=False)
        waits = [device.synchronize for device in selection.opened() if device.is_usable()]
    else:
        waits = [stream.synchronize for stream in values.issue(list(_arrays_in(arrays)))]
    for wait in waits:
        wait()


def _arrays_in(items: Iterable[object]) -> Iterator[Array]:
    for item in items:
        if isinstance(item, Array):
            yield item
        elif isinstance(item, (list, tuple, dict)):
            yield from _arrays_in(item.values() if isinstance(item, dict) else item)
