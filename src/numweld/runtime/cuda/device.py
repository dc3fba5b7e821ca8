"""An NVIDIA GPU as a device: CuPy's pool, streams and libraries, with our kernels launched through the driver."""

import ctypes
import functools
import os
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar

import cupy

from numweld import leases, settings
from numweld.errors import DeviceError
from numweld.runtime import activity, host_memory, out_of_memory
from numweld.runtime.cuda import spill_pool
from numweld.runtime.cuda.batches import LARGEST, Batch
from numweld.runtime.cuda.driver import check, driver, fault, is_fault
from numweld.runtime.cuda.kernel_graph import CudaKernelGraph
from numweld.runtime.cuda.transfers import Transfers
from numweld.runtime.device import Allocator, Buffer, Bytes, Device, DType, Event, Geometry, KernelGraph, Stream
from numweld.runtime.spilling import SpillingStream

_runtime = cupy.cuda.runtime
_NOT_READY = 600
_HEADROOM = 1 << 28  # bytes that a GPU which spills leaves free, for new kernels and for the libraries' handles
_FROM_THE_FIRST_BLOCK = ctypes.c_uint(0)
_entered = threading.local()


class CudaEvent(Event):
    def __init__(self, stream: "CudaStream") -> None:
        with stream:
            self.event = cupy.cuda.Event()
            self.event.record(stream.library_stream)

    def done(self) -> bool:
        return _finished(driver.cuEventQuery(self.event.ptr))

    def synchronize(self) -> None:
        check(driver.cuEventSynchronize(self.event.ptr))

    def seconds_since(self, earlier: "CudaEvent") -> float:
        earlier.synchronize()
        self.synchronize()
        return cupy.cuda.get_elapsed_time(earlier.event, self.event) / 1000


class Block(Buffer):
    """Memory from CuPy's pool. `home` is the stream that allocated it."""

    __slots__ = ("home", "is_movable")
    home: "CudaStream"
    is_movable: bool  # not if a user's allocator gave it, or a CUDA graph has its address


class _TravelledBlock(Block):
    """The pool gives a freed block back to its home stream, which must first wait for the block's last user.

    Only a block that another stream has used gets this finaliser, since an interrupt inside one is lost.
    """

    __slots__ = ()

    def __del__(self) -> None:
        if self.stream is not self.home:
            try:
                self.home.wait(self.stream.record())
            except Exception:  # the device has faulted or the interpreter is closing: nothing reuses the block
                return


class CudaStream(SpillingStream):
    device: "CudaDevice"

    def __init__(self, device: "CudaDevice", library_stream: Any) -> None:
        self.device = device
        self.library_stream = library_stream
        self.handle = library_stream.ptr
        self._batch = Batch()

    def __enter__(self) -> Stream:
        self.device.check_process()
        previous = _runtime.getDevice()
        _runtime.setDevice(self.device.ordinal)
        _entered.__dict__.setdefault("devices", []).append(previous)
        self.library_stream.__enter__()
        if self._batch.unsent:
            self._batch.send(self.handle)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.library_stream.__exit__(None, None, None)
        previous = _entered.devices.pop()
        if previous != self.device.ordinal:
            _runtime.setDevice(previous)
        if isinstance(error, _runtime.CUDARuntimeError | cupy.cuda.driver.CUDADriverError) and is_fault(error.status):
            raise fault(error.status) from None

    def allocate_on_device(self, nbytes: int) -> Buffer:
        return self._block(self.device.allocate(nbytes), nbytes)

    def allocate_spilled(self, nbytes: int) -> Buffer:
        return self._block(self.device.spill_pool.allocate(nbytes), nbytes)

    def room(self, briefly: bool = False) -> int:
        (used, cached), limit = self.device.memory_in_use(), self.device.limit
        free = _runtime.memGetInfo()[0] + cached - (_HEADROOM // 2 if briefly else _HEADROOM)
        return free if limit is None else min(free, limit - used)

    def rows_in_a_block(self, geometry: Geometry, lanes: int) -> int:
        return geometry[1] // lanes

    def launch_blocks(self, function: Any, geometry: Geometry, arguments: Any, start: int, stop: int) -> None:
        first = ctypes.c_uint(start)
        self.launch(function, (stop - start, geometry[1]), _parameters(arguments[1][0], first))

    def can_move(self, buffer: Buffer) -> bool:
        return isinstance(buffer, Block) and buffer.is_movable

    def is_spilled(self, buffer: Buffer) -> bool:
        return spill_pool.is_on_host(buffer.address)

    def move(self, buffer: Buffer, new: Buffer) -> None:
        assert isinstance(buffer, Block)
        self.claim(buffer)
        self.copy(new, buffer)
        self.synchronize()  # the old block may now be reused by any stream
        buffer.exchange(new)
        buffer.home = self

    def allocating_for_library(self) -> AbstractContextManager[object]:
        return cupy.cuda.using_allocator(lambda nbytes: self.allocate_anywhere(nbytes).memory)

    def claim(self, buffer: Buffer) -> None:
        if buffer.stream is not self:
            self.wait(buffer.stream.record())
            buffer.stream = self
            if buffer.__class__ is Block:
                buffer.__class__ = _TravelledBlock
            elif isinstance(buffer.memory, Block):
                self.claim(buffer.memory)

    def take(self, host: Bytes) -> Buffer:
        buffer = self.allocate(host.nbytes)
        self._synchronize_if_timed()
        with activity.doing("upload", "upload", host.nbytes):
            self.device.transfers.upload(buffer.address, host_memory.address_of(host), host.nbytes, self.handle)
            self._synchronize_if_timed()
        return buffer

    def take_small(self, values: bytes) -> Buffer:
        return self._batch.add(values, self) if len(values) <= LARGEST else super().take_small(values)

    def fetch(self, buffer: Buffer, start: int, stop: int) -> Bytes:
        self.claim(buffer)
        host, address = host_memory.pool.allocate(stop - start)
        self._synchronize_if_timed()
        with activity.doing("download", "download", host.nbytes):
            self.device.transfers.download(buffer.address + start, address, host.nbytes, self.handle)
        return host

    def copy(self, target: Buffer, source: Buffer) -> None:
        check(driver.cuMemcpyDtoDAsync(target.address, source.address, source.nbytes, self.handle))

    def launch(self, function: Any, geometry: Geometry, arguments: Any) -> None:
        result = driver.cuLaunchKernel(function, geometry[0], 1, 1, geometry[1], 1, 1, 0, self.handle, arguments[0], 0)
        if result[0]:
            check(result)

    def launch_raw(self, function: Any, grid: Any, block: Any, shared: int, arguments: int) -> None:
        check(driver.cuLaunchKernel(function, *grid, *block, shared, self.handle, arguments, 0))

    def view(self, buffer: Buffer, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType) -> Any:
        self.claim(buffer)
        # The view keeps the buffer, not just its block, so that the block is freed in stream order.
        memory = cupy.cuda.UnownedMemory(buffer.address, buffer.nbytes, buffer, self.device.ordinal)
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, offset), strides)

    def borrow(self, buffer: Buffer, place: tuple[int, tuple[int, ...], tuple[int, ...], DType]) -> Any:
        return _borrowed(buffer.address, buffer.nbytes, self.device.ordinal, place)

    def adopt(self, array: Any, nbytes: int) -> Buffer:
        return self._block(array.data, nbytes)

    def record(self) -> Event:
        return CudaEvent(self)

    def wait(self, event: Event) -> None:
        if isinstance(event, CudaEvent):
            with self:
                self.library_stream.wait_event(event.event)

    def done(self) -> bool:
        with self:
            return _finished(driver.cuStreamQuery(self.handle))

    def synchronize(self) -> None:
        with self:
            check(driver.cuStreamSynchronize(self.handle))

    def _block(self, pointer: Any, nbytes: int) -> Buffer:
        block = Block(pointer.ptr, nbytes, pointer, self)
        block.home, block.is_movable = self, isinstance(pointer.mem, cupy.cuda.memory.PooledMemory)
        return out_of_memory.track(block)

    def _synchronize_if_timed(self) -> None:
        """While profiling, drain the stream, so that copies and kernels are timed separately."""
        if activity.is_timed():
            check(driver.cuStreamSynchronize(self.handle))


class CudaDevice(Device):
    kind = "cuda"
    is_host = False
    library = cupy
    default_stream: CudaStream
    malloc = staticmethod(cupy.get_default_memory_pool().malloc)  # a CuPy script's own allocator may replace it

    def __init__(self, ordinal: int) -> None:
        self.name = f"cuda:{ordinal}"
        self.ordinal = ordinal
        self._forked = False
        self._pool = cupy.get_default_memory_pool()
        self._allocator: Allocator | None = None
        self._own_limit = settings.MEMORY_LIMIT.get()
        self._pool_limit: int | None = None
        self._share: int | None = None  # the memory that this process's leases allow
        self.default_stream = CudaStream(self, cupy.cuda.Stream.null)
        self.transfers = Transfers(lambda: _runtime.setDevice(ordinal))
        self._facts = _runtime.getDeviceProperties(ordinal)
        with self.default_stream:
            _runtime.free(0)  # starts the context
            self.spill_pool = spill_pool.SpillPool(ordinal)
        self.limit_changed()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_forked", True))

    @property
    def limit(self) -> int | None:
        return min((n for n in (self._own_limit, self._share) if n is not None), default=None)

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        self._own_limit = nbytes
        self.limit_changed()

    def is_limited(self) -> bool:
        with self.default_stream:
            return bool(self._pool.get_limit())  # which has our own limit, or one that was set through CuPy

    def is_usable(self) -> bool:
        return not self._forked

    def check_process(self) -> None:
        if self._forked:
            raise DeviceError(
                "This process was forked after its parent had started CUDA, so it cannot use the GPU, or an array "
                'that did not fit in the host memory. Use multiprocessing.get_context("spawn").'
            )

    def properties(self) -> dict[str, Any]:
        return {
            "name": self._facts["name"].decode(),
            "memory": self._facts["totalGlobalMem"],
            "processors": self._facts["multiProcessorCount"],
            "capability": (self._facts["major"], self._facts["minor"]),
        }

    def new_stream(self, handle: int | None = None) -> Stream:
        with self.default_stream:
            if handle is None:
                return CudaStream(self, cupy.cuda.Stream(non_blocking=True))
            return CudaStream(self, cupy.cuda.Stream.from_external(_ForeignStream(handle)))

    def load(self, binary: bytes, name: str) -> Any:
        with self.default_stream:
            module = self.default_stream.with_room(lambda: check(driver.cuModuleLoadData(binary)))
            return check(driver.cuModuleGetFunction(module, name.encode()))

    def argument_block(self, nbytes: int) -> tuple[Any, Any]:
        block = (ctypes.c_int64 * -(-nbytes // 8))()
        return block, _parameters(ctypes.addressof(block), _FROM_THE_FIRST_BLOCK)

    def new_graph(self, launches: Sequence[tuple[Any, Geometry, Any, Any]]) -> KernelGraph:
        return CudaKernelGraph(self, launches)

    def limit_changed(self) -> None:
        self._share = leases.memory_budget(self.ordinal)
        limit = self.limit
        if limit != self._pool_limit:
            with self.default_stream:
                self._pool.set_limit(size=0 if limit is None else max(limit, 1))
                self._pool.free_all_blocks()  # the pool checks its limit only when it grows
            self._pool_limit = limit

    def allocate(self, nbytes: int) -> Any:
        if self._allocator is None:
            return self.malloc(nbytes)
        owner = self._allocator(nbytes)
        address = owner.ptr if hasattr(owner, "ptr") else owner.__cuda_array_interface__["data"][0]
        host_memory.check_aligned(address)
        return cupy.cuda.MemoryPointer(
            cupy.cuda.UnownedMemory(address, nbytes, _UserAllocation(owner, nbytes, self), self.ordinal), 0
        )

    def allocate_on_host(self, nbytes: int) -> Any:
        try:
            return cupy.cuda.PinnedMemory(nbytes, _runtime.hostAllocPortable | _runtime.hostAllocMapped)
        except _runtime.CUDARuntimeError as error:
            raise MemoryError(str(error)) from None

    def pinned_bytes(self) -> int:
        with self.default_stream:
            return self.transfers.pinned_bytes() + self.spill_pool.pinned_bytes()

    def memory_in_use(self) -> tuple[int, int]:
        with self.default_stream:
            return self._pool.used_bytes() + _UserAllocation.total[self.ordinal], self._pool.free_bytes()

    def release_cached(self) -> None:
        with self.default_stream:
            self.synchronize()
            cupy.fft.config.get_plan_cache().clear()
            self._pool.free_all_blocks()
            self.spill_pool.release()
            self.transfers.release()
            cupy.get_default_pinned_memory_pool().free_all_blocks()

    def has_user_allocator(self) -> bool:
        return self._allocator is not None

    def set_allocator(self, allocator: Allocator | None) -> None:
        self._allocator = allocator

    def synchronize(self) -> None:
        with self.default_stream:
            check(driver.cuCtxSynchronize())


class _UserAllocation:
    """Memory from a user's allocator. That is not stream-ordered, so the GPU is synchronised before it is freed."""

    total: ClassVar[Counter[int]] = Counter()  # bytes, by GPU

    def __init__(self, owner: Any, nbytes: int, device: CudaDevice) -> None:
        self._owner = owner
        self._nbytes = nbytes
        self._device = device
        self.total[device.ordinal] += nbytes

    def __del__(self) -> None:
        self.total[self._device.ordinal] -= self._nbytes
        try:
            self._device.synchronize()
        except Exception:  # the device has faulted or the interpreter is closing
            return


class _ForeignStream:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


def _parameters(arguments: int, first_block: ctypes.c_uint) -> tuple[int, Any]:
    """The driver's list of parameters, and its owner. Only fused kernels have the second, and others ignore it."""
    pointers = (ctypes.c_void_p * 2)(arguments, ctypes.addressof(first_block))
    return ctypes.addressof(pointers), pointers


@functools.lru_cache(256)
def _borrowed(address: int, nbytes: int, ordinal: int, place: Any) -> Any:
    """A loop gets the same few addresses from the pool again and again, and a CuPy array takes microseconds to make."""
    offset, shape, strides, dtype = place
    memory = cupy.cuda.UnownedMemory(address, nbytes, None, ordinal)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, offset), strides)


def _finished(result: tuple[Any, ...]) -> bool:
    if result[0] == _NOT_READY:
        return False
    check(result)
    return True
