"""`dask_client`: start a local Dask cluster, or prepare the workers of an existing one, with a leased GPU each."""

import numbers
from collections import Counter
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from numweld import cgroups, settings
from numweld.cluster import dask_chunks, extras
from numweld.hardware import gpus

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy import Cluster

_CORES_PER_WORKER = 4


def dask_client(
    existing: "Client | Cluster | str | None" = None,
    *,
    memory: str | int | None = None,
    wait: float | None = None,
    **options: object,
) -> "Client":
    """A `distributed.Client` whose workers each lease a GPU or take the CPU, and exchange numweld's arrays.

    `existing` is a client, a cluster or a scheduler's address. Without one, a `LocalCluster` is started with
    `options`, and closed with the client. `memory` and `wait` are as for `numweld.lease`.
    """
    distributed = extras.dask("distributed")
    from numweld.cluster.dask_worker import SetupPlugin

    if existing is not None and options:
        raise TypeError(f"{', '.join(options)} can be given only to start a new cluster, not with an existing one.")
    if memory is not None:
        settings.parse_size(memory)
    dask_chunks.register_distributed()
    with ExitStack() as on_failure:
        if isinstance(existing, distributed.Client):
            client = existing
        else:
            client = distributed.Client(**_local(options)) if existing is None else distributed.Client(existing)
            on_failure.callback(client.close)
        workers_per_host = Counter(map(distributed.comm.get_address_host, client.nthreads()))
        plugin = SetupPlugin({"memory": memory, "wait": wait}, dict(workers_per_host))
        try:
            client.register_plugin(plugin)
        except Exception:
            with suppress(Exception):  # or it would keep new workers from starting
                client.unregister_worker_plugin(plugin.name)
            raise
        on_failure.pop_all()
    return client


def _local(options: dict[str, Any]) -> dict[str, Any]:
    """One worker for each GPU, with no more chunks in memory than fit on it, and no port that others can reach."""
    visible = [] if settings.DEVICE.get() == "cpu" else [gpu for gpu in gpus.visible_gpus() if gpu in gpus.all_gpus()]
    workers = options.get("n_workers", len(visible) or max(1, cgroups.usable_cores() // _CORES_PER_WORKER))
    if not isinstance(workers, numbers.Integral) or workers < 0:
        raise ValueError(f"n_workers is a whole number, not {workers!r}.")
    smallest = min((gpu.memory for gpu in visible if gpu.memory), default=None)
    fits = smallest is not None and smallest * int(workers) < cgroups.usable_memory()
    return {
        "n_workers": workers,
        "threads_per_worker": 1,  # one kernel runs at a time, on the whole device
        "memory_limit": smallest if fits else "auto",
        "host": None if "interface" in options else "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": options.get("dashboard_address") is not None},
    } | options
