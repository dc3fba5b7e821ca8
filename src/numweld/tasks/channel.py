"""Carries one message at a time between an owner and its worker, through shared memory.

The sender writes the whole message before it sends a header down a pipe, so a receiver never blocks on half of one.
"""

import os
import select
import struct
from typing import Any

from numweld.tasks.serialization import Payload
from numweld.tasks.shared_buffer import SharedBuffer

_HEADER = struct.Struct("qq")  # bytes of pickle, and the number of buffers beside it


class Channel:
    def __init__(self, memory: int, incoming: int, outgoing: int) -> None:
        self._buffer, self._incoming, self._outgoing = SharedBuffer(memory), incoming, outgoing
        self._poll = select.poll()
        self._poll.register(incoming, select.POLLIN)

    def send(self, payload: Payload) -> None:
        sizes = struct.pack(f"{len(payload.buffers)}q", *map(len, payload.buffers))
        offset = 0
        for piece in (memoryview(sizes), payload.pickled, *payload.buffers):
            self._buffer.put(piece, offset)
            offset += len(piece)
        os.write(self._outgoing, _HEADER.pack(len(payload.pickled), len(payload.buffers)))

    def hang_up(self) -> None:
        """Send an empty header. Closing the pipe would go unnoticed while a forked child still holds it open."""
        os.write(self._outgoing, _HEADER.pack(0, 0))

    def is_readable(self, seconds: float) -> bool:
        return bool(self._poll.poll(seconds * 1000))

    def receive(self) -> tuple[Any, list[Any]] | None:
        """Copies of the next message's pickle and buffers, or None if the other side has hung up or died."""
        length, count = _HEADER.unpack(os.read(self._incoming, _HEADER.size).ljust(_HEADER.size, b"\0"))
        if not length:
            return None
        sizes = struct.unpack(f"{count}q", self._buffer.take(8 * count, 0).data) if count else ()
        pieces, offset = [], 8 * count
        for size in (length, *sizes):
            pieces.append(self._buffer.take(size, offset))
            offset += size
        self._buffer.clear(offset)
        return pieces[0], pieces[1:]

    def close(self) -> None:
        self._buffer.close()
        os.close(self._incoming)
        os.close(self._outgoing)
