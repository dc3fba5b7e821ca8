"""Give each array of a list an address that a device's kernels can use, by way of a copy if it is on the host."""

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.arrays.core import residency
from numweld.arrays.core.array import Array
from numweld.errors import DeviceError
from numweld.lazy import pending
from numweld.lazy.tape import tape
from numweld.runtime.device import Buffer, DType, Stream
from numweld.runtime.host_memory import address_of


class Addresses:
    """Where the first element of each array is. Hold the lock from here until the kernel is launched.

    For a GPU, the arrays on the host are `staged`: they travel together, in one copy for each dtype.
    """

    def __init__(self, arrays: Sequence[Array], stream: Stream, writing: bool) -> None:
        self._stream, self._writing = stream, writing
        self._hosts: dict[int, NDArray[Any]] = {}
        self._stages: list[tuple[Buffer, DType, list[NDArray[Any]]]] = []
        self._held: list[Buffer] = []  # so that spilling does not move them
        self.staged: tuple[int, ...] = ()
        if writing and tape.owners:  # once, rather than a search for the readers of each array
            pending.compute_all(spare_expansions=True)
        device, waiting = stream.device, []
        for place, x in enumerate(arrays):
            if x._host is not None:
                self._hosts[place] = x._host
                continue
            node = x._storage.node
            if node is not None and node.buffer is not None and node.buffer.stream is stream:
                continue  # the usual case, kept short
            if residency.is_at_home(x, device):
                waiting.append(x._storage.value())
            elif x._storage.device is device or x._storage.device.is_host:
                self._hosts[place] = residency.host_view(x)
            else:
                raise DeviceError(f"Arrays on {x._storage.device.name} cannot be packed or unpacked on {device.name}.")
        if self._hosts:
            self._keep_views_together(arrays)
        if waiting:
            pending.compute(waiting)
        self._arrays = arrays

    def _keep_views_together(self, arrays: Sequence[Array]) -> None:
        """A small view may have been found on the host before a large one moved their storage to the device."""
        for place in list(self._hosts):
            if arrays[place]._host is None and arrays[place]._storage.host is None:
                del self._hosts[place]

    def find(self) -> list[int]:
        """Call it inside `with stream`."""
        stream, hosts, writing = self._stream, self._hosts, self._writing
        found = [0] * len(self._arrays)
        for place, x in enumerate(self._arrays):
            if place not in hosts:
                buffer = x._storage.exclusive() if writing else x._storage.node.buffer
                if buffer.stream is not stream:
                    stream.claim(buffer)
                self._held.append(buffer)
                found[place] = buffer.address + x._offset
        if stream.device.is_host:
            for place, host in hosts.items():
                found[place] = address_of(host)
        elif hosts:
            self._stage(found)
        return found

    def _stage(self, found: list[int]) -> None:
        self.staged = tuple(self._hosts)
        groups: dict[DType, dict[int, NDArray[Any]]] = {}
        for place, host in self._hosts.items():
            groups.setdefault(host.dtype, {})[place] = host
        for dtype, group in groups.items():
            hosts = list(group.values())
            if self._writing:
                buffer = self._stream.allocate(sum([host.nbytes for host in hosts]))
            else:
                buffer = self._stream.take(numpy.concatenate(hosts, axis=None).view(numpy.uint8))
            self._stages.append((buffer, dtype, hosts))
            address = buffer.address
            for place, host in group.items():
                found[place] = address
                address += host.nbytes

    def deliver(self) -> None:
        """After a kernel has written to the staged copies, bring them back to their arrays."""
        for buffer, dtype, hosts in self._stages:
            flat, start = self._stream.fetch(buffer, 0, buffer.nbytes).view(dtype), 0
            for host in hosts:
                host[...] = flat[start : start + host.size].reshape(host.shape)
                start += host.size
