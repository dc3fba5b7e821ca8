"""Later turns of a loop skip listing the graph, choosing what to store, and looking the plan up.

A flush is known by a key that `native/replay.c` writes in one pass: the graph's structure, and for each node whether
anything else refers to it and what `storing` has noted. Those settle what `liveness.choose_outputs` would choose.
A flush that draws other pending values in with it is first known by its own key, and then by that of them all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numweld.graph.node import Node, Op
from numweld.lazy import plan_cache, storing
from numweld.lazy.tape import tape
from numweld.runtime.device import Device

_MOST_REPLAYS = 512


class Replay(NamedTuple):
    plan: plan_cache.LoadedPlan
    key: plan_cache.Key  # it keeps the operations alive, whose addresses stand for them in the replay's own key
    work: int  # how much of the tape it finishes
    recomputed: list[tuple[int, int]]  # the slots that it computes without storing, and `storing.spent_on` each by then


replays: dict[tuple[Device, bytes], Replay] = {}
_companions: dict[tuple[Device, bytes], list[tuple[int, Op]]] = {}  # each one's place among the pending values


def remember(device: Device, key: bytes, replay: Replay) -> None:
    _put(replays, (device, key), replay)


def remember_companions(device: Device, key: bytes, nodes: list[Node]) -> None:
    chosen = set(nodes)
    _put(_companions, (device, key), [(place, node.op) for place, node in enumerate(tape.live()) if node in chosen])


def known_companions(device: Device, key: bytes, unwanted: Sequence[Node]) -> list[Node]:
    """The pending values in the places of those that last went with this flush, if they are like those."""
    places = _companions.get((device, key), [])
    values = tape.live() if places else []
    found = [node for place, op in places if place < len(values) and (node := values[place]).op is op]
    is_alike = len(found) == len(places) and not any(x in unwanted or storing.can_wait(x) for x in found)
    return found if is_alike else []


def _put(table: dict[Any, Any], key: object, value: object) -> None:
    if len(table) >= _MOST_REPLAYS:
        del table[next(iter(table))]
    table[key] = value
