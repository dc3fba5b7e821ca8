"""Small uploads, gathered so that all those between two launches cost one copy."""

import threading

from numweld.runtime import activity
from numweld.runtime.cuda.driver import check, driver
from numweld.runtime.device import Buffer, Stream

LARGEST = 1 << 15  # bytes
_BLOCK = 1 << 18
_ALIGNMENT = 16


class Batch:
    """One stream's. Its buffers are parts of a block, which is freed when they all are."""

    def __init__(self) -> None:
        self.unsent = bytearray()  # the last of the bytes that are in use
        self._block: Buffer | None = None
        self._used = 0
        self._lock = threading.RLock()  # a thread that only waits for the stream enters it too

    def add(self, values: bytes, stream: Stream) -> Buffer:
        padded = values + bytes(-len(values) % _ALIGNMENT)
        if self._block is None or self._used + len(padded) > _BLOCK:
            with stream:  # which sends what is waiting
                self._block, self._used = stream.allocate(_BLOCK), 0
        with self._lock:
            self.unsent += padded
            self._used += len(padded)
        return Buffer(self._block.address + self._used - len(padded), len(values), self._block, stream)

    def send(self, handle: int) -> None:
        """The driver has copied ordinary memory by the time that it returns."""
        with self._lock:
            if (values := self.unsent) and self._block is not None:
                start = self._block.address + self._used - len(values)
                with activity.doing("upload", "upload", len(values)):
                    check(driver.cuMemcpyHtoDAsync(start, values, len(values), handle))
                self.unsent = bytearray()
