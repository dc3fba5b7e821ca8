"""Which buffers a device that spills may move: those whose address nobody has. Hold the lock."""

import sys
from collections.abc import Iterable

from numweld.graph.node import Node
from numweld.lazy.tape import on_gpus, tape
from numweld.runtime import out_of_memory, spilling
from numweld.runtime.device import Buffer, Device, Stream

_ONLY_ITS_NODE = 2  # references, with the argument of `getrefcount`


def note_use(nodes: Iterable[Node], stream: Stream) -> None:
    """Work is about to read these. Those that were spilled return to the device if they can."""
    if stream.device not in spilling.clocks or not isinstance(stream, spilling.SpillingStream):
        return
    now, earlier = spilling.tick(stream.device), {}
    for node in dict.fromkeys(nodes):
        if node.buffer is not None and node.buffer.stream.device is stream.device:
            earlier[node], node.buffer.last_use = node.buffer.last_use, now
    with stream:
        for node, last_use in earlier.items():
            if _is_unreferenced(node) and (x := node.buffer) and stream.can_move(x) and stream.is_spilled(x):
                stream.bring_back(x, last_use)


def _idle_buffers(device: Device) -> list[Buffer]:
    tape.live()  # it notes the newest storages
    storages = filter(None, [reference() for reference in on_gpus.copy()])
    nodes = dict.fromkeys(x.node for x in storages if x.device is device and x.node is not None)
    return [node.buffer for node in nodes if _is_unreferenced(node)]


def _is_unreferenced(node: Node) -> bool:
    """Running plans, windows and the libraries' views refer to a buffer. A shared storage may have lent its address."""
    if node.buffer is None or node.buffer.nbytes < out_of_memory.TRACKED_FROM:
        return False
    owner = node.owner() if node.owner is not None else None
    if owner is True or (owner is not None and owner.is_shared()):  # True stands for an owner that never goes away
        return False
    return sys.getrefcount(node.buffer) == _ONLY_ITS_NODE


spilling.find_idle.append(_idle_buffers)
