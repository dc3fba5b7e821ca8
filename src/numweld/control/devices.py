"""`Device`: the CPU or a GPU, and the way to make one current."""

import builtins
import threading
from contextlib import ExitStack
from typing import NotRequired, Self, TypedDict, cast

from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.lazy.tape import tape
from numweld.runtime import selection
from numweld.runtime.device import Stream


class Properties(TypedDict):
    name: str
    memory: int
    processors: int
    capability: NotRequired[tuple[int, int]]


class _Entered(threading.local):
    """This thread's stack of open `with device:` and `with stream:` blocks."""

    def __init__(self) -> None:
        self.blocks: list[ExitStack] = []

    def enter(self, stream: Stream) -> None:
        block = ExitStack()
        block.enter_context(selection.using(stream))
        self.blocks.append(block)

    def leave(self) -> None:
        self.blocks.pop().close()


entered = _Entered()


class Device(str):
    """`Device("cuda:1")`, `Device(1)` or `Device("cpu")`; `Device()` is the current one. It equals its name."""

    __slots__ = ()

    def __new__(cls, name: str | int | None = None) -> Self:
        if name is None:
            return super().__new__(cls, selection.current_stream().device.name)
        return super().__new__(cls, selection.device_named(f"cuda:{name}" if isinstance(name, int) else str(name)).name)

    @classmethod
    def list(cls) -> builtins.list[Self]:
        """The CPU, then each GPU that this process can use. It starts no context on them."""
        names = ["cpu", *(f"cuda:{ordinal}" for ordinal in range(selection.gpu_count()))]
        return [str.__new__(cls, name) for name in names]

    @classmethod
    def current(cls) -> Self:
        return cls()

    @property
    def name(self) -> str:
        return str(self)

    @property
    def kind(self) -> str:
        """ "cpu" or "cuda"."""
        return self.partition(":")[0]

    @property
    def properties(self) -> Properties:
        """Its product `name`, its `memory` in bytes and its `processors`; for a GPU, its compute `capability`."""
        return cast(Properties, selection.device_named(self).properties())

    def use(self) -> Self:
        """Make it this thread's current device, where new arrays go."""
        selection.use(selection.stream_on(selection.device_named(self)))
        return self

    def synchronize(self) -> None:
        """Run its pending work, and wait for all its streams."""
        device = selection.device_named(self)
        with lock:
            if tape.stream is not None and tape.stream.device is device:
                pending.compute_all(spare_expansions=False)
        device.synchronize()

    def __enter__(self) -> Self:
        entered.enter(selection.stream_on(selection.device_named(self)))
        return self

    def __exit__(self, *exception: object) -> None:
        entered.leave()

    def __repr__(self) -> str:
        return f"Device({str(self)!r})"
