"""Carries one message at a time between an owner and its worker, through shared memory.

A message is whole before its bell rings, so neither side can be left waiting for the rest of one.
"""

import os
import select
import struct
from typing import Any

from numweld.tasks.parcels import Parcel
from numweld.tasks.tray import Tray

_BELL = struct.Struct("qq")  # bytes of pickle, and the number of buffers beside it


class Mailbox:
    def __init__(self, memory: int, incoming: int, outgoing: int) -> None:
        self._tray, self._incoming, self._outgoing = Tray(memory), incoming, outgoing
        self._poll = select.poll()
        self._poll.register(incoming, select.POLLIN)

    def send(self, parcel: Parcel) -> None:
        sizes = struct.pack(f"{len(parcel.buffers)}q", *map(len, parcel.buffers))
        offset = 0
        for piece in (memoryview(sizes), parcel.pickled, *parcel.buffers):
            self._tray.put(piece, offset)
            offset += len(piece)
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
        sizes = struct.unpack(f"{count}q", self._tray.take(8 * count, 0).data) if count else ()
        pieces, offset = [], 8 * count
        for size in (length, *sizes):
            pieces.append(self._tray.take(size, offset))
            offset += size
        self._tray.clear(offset)
        return pieces[0], pieces[1:]

    def close(self) -> None:
        self._tray.close()
        os.close(self._incoming)
        os.close(self._outgoing)
