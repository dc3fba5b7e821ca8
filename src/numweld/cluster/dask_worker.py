"""The plugin that prepares each Dask worker, including those that join later or are restarted."""

import functools
import os
from typing import Any

from distributed import WorkerPlugin
from tornado.ioloop import PeriodicCallback

from numweld import settings
from numweld.cluster import dask_chunks, device_choice
from numweld.errors import ClusterError
from numweld.lazy.lock import lock
from numweld.runtime import selection

_TRIM_EVERY = 100  # milliseconds
_CACHED_SHARE = 0.1  # of the worker's memory limit
_leases: dict[int, Any] = {}  # by process, for as long as it lives


class SetupPlugin(WorkerPlugin):  # type: ignore[misc]
    """`request` holds the keyword arguments for `lease`."""

    name = "numweld"

    def __init__(self, request: dict[str, Any], workers_per_host: dict[str, int]) -> None:
        self._request, self._workers_per_host = request, workers_per_host

    def setup(self, worker: Any) -> None:
        dask_chunks.register_distributed()
        if os.getpid() not in _leases:
            _leases[os.getpid()] = _choose_device(f"dask worker {worker.name}"[:200], self._request)
        device_choice.share_cores(
            self._workers_per_host.get(worker.ip, max(self._workers_per_host.values(), default=1))
        )
        if limit := worker.memory_manager.memory_limit:
            trim = PeriodicCallback(functools.partial(_trim, _CACHED_SHARE * limit), _TRIM_EVERY)
            worker.periodic_callbacks[self.name] = trim
            trim.start()

    def teardown(self, worker: Any) -> None:
        if trim := worker.periodic_callbacks.pop(self.name, None):
            trim.stop()


def _choose_device(name: str, request: dict[str, Any]) -> Any:
    """Tasks run in other threads, so the leased device must be the default of the whole process."""
    held = device_choice.lease_gpu(name, **request)
    if held is None or not selection.current.preferred:
        selection.default_device()  # it raises now if NUMWELD_DEVICE cannot be met
        return held
    asked, os.environ[settings.DEVICE.name] = settings.DEVICE.get(), held.devices[0]
    if (using := selection.default_device().name) != held.devices[0]:
        held.release()
        os.environ[settings.DEVICE.name] = asked
        raise ClusterError(
            f"{name} was given {held.devices[0]}, but has already run numweld on {using}. "
            "Call client.restart(), and prepare the workers before giving them work."
        )
    return held


def _trim(most: float) -> None:
    """Release cached blocks: Dask pauses a worker until spilling shrinks its process, which the cache would prevent."""
    cpu = selection.device_named("cpu")
    if cpu.memory_in_use()[1] > most and lock.try_acquire():
        try:
            cpu.release_cached()
        finally:
            lock.release()
