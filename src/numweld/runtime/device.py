"""The interface that both devices implement. Everything above `codegen/` sees only this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld._native import share_slots
from numweld.runtime.sites import Site

Bytes = NDArray[numpy.uint8]
DType = numpy.dtype[Any]
# The CPU's (items, items per chunk), or a GPU's (blocks, threads per block).
Geometry = tuple[int, int]
Allocator = Callable[[int], Any]


@share_slots
class Buffer:
    """A run of bytes on one device. `memory` owns them; `stream` is the last one to have used them."""

    __slots__ = ("__weakref__", "address", "last_use", "memory", "nbytes", "site", "stream")

    def __init__(self, address: int, nbytes: int, memory: Any, stream: "Stream") -> None:
        self.address = address
        self.nbytes = nbytes
        self.memory = memory
        self.stream = stream
        self.site: Site | None = None
        self.last_use = 0  # see `spilling.clocks`

    def exchange(self, other: "Buffer") -> None:
        """Swap memory with a buffer of the same size."""
        self.address, other.address = other.address, self.address
        self.memory, other.memory = other.memory, self.memory


class Event(ABC):
    """A point in a stream's work."""

    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def seconds_since(self, earlier: Any) -> float:
        """Device time from `earlier` to this event, waiting for both."""


class Stream(AbstractContextManager["Stream"]):
    """An ordered queue of work on one device. Allocate, copy, launch and call libraries only inside `with stream:`."""

    device: "Device"
    handle: int
    owner: object = None  # another library's stream, kept alive for as long as buffers refer to this one

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer: ...

    @abstractmethod
    def claim(self, buffer: Buffer) -> None:
        """Order this stream after whichever used `buffer` last."""

    @abstractmethod
    def take(self, host: Bytes) -> Buffer:
        """The bytes of `host` as a buffer: the same memory on the CPU, a finished copy on a GPU."""

    def take_small(self, values: bytes) -> Buffer:
        """A copy of a few bytes. Call it outside `with stream`, since they may travel only as that is next entered."""
        with self:
            return self.take(numpy.frombuffer(bytearray(values), numpy.uint8))

    @abstractmethod
    def fetch(self, buffer: Buffer, start: int, stop: int) -> Bytes:
        """A range of `buffer` on the host: the same memory on the CPU, a finished copy from a GPU."""

    @abstractmethod
    def copy(self, target: Buffer, source: Buffer) -> None:
        """Between two buffers of one size on this device."""

    @abstractmethod
    def launch(self, function: Any, geometry: Geometry, arguments: Any) -> None:
        """Run a loaded kernel on `arguments`, a block made by `Device.argument_block`."""

    @abstractmethod
    def view(self, buffer: Buffer, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType) -> Any:
        """An array of the device's library over `buffer`, without a copy."""

    def borrow(self, buffer: Buffer, place: tuple[int, tuple[int, ...], tuple[int, ...], DType]) -> Any:
        """As `view`, for one call on a buffer that this stream has claimed. It may not keep the buffer alive."""
        return self.view(buffer, *place)

    @abstractmethod
    def adopt(self, array: Any, nbytes: int) -> Buffer:
        """The `nbytes` from the first element of one of the library's arrays, without a copy."""

    @abstractmethod
    def record(self) -> Event: ...

    @abstractmethod
    def wait(self, event: Any) -> None:
        """Make later work on this stream wait for `event`."""

    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def synchronize(self) -> None: ...


class KernelGraph(ABC):
    """Kernels that start in one call, and run in order. It keeps a copy of each one's arguments."""

    @abstractmethod
    def update(self, number: int) -> None:
        """Copy one kernel's argument block again. Launches that are already queued keep the old values."""

    @abstractmethod
    def launch(self, stream: Stream) -> None: ...


class Device(ABC):
    """The CPU, or one GPU."""

    name: str  # "cpu" or "cuda:N"
    kind: str  # "cpu" or "cuda"
    is_host: bool  # whether NumPy can work on its buffers where they are
    library: Any  # the module that runs what is not fused: NumPy or CuPy
    default_stream: Stream
    limit: int | None
    most_fields = 1  # of an interleaved array, whose writes share a kernel

    def is_usable(self) -> bool:
        """False for a GPU in a process forked after CUDA started."""
        return True

    def is_limited(self) -> bool:
        """Whether someone has asked for a limit on its memory."""
        return self.limit is not None

    def new_graph(self, launches: Sequence[tuple[Any, Geometry, Any, Any]]) -> KernelGraph:
        """Each is a function, its geometry and the two parts of its `argument_block`. The host has no graphs."""
        raise NotImplementedError

    def limit_changed(self) -> None:  # noqa: B027
        """Called when a lease begins or ends, which can change this process's share of the device's memory."""

    @abstractmethod
    def properties(self) -> dict[str, Any]: ...

    @abstractmethod
    def new_stream(self, handle: int | None = None) -> Stream:
        """A new stream, or a wrapper of another library's."""

    @abstractmethod
    def load(self, binary: bytes, name: str) -> Any: ...

    @abstractmethod
    def argument_block(self, nbytes: int) -> tuple[Any, Any]:
        """Writable memory for one kernel's arguments, and the handle to it that `Stream.launch` takes."""

    @abstractmethod
    def allocate_on_host(self, nbytes: int) -> Any:
        """An allocator of host memory that this device's kernels can address."""

    @abstractmethod
    def pinned_bytes(self) -> int:
        """Bytes held for staging copies, and for spilled buffers."""

    @abstractmethod
    def memory_in_use(self) -> tuple[int, int]:
        """Bytes in live buffers, and bytes of freed blocks kept for reuse."""

    @abstractmethod
    def release_cached(self) -> None: ...

    @abstractmethod
    def has_user_allocator(self) -> bool: ...

    @abstractmethod
    def set_allocator(self, allocator: Allocator | None) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...
