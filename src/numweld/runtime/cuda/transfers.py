"""Copies between pageable host memory and a GPU, staged through a bounded amount of pinned memory.

The GPU reads only pinned memory at full speed, and one core cannot fill that as fast as the link drains it. So several
threads each fill one half of a double buffer while the other half is in transit. A copy too short to start threads for
uses one double buffer, which a spinning thread pool fills.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from numweld import settings
from numweld.runtime.cpu import parallel_copy
from numweld.runtime.cuda.driver import check, driver
from numweld.runtime.threads import parallel_map

_SLOT = 4 << 20
_DIRECT_BELOW = 512 << 10  # up to here, the driver's own staging is as quick
_ONE_BUFFER_BELOW = 16 << 20
_POOL_AFTER = 64 << 20  # bytes of one-buffer copies; a program that makes fewer need not pin memory or start threads
_MOST_BUFFERS = 8

Copy = Callable[[int, int, int], object]


class _DoubleBuffer:
    """Two pinned slots, each with an event that says when the link is done with it."""

    def __init__(self) -> None:
        self.memory = int(check(driver.cuMemHostAlloc(2 * _SLOT, 0)))
        flags = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
        self._slots = [(self.memory + half * _SLOT, check(driver.cuEventCreate(flags))) for half in range(2)]

    def _next_slot(self) -> tuple[int, Any]:
        self._slots.reverse()
        check(driver.cuEventSynchronize(self._slots[0][1]))
        return self._slots[0]

    def up(self, device: int, host: int, pieces: list[tuple[int, int]], stream: int, copy: Copy) -> None:
        for start, size in pieces:
            slot, event = self._next_slot()
            copy(slot, host + start, size)
            check(driver.cuMemcpyHtoDAsync(device + start, slot, size, stream))
            check(driver.cuEventRecord(event, stream))

    def down(self, device: int, host: int, pieces: list[tuple[int, int]], stream: int, copy: Copy) -> None:
        def request(start: int, size: int) -> tuple[int, Any]:
            slot, event = self._next_slot()
            check(driver.cuMemcpyDtoHAsync(slot, device + start, size, stream))
            check(driver.cuEventRecord(event, stream))
            return slot, event

        coming = request(*pieces[0])
        for number, (start, size) in enumerate(pieces, 1):
            slot, event = coming
            if number < len(pieces):
                coming = request(*pieces[number])
            check(driver.cuEventSynchronize(event))
            copy(host + start, slot, size)

    def close(self) -> None:
        for _, event in self._slots:
            check(driver.cuEventSynchronize(event))
            check(driver.cuEventDestroy(event))
        check(driver.cuMemFreeHost(self.memory))


class Transfers:
    """One GPU's staging area. One copy runs at a time: callers hold `lazy.lock`."""

    def __init__(self, make_current: Callable[[], None]) -> None:
        self._most_buffers = min(_MOST_BUFFERS, settings.THREADS.get())
        self._buffers: list[_DoubleBuffer] = []
        self._before_pool = _POOL_AFTER
        self._make_current = make_current

    def upload(self, device: int, host: int, nbytes: int, stream: int) -> None:
        """Return once the host memory may be changed again."""
        if self._goes_direct(nbytes):
            check(driver.cuMemcpyHtoDAsync(device, host, nbytes, stream))
            if self._is_pinned(host):  # the driver has copied ordinary memory by now, but reads pinned memory later
                check(driver.cuStreamSynchronize(stream))
        else:
            self._stage(_DoubleBuffer.up, device, host, nbytes, stream)

    def download(self, device: int, host: int, nbytes: int, stream: int) -> None:
        """Return once the bytes have arrived."""
        if self._goes_direct(nbytes):
            check(driver.cuMemcpyDtoHAsync(host, device, nbytes, stream))
            check(driver.cuStreamSynchronize(stream))
        else:
            self._stage(_DoubleBuffer.down, device, host, nbytes, stream)

    def pinned_bytes(self) -> int:
        return 2 * _SLOT * len(self._buffers)

    def release(self) -> None:
        while self._buffers:
            self._buffers.pop().close()

    def _goes_direct(self, nbytes: int) -> bool:
        if _DIRECT_BELOW <= nbytes < _ONE_BUFFER_BELOW:
            self._before_pool -= nbytes
            return self._before_pool > 0 or self._most_buffers == 1
        return nbytes < _DIRECT_BELOW

    @staticmethod
    def _is_pinned(host: int) -> bool:
        return driver.cuMemHostGetFlags(host)[0] == 0

    def _stage(self, move: Callable[..., None], device: int, host: int, nbytes: int, stream: int) -> None:
        count = 1 if nbytes < _ONE_BUFFER_BELOW else self._most_buffers
        while len(self._buffers) < count:
            self._buffers.append(_DoubleBuffer())
        if count == 1:
            pieces = [(start, min(_SLOT, nbytes - start)) for start in range(0, nbytes, _SLOT)]
            return move(self._buffers[0], device, host, pieces, stream, parallel_copy.copy)
        step = min(_SLOT, nbytes // (2 * count) // 4096 * 4096)
        pieces = [(start, min(step, nbytes - start)) for start in range(0, nbytes, step)]
        each = -(-len(pieces) // count)
        shares = [pieces[first : first + each] for first in range(0, len(pieces), each)]

        def run(number: int) -> None:
            self._make_current()
            move(self._buffers[number], device, host, shares[number], stream, ctypes.memmove)

        parallel_map(run, range(len(shares)), count)
