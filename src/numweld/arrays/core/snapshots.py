"""A small host array as an operand of recorded work: a copy of its present values, which later writes leave alone."""

from typing import Any

from numweld.arrays.core import layouts
from numweld.arrays.core.array import Array, over
from numweld.arrays.core.config import config
from numweld.graph.node import FUSABLE
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.lazy.storage import Storage, for_good
from numweld.runtime.device import Device

_KEPT = 16
_latest: dict[int, tuple[tuple[Any, ...], Array]] = {}  # by the id of the host array


def of(x: Array, device: Device) -> Array:
    """A loop often meets the same operand in every turn. Comparing its bytes costs less than sending them."""
    host = x._host
    order = layouts.order_of(host)
    values = (host if host.ndim == 1 else host.transpose(order)).tobytes()
    key = device, host.shape, order, host.dtype, values
    if (earlier := _latest.get(id(x))) is not None and earlier[0] == key:
        return earlier[1]
    layout, storage = layouts.dense(host.shape, host.dtype, order), Storage(device)
    with lock:
        pending.make_room(len(values))
        storage.hold(storage.stream.take_small(values), layout.dtype)
        storage.node.owner = for_good  # no result may take over its buffer, which is a part of a larger one
        if len(_latest) >= _KEPT:
            del _latest[next(iter(_latest))]
        _latest[id(x)] = key, (copy := over(storage, layout))
    return copy


def _for_warm_path(x: Array, other: Array) -> Array:
    """What stands for `x` in an operation with the handle `other`. It is `x` itself unless that will be recorded."""
    node = other._storage.node
    is_recorded = node is not None and (node.buffer is None or other.size >= config.small)
    is_usual = 1 < x.size < config.small and x.dtype in FUSABLE and all(x.strides)
    return of(x, other._storage.device) if is_recorded and is_usual else x


config.snapshot = _for_warm_path
