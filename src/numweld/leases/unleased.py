"""Tells which of the processes on a GPU are there without a lease."""

import os

from numweld.hardware import nvml
from numweld.hardware.gpus import Gpu, visible_gpus
from numweld.hardware.nvml import ComputeProcess
from numweld.hardware.processes import lineage, ordinals_in_use, pid_namespace
from numweld.leases.records import Record

# A CUDA context with the usual libraries loaded fits in this. A former holder with more has left arrays behind.
_MOST_WHEN_IDLE = 2 * 2**30


def unleased_processes(gpu: Gpu, records: list[Record]) -> list[ComputeProcess] | None:
    """The compute processes that no lease accounts for, or None if that cannot be told."""
    processes = nvml.compute_processes(gpu)
    return None if processes is None else _unaccounted(gpu, processes, records)


def busy_with_others(gpu: Gpu, records: list[Record]) -> list[ComputeProcess]:
    """The unleased processes that keep this process off a GPU: all but itself and those that started it."""
    processes = nvml.compute_processes(gpu)
    if not processes:
        return []
    pid, here = os.getpid(), pid_namespace()
    # This process is excused below, whatever its size, and must not be excused twice.
    records = [each for each in records if (each.state, each.pid, each.namespace) != ("idle", pid, here)]
    family = {pid, *lineage(pid)}
    others = [process for process in _unaccounted(gpu, processes, records) or () if process.pid not in family]
    if others and all(process.pid != pid for process in processes) and gpu.uuid in gpus_in_use():
        others.pop()  # In a container, one of them is this process, under an id that it does not know.
    return others


def gpus_in_use() -> list[str]:
    """The UUIDs of the GPUs on which this process has a CUDA context."""
    ordinals = ordinals_in_use()
    return [gpu.uuid for ordinal, gpu in enumerate(visible_gpus()) if ordinal in ordinals] if ordinals else []


def _unaccounted(gpu: Gpu, processes: list[ComputeProcess], records: list[Record]) -> list[ComputeProcess] | None:
    here = pid_namespace()
    holders = [record for record in records if record.state == "holding" and gpu.uuid in record.gpus]
    left = list(processes)
    if holders and processes:
        # A holder's processes are known by their descent, which shows neither across a container's
        # wall nor once the process that took the lease has been killed.
        lineages = [lineage(process.pid) for process in processes]
        if not all(lineages) or not all(holder.namespace == here and lineage(holder.pid) for holder in holders):
            return None
        pids = {holder.pid for holder in holders}
        left = [process for process, line in zip(processes, lineages, strict=True) if pids.isdisjoint(line)]
    listed = {process.pid for process in processes}
    for record in records:
        if record.state == "idle" and gpu.uuid in record.gpus:
            small = [process for process in left if (process.memory or 0) <= _MOST_WHEN_IDLE]
            if record.namespace == here and record.pid in listed:
                small = [process for process in small if process.pid == record.pid]
            if small:
                left.remove(small[0])
    return left
