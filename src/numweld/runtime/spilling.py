"""A full GPU spills: buffers go to host memory that its kernels can address, and come back when they are used.

A buffer moves in place, by changing its address, so plans and kernels are the same wherever it lies. Whoever keeps an
address must therefore keep its `Buffer`, which holds it still.
"""

import contextvars
import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

from numweld import settings
from numweld.runtime import activity, out_of_memory
from numweld.runtime.device import Buffer, Device, Geometry, Stream
from numweld.runtime.sites import describe, user_site

T = TypeVar("T")

_is_forbidden = contextvars.ContextVar("is_forbidden", default=False)

# For each device that has spilled, a count of the plans and allocations since. Buffers note it as their `last_use`.
clocks: dict[Device, int] = {}
# `lazy/` enters a function here that finds a device's buffers whose addresses nobody has.
find_idle: list[Callable[[Device], list[Buffer]]] = []


class SpillingStream(Stream):
    """A stream of a device whose memory is not the host's."""

    @abstractmethod
    def allocate_on_device(self, nbytes: int) -> Buffer:
        """Raises MemoryError if there is no room."""

    @abstractmethod
    def allocate_spilled(self, nbytes: int) -> Buffer:
        """Host memory that kernels can address. Raises MemoryError if the host has no room either."""

    @abstractmethod
    def room(self, briefly: bool = False) -> int:
        """The bytes that the device could still give, if its free memory were all in one piece.

        What is wanted only `briefly` may take some of the memory that is kept free for loading kernels.
        """

    @abstractmethod
    def rows_in_a_block(self, geometry: Geometry, lanes: int) -> int: ...

    @abstractmethod
    def launch_blocks(self, function: Any, geometry: Geometry, arguments: Any, start: int, stop: int) -> None:
        """Run only these blocks of a fused kernel."""

    @abstractmethod
    def can_move(self, buffer: Buffer) -> bool:
        """Whether it is a whole block from one of our pools."""

    @abstractmethod
    def is_spilled(self, buffer: Buffer) -> bool: ...

    @abstractmethod
    def move(self, buffer: Buffer, new: Buffer) -> None:
        """Copy `buffer` to `new`, and exchange their memory."""

    @abstractmethod
    def allocating_for_library(self) -> AbstractContextManager[object]:
        """Meanwhile, the library's own arrays come from `allocate_anywhere`."""

    @functools.cached_property
    def copier(self) -> Stream:
        """A second stream, whose copies overlap this one's kernels."""
        return self.device.new_stream()

    def capacity(self) -> int:
        """The most bytes that the device could hold for this process, whatever is in use now."""
        total, limit = self.device.properties()["memory"], self.device.limit
        return total if limit is None else min(total, limit)

    def is_spilling(self) -> bool:
        """Once it is, a request that does not fit spills at once. Dropping caches each time would be slow."""
        return self.device in clocks and is_allowed(self.device)

    def allocate(self, nbytes: int) -> Buffer:
        first = self._allocate_or_spill if self.is_spilling() else self.allocate_on_device
        return out_of_memory.with_retry(
            self.device, nbytes, lambda: first(nbytes), lambda: self._allocate_or_spill(nbytes)
        )

    def allocate_anywhere(self, nbytes: int) -> Buffer:
        """On the device if there is room now, and else on the host. It moves nothing, so it needs no lock."""
        if nbytes <= self.room():
            with suppress(MemoryError):
                return self.allocate_on_device(nbytes)
        buffer = self.allocate_spilled(nbytes)
        _report(self.device)
        with activity.doing("spill", "no room on the device", nbytes):
            return buffer

    def with_room(self, attempt: Callable[[], T]) -> T:
        def in_the_room_there_is() -> T:
            with self.allocating_for_library():
                return attempt()

        def after_evicting() -> T:
            """Nothing says how much it needs, so all idle buffers go."""
            self._require_allowed()
            self._evict(self._residents(float("inf")))
            self.device.release_cached()  # libraries also allocate outside the pool
            return in_the_room_there_is()

        first = in_the_room_there_is if self.is_spilling() else attempt
        return out_of_memory.with_retry(self.device, None, first, after_evicting)

    def bring_back(self, buffer: Buffer, last_use: int) -> None:
        """Return a spilled buffer, if that displaces only buffers that have been idle since before its `last_use`.

        So a loop over more than fits keeps some arrays on the device, rather than moving every one in every turn.
        """
        if (new := self.allocate_by_evicting(buffer.nbytes, last_use if is_allowed(self.device) else 0)) is not None:
            with activity.doing("upload", "return from the host", buffer.nbytes):
                self.move(buffer, new)

    def allocate_by_evicting(self, nbytes: int, idle_since: float = float("inf")) -> Buffer | None:
        """On the device, or None if evicting idle buffers cannot make room."""
        if self._make_room(nbytes, idle_since):
            with suppress(MemoryError):
                return self.allocate_on_device(nbytes)
        return None

    def _allocate_or_spill(self, nbytes: int) -> Buffer:
        self._require_allowed()
        self._make_room(nbytes, float("inf"))
        buffer = self.allocate_anywhere(nbytes)
        if self.device in clocks:
            buffer.last_use = tick(self.device)
        return buffer

    def _require_allowed(self) -> None:
        if not is_allowed(self.device):
            raise MemoryError

    def _make_room(self, nbytes: int, idle_since: float) -> bool:
        """Evict the buffers that have been idle longest. If all of them would not make room, none goes."""
        missing, leaving = nbytes - self.room(), []
        for buffer in self._residents(idle_since) if missing > 0 else ():
            leaving.append(buffer)
            if (missing := missing - buffer.nbytes) <= 0:
                return self._evict(leaving)
        return missing <= 0

    def _residents(self, idle_since: float) -> list[Buffer]:
        idle = [x for find in find_idle for x in find(self.device) if x.last_use < idle_since]
        found = [x for x in idle if self.can_move(x) and not self.is_spilled(x)]
        return sorted(found, key=lambda x: (x.last_use, -x.nbytes))

    def _evict(self, buffers: list[Buffer]) -> bool:
        """Whether the host had room for them all."""
        for buffer in buffers:
            try:
                new = self.allocate_spilled(buffer.nbytes)
            except MemoryError:
                return False
            _report(self.device)
            with activity.doing("spill", "idle array", buffer.nbytes):
                self.move(buffer, new)
            del new  # it has the device's memory now
        return True


def is_allowed(device: Device) -> bool:
    """A limit is a request to be told, unless the setting says otherwise. A user's allocator is never overruled."""
    setting = settings.SPILL.get()
    if setting == "never" or _is_forbidden.get() or device.has_user_allocator():
        return False
    return setting == "always" or not device.is_limited()


@contextmanager
def forbidden() -> Iterator[None]:
    token = _is_forbidden.set(True)
    try:
        yield
    finally:
        _is_forbidden.reset(token)


def tick(device: Device) -> int:
    clocks[device] += 1
    return clocks[device]


def _report(device: Device) -> None:
    if device not in clocks:
        clocks[device] = 0
        import logging  # slow to import, and seldom needed

        logging.getLogger("numweld").warning(
            "numweld: %s is full at %s, so some arrays now lie in the host's memory, where kernels are slower. "
            "NUMWELD_SPILL=never makes this an error.",
            device.name,
            describe(user_site()),
        )
