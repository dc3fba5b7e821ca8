"""Carries one message at a time between an owner and its worker, through shared memory.

A message is whole before its bell rings, so neither side can be left waiting for the rest of one.
"""

import os
import select
import struct
from typing import Any

import numpy

from numweld.tasks.parcels import Parcel

_BELL = struct.Struct("qq")  # bytes of pickle, and the number of buffers beside it
_MOST_KEPT = 256 << 20  # Memory that was used before is twice as quick to fill, so this much is not given back.


class Mailbox:
    def __init__(self, memory: int, incoming: int, outgoing: int) -> None:
        self._memory, self._incoming, self._outgoing = memory, incoming, outgoing
        self._poll = select.poll()
        self._poll.register(incoming, select.POLLIN)

    def send(self, parcel: Parcel) -> None:
        sizes = struct.pack(f"{len(parcel.buffers)}q", *map(len, parcel.buffers))
        offset = 0
        for piece in (memoryview(sizes), parcel.pickled, *parcel.buffers):
            while piece:
                done = os.pwrite(self._memory, piece, offset)
                piece, offset = piece[done:], offset + done
        os.write(self._outgoing, _BELL.pack(len(parcel.pickled), len(parcel.buffers)))

    def hang_up(self) -> None:
        """Closing the pipe would not do, since a forked child may hold it too."""
        os.write(self._outgoing, _BELL.pack(0, 0))

    def has_news(self, seconds: float) -> bool:
        return bool(self._poll.poll(seconds * 1000))

    def receive(self) -> tuple[Any, list[Any]] | None:
        """The next message's pickle and buffers, which are the caller's own; None if the other side has gone."""
        length, count = _BELL.unpack(os.read(self._incoming, _BELL.size).ljust(_BELL.size, b"\0"))
        if not length:
            return None
        sizes = struct.unpack(f"{count}q", os.pread(self._memory, 8 * count, 0)) if count else ()
        pieces, offset = [numpy.empty(size, numpy.uint8) for size in (length, *sizes)], 8 * count
        for piece in pieces:
            rest = piece.data
            while rest:
                done = os.preadv(self._memory, [rest], offset)
                if not done:
                    return None
                rest, offset = rest[done:], offset + done
        if offset > _MOST_KEPT:
            os.ftruncate(self._memory, _MOST_KEPT)
        return pieces[0], pieces[1:]

    def close(self) -> None:
        for descriptor in (self._memory, self._incoming, self._outgoing):
            os.close(descriptor)
