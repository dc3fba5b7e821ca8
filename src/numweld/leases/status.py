"""The whole machine's GPUs, holders and queue as plain data, which is also the output of `numweld ps --json`."""

import time
from typing import Any

from numweld.hardware import nvml
from numweld.hardware.gpus import Gpu, all_gpus
from numweld.hardware.processes import owner
from numweld.leases import placement
from numweld.leases.folder import live_records
from numweld.leases.records import Record
from numweld.leases.unleased import unleased_processes
from numweld.leases.wording import user_name

VERSION = 1


def machine_status() -> dict[str, Any]:
    """Sizes are in bytes and ages in seconds; what is unknown is None. Takes no lock and changes nothing."""
    gpus = all_gpus()
    records = live_records() if gpus else []
    now = time.time()
    queue = [_job(each, now) | {"gpus": each.count, "memory": each.memory} for each in placement.queue_of(records, now)]
    return {"version": VERSION, "gpus": [_gpu(gpu, records, now) for gpu in gpus], "queue": queue}


def _gpu(gpu: Gpu, records: list[Record], now: float) -> dict[str, Any]:
    holders = [holder for holder in placement.holders_of(records) if gpu.uuid in holder.gpus]
    unleased = unleased_processes(gpu, records)
    return {
        "index": gpu.index,
        "uuid": gpu.uuid,
        "name": gpu.name,
        "memory": gpu.memory,
        "memory_used": nvml.memory_used(gpu),
        "load": nvml.load(gpu),
        "holders": [_holder(holder, gpu, holders, now) for holder in holders],
        "unleased": None if unleased is None else [_process(process) for process in unleased],
    }


def _holder(holder: Record, gpu: Gpu, holders: list[Record], now: float) -> dict[str, Any]:
    parents = placement.parents_of(holder.ancestors, holders)
    return _job(holder, now) | {"memory": holder.gpus[gpu.uuid], "within": parents[0].name if parents else None}


def _job(record: Record, now: float) -> dict[str, Any]:
    age = round(max(0.0, now - record.since), 3)
    return {"name": record.name, "user": user_name(record.uid), "pid": record.pid, "age": age}


def _process(process: nvml.ComputeProcess) -> dict[str, Any]:
    uid = owner(process.pid)
    return {"pid": process.pid, "user": None if uid is None else user_name(uid), "memory": process.memory}
