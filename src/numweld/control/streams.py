"""`Stream` and `Event`. Arrays need no manual synchronisation: each buffer remembers the stream that used it last."""

from typing import Self

from numweld.control.devices import Device, entered
from numweld.control.protocols import ExternalStream
from numweld.errors import DeviceError
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.lazy.tape import tape
from numweld.runtime import device as runtime
from numweld.runtime import selection


def _issue(stream: runtime.Stream) -> None:
    """Launch what has been recorded on `stream`, so that what follows is ordered after it."""
    with lock:
        if tape.stream is stream:
            pending.compute_all(spare_expansions=True)


class Stream:
    """A queue of work on `device`, by default the current one. `with stream:` makes both current in this thread."""

    def __init__(self, device: str | int | None = None) -> None:
        self._stream = selection.device_named(Device(device)).new_stream()

    @classmethod
    def _of(cls, stream: runtime.Stream) -> Self:
        made = cls.__new__(cls)
        made._stream = stream
        return made

    @classmethod
    def current(cls) -> Self:
        return cls._of(selection.current_stream())

    @classmethod
    def from_external(cls, stream: ExternalStream, device: str | int | None = None) -> Self:
        """A stream of CuPy's or torch's, anything with `__cuda_stream__`, or a raw handle, which must outlive it."""
        handle: object
        if hasattr(stream, "__cuda_stream__"):
            handle = stream.__cuda_stream__()[1]
        else:
            handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if not isinstance(handle, int) or handle < 0:
            raise TypeError(f"Expected a CUDA stream or its handle, got {type(stream).__name__}.")
        made = selection.device_named(Device(device)).new_stream(handle)
        made.owner = stream
        return cls._of(made)

    @property
    def device(self) -> Device:
        return Device(self._stream.device.name)

    @property
    def handle(self) -> int:
        """The `cudaStream_t`; 0 on the CPU."""
        return self._stream.handle

    @property
    def done(self) -> bool:
        _issue(self._stream)
        return self._stream.done()

    def use(self) -> Self:
        """Make it, and its device, current in this thread."""
        selection.use(self._stream)
        return self

    def record(self, event: "Event | None" = None) -> "Event":
        """Record an event after all the work issued to this stream so far."""
        return (event or Event()).record(self)

    def wait(self, other: "Event | Stream") -> None:
        """Make later work on this stream wait for an event, or for all the work issued to another stream."""
        event = other.record() if isinstance(other, Stream) else other
        if not isinstance(event, Event):
            raise TypeError(f"A stream waits for an Event or a Stream, not for {type(other).__name__}.")
        if event._event is not None:
            self._stream.wait(event._event)

    def synchronize(self) -> None:
        _issue(self._stream)
        self._stream.synchronize()

    def __cuda_stream__(self) -> tuple[int, int]:
        _issue(self._stream)
        return 0, self.handle

    def __enter__(self) -> Self:
        entered.enter(self._stream)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if error is None:
                _issue(self._stream)
        finally:
            entered.leave()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other._stream is self._stream

    def __hash__(self) -> int:
        return id(self._stream)

    def __repr__(self) -> str:
        return f"<Stream {self.handle:#x} on {self._stream.device.name}>"


class Event:
    """A point in a stream's work. Until it is recorded, there is nothing to wait for."""

    def __init__(self) -> None:
        self._event: runtime.Event | None = None
        self._device: runtime.Device | None = None

    def record(self, stream: Stream | None = None) -> Self:
        """Record it after all the work issued to `stream`, by default the current one."""
        queue = selection.current_stream() if stream is None else stream._stream
        _issue(queue)
        self._event, self._device = queue.record(), queue.device
        return self

    @property
    def done(self) -> bool:
        return self._event is None or self._event.done()

    def synchronize(self) -> None:
        if self._event is not None:
            self._event.synchronize()

    def seconds_since(self, earlier: "Event") -> float:
        """The device's time from `earlier` to this event. It waits for both."""
        if self._event is None or earlier._event is None:
            raise DeviceError("The time between two events is known only once both have been recorded.")
        if self._device is not earlier._device:
            raise DeviceError("Events on two devices do not share a clock.")
        return self._event.seconds_since(earlier._event)
