"""Later turns of a loop skip listing the graph, choosing what to store, and looking the plan up.

A flush is known by a key that `native/replay.c` writes in one pass: the graph's structure, and for each node whether
anything else refers to it and what `storing` has noted. Those settle what `liveness.choose_outputs` would choose,
unless it searches the tape.
"""

import sys
from typing import NamedTuple

from numweld.lazy import plan_cache
from numweld.runtime.device import Device

_MOST_REPLAYS = 512


class Replay(NamedTuple):
    plan: plan_cache.LoadedPlan
    key: plan_cache.Key  # it keeps the operations alive, whose addresses stand for them in the replay's own key
    work: int  # how much of the tape it finishes
    recomputed: list[tuple[int, int]]  # the slots that it computes without storing, and `storing.spent_on` each by then


replays: dict[tuple[Device, bytes], Replay] = {}


def remember(device: Device, key: bytes, replay: Replay, has_searched: bool) -> None:
    """Keep it, unless the choice went by other pending work."""
    is_all_there_is = int.from_bytes(key[-8:], sys.byteorder)
    if has_searched and not is_all_there_is:
        return
    if len(replays) >= _MOST_REPLAYS:
        del replays[next(iter(replays))]
    replays[device, key] = replay
