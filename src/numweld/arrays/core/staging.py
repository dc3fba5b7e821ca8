"""Host arrays for a GPU kernel that takes pointers: their memory is copied up before it, and back after it."""

from collections.abc import Iterable

from numweld.arrays.core.array import Array, layout_of, stand_in
from numweld.runtime.device import Buffer, Bytes, Stream
from numweld.runtime.host_memory import address_of, bytes_at


class Staging:
    """Arrays that overlap share one copy, so the kernel sees them overlap too. Use it inside `with stream`."""

    def __init__(self, arrays: Iterable[Array], stream: Stream) -> None:
        self._stream = stream
        self._arrays = sorted(arrays, key=_start)
        spans: list[list[int]] = []
        for x in self._arrays:
            start, stop = _start(x), _start(x) + layout_of(x).span
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], stop)
            else:
                spans.append([start, stop])
        self._copies: list[tuple[Bytes, Buffer]] = []
        for start, stop in spans:
            memory = bytes_at(start, stop - start, self._arrays)
            self._copies.append((memory, stream.take(memory)))

    def address_of(self, x: Array) -> int:
        """Where the first element of `x` is on the device."""
        memory, buffer = self._copy_of(x)
        return buffer.address + address_of(stand_in(x)) - address_of(memory)

    def deliver(self) -> None:
        """Wait for the kernel, and give the arrays what it wrote."""
        for x in self._arrays:
            if (layout := layout_of(x)).writeable:
                start = self.address_of(x) + layout.low - (buffer := self._copy_of(x)[1]).address
                stand_in(x)[...] = layout.over(self._stream.fetch(buffer, start, start + layout.span), -layout.low)

    def _copy_of(self, x: Array) -> tuple[Bytes, Buffer]:
        return next(copy for copy in self._copies if 0 <= _start(x) - address_of(copy[0]) < copy[0].nbytes)


def _start(x: Array) -> int:
    return address_of(stand_in(x)) + layout_of(x).low
