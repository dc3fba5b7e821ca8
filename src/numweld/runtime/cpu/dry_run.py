"""A CPU device that simulates a GPU, so that a machine without one can find the CUDA kernels that a script uses."""

import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from numweld import cgroups
from numweld.runtime import activity, host_memory
from numweld.runtime.cpu.device import CpuDevice, CpuStream, in_use
from numweld.runtime.device import Buffer, Bytes, Device, Geometry, KernelGraph, Stream
from numweld.runtime.spilling import SpillingStream

_Kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


class _CopyingStream(SpillingStream, CpuStream):
    """A spilled buffer is one that does not count against the limit."""

    device: CpuDevice

    def take(self, host: Bytes) -> Buffer:
        buffer = self.allocate(host.nbytes)
        with activity.doing("upload", "upload", host.nbytes):
            buffer.memory[:] = host
        return buffer

    def fetch(self, buffer: Buffer, start: int, stop: int) -> Bytes:
        with activity.doing("download", "download", stop - start):
            return super().fetch(buffer, start, stop).copy()

    def adopt(self, array: Any, nbytes: int) -> Buffer:
        buffer = self.allocate(nbytes)
        buffer.memory[:] = host_memory.bytes_from(array, nbytes)
        return buffer

    def allocate_on_device(self, nbytes: int) -> Buffer:
        return self._from_pool(nbytes)

    def allocate_spilled(self, nbytes: int) -> Buffer:
        if nbytes > cgroups.spare_memory():
            raise MemoryError
        memory, address = host_memory.pool.allocate(nbytes)
        buffer = self._counted(address, memory)
        in_use[weakref.ref(buffer)] = 0
        return buffer

    def room(self, briefly: bool = False) -> int:
        return sys.maxsize if self.device.limit is None else self.device.limit - self.device.memory_in_use()[0]

    def rows_in_a_block(self, geometry: Geometry, lanes: int) -> int:
        return 1

    def launch_blocks(self, function: Any, geometry: Geometry, arguments: Any, start: int, stop: int) -> None:
        _Kernel(function)(arguments, start, stop)

    def can_move(self, buffer: Buffer) -> bool:
        return weakref.ref(buffer) in in_use

    def is_spilled(self, buffer: Buffer) -> bool:
        is_window = isinstance(buffer.memory, Buffer)
        return self.is_spilled(buffer.memory) if is_window else in_use.get(weakref.ref(buffer)) == 0

    def move(self, buffer: Buffer, new: Buffer) -> None:
        self.copy(new, buffer)
        own, other = weakref.ref(buffer), weakref.ref(new)
        in_use[own], in_use[other] = in_use[other], in_use[own]
        buffer.exchange(new)

    def allocating_for_library(self) -> AbstractContextManager[object]:
        return nullcontext()


class _CopiedLaunches(KernelGraph):
    def __init__(self, device: Device, launches: Sequence[tuple[Any, Geometry, Any, Any]]) -> None:
        self._launches = launches
        self._copies = [device.argument_block(8 * len(block)) for _, _, block, _ in launches]
        for number in range(len(launches)):
            self.update(number)

    def update(self, number: int) -> None:
        self._copies[number][0][:] = self._launches[number][2]

    def launch(self, stream: Stream) -> None:
        for (function, geometry, _, _), (_, arguments) in zip(self._launches, self._copies, strict=True):
            stream.launch(function, geometry, arguments)


class DryRunDevice(CpuDevice):
    """It reports its memory as off the host, so arrays take the GPU's code paths. `note` gets each kernel's source."""

    is_host = False
    most_fields = Device.most_fields

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__()
        self.default_stream = _CopyingStream(self)
        self.note = note

    def new_stream(self, handle: int | None = None) -> CpuStream:
        return _CopyingStream(self)

    def new_graph(self, launches: Sequence[tuple[Any, Geometry, Any, Any]]) -> KernelGraph:
        return _CopiedLaunches(self, launches)
