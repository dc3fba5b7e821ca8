"""A storage: the memory behind an array and its views, held as a node on its device or as a NumPy array on the host.

On the host, NumPy changes it in place. On the device, a write gives it a new value, unless others share its memory.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld._native import share_slots
from numweld.errors import DeviceError
from numweld.graph.node import Node, leaf
from numweld.lazy import pending, tiers
from numweld.lazy.lock import lock
from numweld.lazy.tape import note_if_on_gpu
from numweld.runtime import host_memory, out_of_memory, selection
from numweld.runtime.device import Buffer, Device, DType, Stream
from numweld.runtime.sites import user_site


def for_good() -> bool:
    """An owner, or an export, that never goes away."""
    return True


@share_slots
class Storage:
    """Exactly one of `node` and `host` is set, until it is freed."""

    __slots__ = ("__weakref__", "device", "export", "host", "node", "parked", "small_operations")

    def __init__(self, device: Device) -> None:
        self.device = device
        self.node: Any = None
        self.host: Any = None  # a flat array
        self.export: Callable[[], Any] | None = None  # a weak reference to what others hold its memory by
        self.parked: Buffer | None = None  # the CPU buffer that `host` lies in
        self.small_operations = 0  # since its last large one; the policy moves it to the host after enough
        note_if_on_gpu(self)

    @property
    def stream(self) -> Stream:
        return selection.stream_on(self.device)

    def nbytes(self) -> int:
        self.check()
        return self.host.nbytes if self.node is None else self.node.op.nbytes

    def is_shared(self) -> bool:
        return self.export is not None and self.export() is not None

    def hold(self, buffer: Buffer, dtype: DType) -> None:
        if buffer.site is None and buffer.nbytes >= out_of_memory.TRACKED_FROM:
            buffer.site = user_site()
        self.node = leaf(buffer, dtype)
        self.node.owner = weakref.ref(self)
        self.host = self.parked = None
        self.small_operations = 0

    def value(self) -> Node:
        """Its value as a node. It must not be on the host and shared."""
        if self.node is None:
            self.check()
            if self.parked is None:
                pending.make_room(self.host.nbytes)
                with self.stream as stream:
                    self.parked = stream.take(self.host.view(numpy.uint8))
                self._charge_for_move()
            self.hold(self.parked, self.host.dtype)
        return self.node

    def computed(self) -> Node:
        """Its value as a leaf."""
        node = self.value()
        if node.buffer is None:
            pending.compute([node])
        return node

    def exclusive(self) -> Buffer:
        """Its buffer, with no pending work left that reads it, so that it may be changed in place."""
        node = self.computed()
        pending.compute_readers(node)
        node.notes = None
        assert node.buffer is not None
        return node.buffer

    def can_move_to_host(self) -> bool:
        return self.host is not None or not self.is_shared()

    def settle(self) -> None:
        """Compute a pending value. Called before the lock is taken, it lets other threads in during library calls."""
        if (node := self.node) is not None and node.buffer is None:
            pending.compute([node])

    def to_host(self) -> NDArray[Any]:
        self.settle()
        with lock:
            if self.host is None:
                buffer: Any = self.exclusive() if self.device.is_host else self.computed().buffer
                with self.stream as stream:
                    self.host = stream.fetch(buffer, 0, buffer.nbytes).view(self.node.op.dtype)
                self.parked = buffer if self.device.is_host else None
                self.node.owner = self.node = None
                self._charge_for_move()
            return self.host

    def _charge_for_move(self) -> None:
        if not self.device.is_host:
            tiers.charge_for_copy(self.host.nbytes)

    def lend(self) -> NDArray[numpy.uint8]:
        """Its bytes for others to use. It stays on the host while any view of them lives."""
        with lock:
            host = self.to_host()
            lent = self.export() if self.export is not None else None
            if not isinstance(lent, numpy.ndarray):
                is_shared, lent = lent is not None, host_memory.bytes_from(host, host.nbytes)
                self.export = self.export if is_shared else weakref.ref(lent)
            return lent

    def free(self) -> None:
        with lock:
            if self.node is not None:
                # What reads a pending value keeps only its recipe alive, not memory of this storage.
                if self.node.buffer is not None:
                    pending.compute_readers(self.node)
                self.node.owner = None
            self.host = self.parked = None
            self.node = self.export = None

    def check(self) -> None:
        if self.node is None and self.host is None:
            raise DeviceError("This array cannot be used: it, or an array that shares its memory, was freed by free().")
