"""A named process with a lease, which runs calls under deadlines and is replaced when one hangs or crashes."""

import weakref
from collections.abc import Callable
from typing import Any, Self, TypeVar

from numweld.leases import acquire_for_command
from numweld.tasks.parcels import packed_call
from numweld.tasks.supervisor import Supervisor
from numweld.tasks.watchdog import checked_limit

T = TypeVar("T")


class Worker:
    """Leases `gpus` GPUs, or the CPU where there is none, and starts a process on them.

    `memory`, `wait` and `fallback` are those of `numweld.lease`. The lease lasts until `close()`, through any number of
    fresh processes. Calls from several threads take turns.
    """

    def __init__(
        self,
        name: str,
        gpus: int = 1,
        *,
        memory: str | int | None = None,
        wait: float | None = None,
        fallback: str | None = None,
    ) -> None:
        self._supervisor = Supervisor(acquire_for_command(name, gpus, memory=memory, wait=wait, fallback=fallback))
        self.name = name
        self.devices = self._supervisor.lease.devices  # as the worker's process numbers them
        self._close = weakref.finalize(self, self._supervisor.close)
        try:
            with self._supervisor.turn():
                pass
        except BaseException:
            self.close()
            raise

    @property
    def pid(self) -> int | None:
        """The id of the present process; None once it has ended, until the next call starts another."""
        return self._supervisor.pid

    def call(self, function: Callable[..., T], /, *args: Any, timeout: float | None = None, **kwargs: Any) -> T:
        """Run `function(*args, **kwargs)` in the worker, and return its value or raise its exception.

        After `timeout` seconds, `TaskTimeout` is raised; if the process dies, `TaskCrash`. Either carries a `report`.
        """
        limit = checked_limit(timeout)
        if not callable(function):
            raise TypeError(f"call() takes a function and then its arguments, but got a {type(function).__name__}")
        task = f"{getattr(function, '__name__', type(function).__name__)}()"
        parcel = packed_call(task, function, args, kwargs)
        with self._supervisor.turn() as process:
            return process.call(task, parcel, limit)

    def close(self) -> None:
        """End the process and its children, and release the lease. Doing so twice does nothing."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Worker {self.name!r} on {', '.join(self.devices)}{'' if self._close.alive else ', closed'}>"
