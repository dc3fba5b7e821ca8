"""Checks, before a collective moves any data, that all ranks are making the same call on the same shapes."""

import hashlib
import itertools
import time
from typing import Any, NamedTuple

from numweld.cluster.lists import Packing
from numweld.errors import ClusterError

_DIGEST = 16
_POLL_SECONDS = 0.01


class Call(NamedTuple):
    """`text` completes a sentence that starts "rank 3 ...". `refused` means that the arguments were invalid."""

    text: str
    packing: Packing | None = None
    refused: bool = False


LEAVING = Call("has finished")


def find_mismatch(world: Any, call: Call) -> ClusterError | None:
    """The error to raise, the same on every rank, if the ranks' calls differ. The job stays usable afterwards."""
    own = hashlib.blake2b(
        repr(call.text).encode() + (call.packing.digest if call.packing else b""), digest_size=_DIGEST
    )
    everyone = bytearray(_DIGEST * world.size)
    sent = own.digest()
    request = world.Iallgather(sent, everyone)
    while call is LEAVING and not request.Test():  # this wait may be long, and MPI's own `Wait` spins on a core
        time.sleep(_POLL_SECONDS)
    request.Wait()
    if everyone == sent * world.size:
        return None
    return ClusterError(_explain(world.allgather((call.text, call.refused, call.packing and call.packing.shapes))))


def _explain(calls: list[tuple[str, bool, Any]]) -> str:
    for rank, (text, refused, _) in enumerate(calls):
        if refused:
            return f"The call was dropped, because rank {rank} {text}"
    text, _, shapes = calls[0]
    rank, (other_text, _, other_shapes) = next((k, call) for k, call in enumerate(calls) if call != calls[0])
    if text != other_text and not (shapes is not None and other_shapes is not None and shapes != other_shapes):
        return f"The ranks disagree: rank 0 {text}, and rank {rank} {other_text}."
    if len(shapes) != len(other_shapes):
        return f"The ranks disagree: rank 0 gave {len(shapes)} arrays, and rank {rank} gave {len(other_shapes)}."
    place = next(k for k in itertools.count() if shapes[k] != other_shapes[k])
    ours, theirs = ("is None" if each[place] is None else f"has shape {each[place]}" for each in (shapes, other_shapes))
    return f"The ranks disagree: array {place} {ours} on rank 0, and {theirs} on rank {rank}."
