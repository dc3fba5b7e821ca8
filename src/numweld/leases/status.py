"""The whole machine's GPUs, holders and queue as plain data, which is also the output of `numweld ps --json`."""

import time
from typing import Any

from numweld.hardware import nvml
from numweld.hardware.gpus import Gpu, all_gpus
from numweld.hardware.processes import lineage, owner, pid_namespace
from numweld.leases import placement
from numweld.leases.folder import existing_folder
from numweld.leases.records import Record
from numweld.leases.schedule import Schedule, is_suspended, queue_of, takes_its_turn
from numweld.leases.unleased import unleased_processes
from numweld.leases.wording import user_name

VERSION = 1


def machine_status() -> dict[str, Any]:
    """Sizes are in bytes and times in seconds; what is unknown is None. Takes no lock and changes nothing."""
    return _Snapshot().status()


class _Snapshot:
    def __init__(self) -> None:
        self._gpus = all_gpus()
        self._records: list[Record] = []
        with existing_folder() as folder:
            if folder is not None:
                self._records = folder.records()
            self._now = time.time()
            self._holders, self._queue = placement.holders_of(self._records), queue_of(self._records, self._now)
            self._touched = {each.id: folder.touched(each) for each in self._holders if folder and each.is_touched}
            self._active = {each.id for each in self._queue if folder and takes_its_turn(each, folder, self._now)}
        self._loads = {gpu.uuid: nvml.load(gpu) for gpu in self._gpus}
        self._unleased = {gpu.uuid: unleased_processes(gpu, self._records) for gpu in self._gpus}
        self._schedule = Schedule(self._holders, lambda uuid: bool(self._unleased.get(uuid)), self._now)
        self._schedule.add(self._queue, lambda waiter: waiter.id in self._active)

    def status(self) -> dict[str, Any]:
        on_the_cpu = [record for record in self._records if record.state == "holding" and not record.gpus]
        return {
            "version": VERSION,
            "gpus": [self._gpu(gpu) for gpu in self._gpus],
            "queue": [self._waiter(waiter) for waiter in self._queue],
            "cpu": [self._running(record) for record in sorted(on_the_cpu, key=lambda record: record.since)],
        }

    def _gpu(self, gpu: Gpu) -> dict[str, Any]:
        holders, unleased = [each for each in self._holders if gpu.uuid in each.gpus], self._unleased[gpu.uuid]
        return {
            "index": gpu.index,
            "uuid": gpu.uuid,
            "name": gpu.name,
            "memory": gpu.memory,
            "memory_used": nvml.memory_used(gpu),
            "load": self._loads[gpu.uuid],
            "holders": [self._holder(holder, gpu, holders) for holder in holders],
            "kept_for": None if placement.total_budget(holders, gpu.uuid) is None else self._kept_for(gpu),
            "unleased": None if unleased is None else [_process(process) for process in unleased],
        }

    def _kept_for(self, gpu: Gpu) -> dict[str, Any] | None:
        for claim in self._schedule.claims:
            if claim.state == "waiting" and gpu.uuid in claim.gpus:
                return self._job(claim) | {
                    "needed_in": round(self._schedule.needed_at.get(claim.id, self._now) - self._now, 3)
                }
        return None

    def _holder(self, holder: Record, gpu: Gpu, holders: list[Record]) -> dict[str, Any]:
        parents = placement.parents_of(holder.ancestors, holders)
        loads, touched = [self._loads.get(uuid) for uuid in holder.gpus], self._touched.get(holder.id)
        return self._running(holder) | {
            "memory": holder.gpus[gpu.uuid],
            "within": parents[0].name if parents else None,
            "memory_used": _memory_used(holder, gpu),
            "idle": None if touched is None or None in loads else 0 if any(loads) else self._since(touched),
        }

    def _running(self, record: Record) -> dict[str, Any]:
        return self._job(record) | {"stopped": is_suspended(record)}

    def _waiter(self, waiter: Record) -> dict[str, Any]:
        return self._job(waiter) | {
            "stopped": waiter.id not in self._active,
            "gpus": waiter.count,
            "memory": waiter.memory,
        }

    def _job(self, record: Record) -> dict[str, Any]:
        return {
            "id": record.job,
            "name": record.name,
            "user": user_name(record.uid),
            "pid": record.pid,
            "command": record.command,
            "age": self._since(record.since),
            "timeout": record.timeout,
        }

    def _since(self, moment: float) -> float:
        return round(max(0.0, self._now - moment), 3)


def _memory_used(holder: Record, gpu: Gpu) -> int | None:
    """A holder's processes are known by their descent, so only if all on the GPU can be seen from here."""
    processes = nvml.compute_processes(gpu)
    if processes is None or holder.namespace != pid_namespace() or not lineage(holder.pid):
        return None
    lineages = [lineage(process.pid) for process in processes]
    sizes = [process.memory for process, line in zip(processes, lineages, strict=True) if holder.pid in line]
    return sum(size or 0 for size in sizes) if all(lineages) and None not in sizes else None


def _process(process: nvml.ComputeProcess) -> dict[str, Any]:
    uid = owner(process.pid)
    return {"pid": process.pid, "user": None if uid is None else user_name(uid), "memory": process.memory}
