"""CUDA graphs: a stream's work is captured once, with the memory that it uses, and replayed in one call."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import cupy

from numweld.runtime import activity, out_of_memory
from numweld.runtime.cuda.device import Block, CudaDevice, CudaStream
from numweld.runtime.cuda.driver import check, driver
from numweld.runtime.device import Buffer, Stream

T = TypeVar("T")

_EXTERNAL = 1  # cudaEventRecordExternal: each replay records the event, instead of treating it as a graph edge.
_TIMED_REPEATS, _TIMED_ROUNDS = 6, 3


class _GraphBuffer(Buffer):
    __slots__ = ("spare",)
    spare: list[Any]

    def __del__(self) -> None:
        self.spare.append(self.memory)


class CaptureStream(CudaStream):
    """A stream for graph capture. It reuses freed buffers but never releases them: the graph keeps their addresses."""

    def __init__(self, device: Any) -> None:
        assert isinstance(device, CudaDevice)
        self._graph: Any = None
        self._replayed_on: Stream | None = None  # where it was last replayed, if not on itself
        self._spare: defaultdict[int, list[Any]] = defaultdict(list)
        self._events: list[Any] = []
        with device.default_stream:
            super().__init__(device, cupy.cuda.Stream(non_blocking=True))

    @property
    def _last(self) -> Stream:
        return self._replayed_on or self

    def claim(self, buffer: Buffer) -> None:
        super().claim(buffer)
        block = buffer
        while isinstance(block.memory, Buffer):
            block = block.memory
        if isinstance(block, Block):
            block.is_movable = False

    def can_move(self, buffer: Buffer) -> bool:
        return False

    def is_spilling(self) -> bool:
        return False  # a graph could not keep the copies that work in pieces runs on

    def with_room(self, attempt: Callable[[], T]) -> T:
        return out_of_memory.with_retry(self.device, None, attempt)

    def allocate(self, nbytes: int) -> Buffer:
        spare = self._spare[nbytes]
        if spare:
            memory = spare.pop()
        else:
            # Allocate on the default stream: CuPy's pool reuses a block only on its own stream, and this one is
            # temporary.
            with self.device.default_stream as home:
                memory = out_of_memory.with_retry(self.device, nbytes, lambda: self.device.allocate(nbytes))
                home.synchronize()
        buffer = _GraphBuffer(memory.ptr, nbytes, memory, self)
        buffer.spare = spare
        return buffer

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Capture the `with` block. Run the same work once first, since capture cannot compile, allocate or wait."""
        with self, _unwatched():
            check(driver.cuStreamBeginCapture(self.handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
            try:
                yield
            except BaseException:
                status, graph = driver.cuStreamEndCapture(self.handle)
                if not status:
                    driver.cuGraphDestroy(graph)
                raise
            graph = check(driver.cuStreamEndCapture(self.handle))
            try:
                self._graph = check(driver.cuGraphInstantiate(graph, 0))
            finally:
                driver.cuGraphDestroy(graph)

    def record_timestamp(self) -> None:
        """During capture: add an event that each replay records at this point."""
        self._events.append(cupy.cuda.Event())
        check(driver.cuEventRecordWithFlags(self._events[-1].ptr, self.handle, _EXTERNAL))

    def intervals(self) -> list[float]:
        """The seconds between consecutive timestamps in the latest replay. It waits for that replay."""
        self._last.synchronize()
        pairs = zip(self._events, self._events[1:], strict=False)
        return [cupy.cuda.get_elapsed_time(*pair) / 1000 for pair in pairs]

    def replay(self, stream: Stream) -> None:
        if stream is not self._last:
            stream.wait(self._last.record())
            self._replayed_on = None if stream is self else stream
        check(driver.cuGraphLaunch(self._graph, stream.handle))

    def __del__(self) -> None:
        try:
            self._last.synchronize()
            if self._graph is not None:
                driver.cuGraphExecDestroy(self._graph)
        except Exception:  # the device has faulted, or the interpreter is closing and this module's names have gone
            return


@contextmanager
def _unwatched() -> Iterator[None]:
    """Detach the watchers: captured work does not run, and a watcher's events or waits would break the capture."""
    watchers = activity.watchers.copy()
    activity.watchers.clear()
    try:
        yield
    finally:
        activity.watchers[:0] = watchers


def copy(stream: Stream, target: Buffer, source: Buffer) -> None:
    check(driver.cuMemcpyDtoDAsync(target.address, source.address, target.nbytes, stream.handle))


def seconds_for(work: Callable[[Stream], None], after: Stream) -> float:
    """The device time of a short piece of work, free of the time that Python takes to queue it."""
    after.synchronize()
    capture = CaptureStream(after.device)
    with capture:
        work(capture)
        with capture.capturing():
            capture.record_timestamp()
            for _ in range(_TIMED_REPEATS):
                work(capture)
            capture.record_timestamp()
        times = []
        for _ in range(_TIMED_ROUNDS):
            capture.replay(capture)
            times += capture.intervals()
    return min(times) / _TIMED_REPEATS
