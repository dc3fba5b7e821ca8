"""A named process with a lease, which runs calls under deadlines and is replaced when one hangs or crashes."""

import os
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

from numweld.leases import acquire_for_command
from numweld.leases.request import LeaseOptions
from numweld.tasks.serialization import pickled_call
from numweld.tasks.supervisor import Supervisor
from numweld.tasks.watchdog import checked_limit

if TYPE_CHECKING:
    from numweld.models import Model

T = TypeVar("T")


class Worker:
    """Leases `gpus` GPUs, or the CPU where there is none, and starts a process on them.

    The other arguments are those of `numweld.lease`. The lease lasts until `close()`, through any number of
    fresh processes. Calls from several threads take turns.
    """

    def __init__(self, name: str, gpus: int | str | None = None, **request: Unpack[LeaseOptions]) -> None:
        self._supervisor = Supervisor(acquire_for_command(name, gpus, **request))
        self.name = name
        self.devices = self._supervisor.lease.devices  # as the worker's process numbers them
        self._close = weakref.finalize(self, self._supervisor.close)
        try:
            with self._supervisor.exclusive():
                pass
        except BaseException:
            self.close()
            raise

    @property
    def pid(self) -> int | None:
        """The id of the present process; None once it has ended, until the next call starts another."""
        return self._supervisor.pid

    def call(self, function: Callable[..., T], /, *args: object, timeout: float | None = None, **kwargs: object) -> T:
        """Run `function(*args, **kwargs)` in the worker, and return its value or raise its exception.

        After `timeout` seconds, `TaskTimeout` is raised; if the process dies, `TaskCrash`. Either carries a `report`.
        """
        limit = checked_limit(timeout)
        if not callable(function):
            raise TypeError(f"call() takes a function and then its arguments, but got a {type(function).__name__}")
        task = f"{getattr(function, '__name__', type(function).__name__)}()"
        payload = pickled_call(task, function, args, kwargs)
        with self._supervisor.exclusive() as process:
            return process.call(task, payload, limit)

    def load(
        self,
        source: str | os.PathLike[str],
        *,
        engine: str = "auto",
        dtype: str | None = None,
        provider: str | None = None,
        provider_options: Mapping[str, object] | None = None,
        timeout: float | None = 600,
    ) -> "Model":
        """Load an ONNX model into the worker. `timeout` limits that, and the preparing for each new input shape."""
        # Every worker's process imports this module, and most have no use for models.
        from numweld.models.hub import locate
        from numweld.models.model import Model
        from numweld.models.session import LoadOptions
        from numweld.tasks.remote_model import RemoteModel

        choice, limit = LoadOptions(engine, dtype, provider, dict(provider_options or {})), checked_limit(timeout)
        return Model(RemoteModel(self, self._supervisor, locate(source), choice, limit))

    def close(self) -> None:
        """End the process and its children, and release the lease. Doing so twice does nothing."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Worker {self.name!r} on {', '.join(self.devices)}{'' if self._close.alive else ', closed'}>"
