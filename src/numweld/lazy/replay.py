"""Later turns of a loop skip listing the graph, choosing what to store, and looking the plan up.

A flush is known by a key that `native/replay.c` writes in one pass: the graph's structure, and for each node whether
anything else refers to it. Those settle what `liveness.choose_outputs` would choose, with the exceptions below.
"""

import sys
from typing import NamedTuple

from numweld.graph.listing import Listing
from numweld.lazy import plan_cache, storing
from numweld.runtime.device import Device

_MOST_REPLAYS = 512


class Replay(NamedTuple):
    plan: plan_cache.LoadedPlan
    key: plan_cache.Key  # it keeps the operations alive, whose addresses stand for them in the replay's own key
    work: int  # how much of the tape it finishes


replays: dict[tuple[Device, bytes], Replay] = {}


def remember(device: Device, key: bytes, replay: Replay, listing: Listing, has_searched: bool) -> None:
    """Keep it, unless the choice went by other pending work or by what has been computed before."""
    is_all_there_is = int.from_bytes(key[-8:], sys.byteorder)
    if (has_searched and not is_all_there_is) or any(map(storing.has_history, listing.nodes)):
        return
    if len(replays) >= _MOST_REPLAYS:
        del replays[next(iter(replays))]
    replays[device, key] = replay
