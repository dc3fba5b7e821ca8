"""CuPy's `Device`, `Stream` and `Event` over numweld's own, so that they run pending work, and serve on the CPU too."""

import operator
from typing import Any, Self

from numweld.control import devices, memory, streams
from numweld.errors import DeviceError
from numweld.runtime import selection
from numweld.scripts.cupy_api.provider import cupy_for, has_gpu


class Device(devices.Device):
    """On the CPU there is one, and its number is 0."""

    __slots__ = ()

    def __new__(cls, device: Any = None) -> Self:
        if device is None or isinstance(device, str):
            return super().__new__(cls, device)
        number = operator.index(device)
        return super().__new__(cls, number if has_gpu() or number else "cpu")

    @property
    def id(self) -> int:
        return int(self.partition(":")[2] or 0)

    @property
    def mem_info(self) -> tuple[int, int]:
        """Free and total bytes."""
        self.synchronize()
        if has_gpu():
            return self.__cupy_original__().mem_info
        stats = memory.stats(self)
        return stats.total - stats.used, stats.total

    def use(self) -> Self:
        if has_gpu():
            self.__cupy_original__().use()
        return super().use()

    def __cupy_original__(self) -> Any:
        return cupy_for("This use of a cupy.cuda.Device").cuda.Device(self.id)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__cupy_original__(), name)

    def __int__(self) -> int:
        return self.id

    def __repr__(self) -> str:
        return f"<CUDA Device {self.id}>" if has_gpu() else "<CPU Device 0>"

    __str__ = str.__str__


class Event(streams.Event):
    def __init__(self, block: bool = False, disable_timing: bool = False, interprocess: bool = False) -> None:
        super().__init__()

    def record(self, stream: Any = None) -> Self:
        return super().record(stream and stream._own)

    @property
    def ptr(self) -> int:
        return self.__cupy_original__().ptr

    def __cupy_original__(self) -> Any:
        cupy_for("This use of a cupy.cuda.Event")
        if self._event is None:
            raise DeviceError("This event has not been recorded yet, so CUDA does not know it.")
        return self._event.event  # type: ignore[attr-defined]


class Stream:
    null: "Stream"
    ptds: "Stream"

    def __init__(self, null: bool = False, non_blocking: bool = False, ptds: bool = False, **options: Any) -> None:
        self._made: streams.Stream | None = None  # None for the default stream of whichever device is current
        if not (null or ptds) and has_gpu():
            with selection.current_stream():
                theirs = cupy_for("A stream").cuda.Stream(non_blocking=non_blocking, **options)
            self._made = streams.Stream.from_external(theirs)
        elif not (null or ptds):
            self._made = streams.Stream()

    @classmethod
    def _of(cls, own: streams.Stream) -> Self:
        stream = cls(null=True)
        stream._made = own
        return stream

    @classmethod
    def from_external(cls, stream: Any) -> Self:
        return cls._of(streams.Stream.from_external(stream))

    @property
    def _own(self) -> streams.Stream:
        return self._made or streams.Stream._of(selection.current_stream().device.default_stream)

    @property
    def _queue(self) -> Any:
        return self._own._stream

    @property
    def ptr(self) -> int:
        return self._own.__cuda_stream__()[1]

    @property
    def done(self) -> bool:
        return self._own.done

    def use(self) -> Self:
        self._own.use()
        return self

    def synchronize(self) -> None:
        self._own.synchronize()

    def record(self, event: Event | None = None) -> Event:
        return (event or Event()).record(self)

    def wait_event(self, event: Event) -> None:
        self._own.wait(event)

    def begin_capture(self, mode: Any = None) -> None:
        raise DeviceError("numweld defers work, so a stream cannot capture it. Run this script without --cupy.")

    def __cuda_stream__(self) -> tuple[int, int]:
        return self._own.__cuda_stream__()

    def __cupy_original__(self) -> Any:
        cupy_for("This use of a cupy.cuda.Stream")
        self.__cuda_stream__()  # launches what is pending on it
        return self._queue.library_stream

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.__cupy_original__(), name)

    def __enter__(self) -> Self:
        self._own.__enter__()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._own.__exit__(kind, error, traceback)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other._own == self._own

    def __hash__(self) -> int:
        return hash(self._own)


Stream.null = Stream.ptds = Stream(null=True)


def get_current_stream(device_id: int = -1) -> Stream:
    with Device(None if device_id == -1 else device_id):
        return Stream._of(streams.Stream.current())


def get_elapsed_time(start_event: Event, end_event: Event) -> float:
    """In milliseconds."""
    return 1000 * end_event.seconds_since(start_event)


STREAM = {
    "Stream": Stream,
    "Event": Event,
    "ExternalStream": lambda ptr, device_id=-1: Stream.from_external(ptr),
    "get_current_stream": get_current_stream,
    "get_elapsed_time": get_elapsed_time,
}
DEVICE = {"Device": Device, "get_device_id": lambda: Device().id}
RUNTIME = {
    "deviceSynchronize": lambda: Device().synchronize(),
    "getDevice": lambda: Device().id,
    "getDeviceCount": lambda: selection.gpu_count() if has_gpu() else 1,
    "memGetInfo": lambda: Device().mem_info,
    "setDevice": lambda device: Device(device).use() and None,
}
