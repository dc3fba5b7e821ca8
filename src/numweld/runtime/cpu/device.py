"""The CPU as a device. Its work is finished when the call returns, so streams and events only keep time."""

import ctypes
import platform
import time
import weakref
from pathlib import Path
from typing import Any

import numpy

from numweld import cgroups, settings
from numweld.runtime import host_memory, out_of_memory
from numweld.runtime.cpu import linker
from numweld.runtime.cpu.thread_pool import pool
from numweld.runtime.device import Allocator, Buffer, Bytes, Device, DType, Event, Geometry, Stream

# The bytes of each live buffer. The callback is written in C: an interrupt inside a Python finaliser would be lost.
in_use: dict[weakref.ref[Buffer], int] = {}


class CpuEvent(Event):
    def __init__(self) -> None:
        self._time = time.perf_counter()

    def done(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def seconds_since(self, earlier: "CpuEvent") -> float:
        return self._time - earlier._time


class CpuStream(Stream):
    device: "CpuDevice"

    def __init__(self, device: "CpuDevice") -> None:
        self.device = device
        self.handle = 0

    def __exit__(self, *exception: object) -> None:
        pass

    def allocate(self, nbytes: int) -> Buffer:
        return out_of_memory.with_retry(self.device, nbytes, lambda: self._from_pool(nbytes))

    def claim(self, buffer: Buffer) -> None:
        buffer.stream = self

    def take(self, host: Bytes) -> Buffer:
        if self.device.limit is not None:
            out_of_memory.with_retry(self.device, host.nbytes, lambda: self.device.check_room(host.nbytes))
        return self._counted(host_memory.address_of(host), host)

    def fetch(self, buffer: Buffer, start: int, stop: int) -> Bytes:
        return _bytes_of(buffer)[start:stop]

    def copy(self, target: Buffer, source: Buffer) -> None:
        ctypes.memmove(target.address, source.address, source.nbytes)

    def launch(self, function: int, geometry: Geometry, arguments: int) -> None:
        pool.run(function, arguments, *geometry, self.device.threads)

    def view(self, buffer: Buffer, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType) -> Any:
        return numpy.ndarray(shape, dtype, _bytes_of(buffer), offset, strides)

    def adopt(self, array: Any, nbytes: int) -> Buffer:
        return self.take(host_memory.bytes_from(array, nbytes))

    def record(self) -> Event:
        return CpuEvent()

    def wait(self, event: Event) -> None:
        event.synchronize()

    def done(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass

    def _from_pool(self, nbytes: int) -> Buffer:
        self.device.check_room(nbytes)
        memory, address = host_memory.pool.allocate(nbytes)
        return self._counted(address, memory)

    def _counted(self, address: int, memory: Bytes) -> Buffer:
        buffer = Buffer(address, memory.nbytes, memory, self)
        in_use[weakref.ref(buffer, in_use.pop)] = buffer.nbytes
        return out_of_memory.track(buffer)


def _bytes_of(buffer: Buffer) -> Bytes:
    is_window = buffer.memory.__class__ is not numpy.ndarray  # into another buffer
    return host_memory.bytes_at(buffer.address, buffer.nbytes, buffer) if is_window else buffer.memory


class CpuDevice(Device):
    name = kind = "cpu"
    is_host = True
    library = numpy
    most_fields = 12

    def __init__(self) -> None:
        self.default_stream = CpuStream(self)
        self.threads = settings.THREADS.get()
        self.limit = settings.MEMORY_LIMIT.get()

    def properties(self) -> dict[str, Any]:
        return {"name": _processor(), "memory": cgroups.usable_memory(), "processors": self.threads}

    def new_stream(self, handle: int | None = None) -> Stream:
        return CpuStream(self)

    def load(self, binary: bytes, name: str) -> int:
        return linker.link(binary, name)

    def argument_block(self, nbytes: int) -> tuple[Any, int]:
        block = (ctypes.c_int64 * -(-nbytes // 8))()
        return block, ctypes.addressof(block)

    def check_room(self, nbytes: int) -> None:
        if self.limit is not None and sum(in_use.values()) + nbytes > self.limit:
            raise MemoryError

    def allocate_on_host(self, nbytes: int) -> Any:
        return numpy.empty(nbytes, numpy.uint8)

    def pinned_bytes(self) -> int:
        return 0

    def memory_in_use(self) -> tuple[int, int]:
        return sum(in_use.values()), host_memory.pool.cached()

    def release_cached(self) -> None:
        host_memory.pool.release()

    def has_user_allocator(self) -> bool:
        return host_memory.pool.allocator is not None

    def set_allocator(self, allocator: Allocator | None) -> None:
        host_memory.pool.allocator = allocator

    def synchronize(self) -> None:
        pass


def _processor() -> str:
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
