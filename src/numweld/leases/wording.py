"""Puts leases into words: names made safe to print, and the reasons for a refusal."""

import pwd
import time

from numweld.hardware.gpus import Gpu
from numweld.hardware.nvml import ComputeProcess
from numweld.leases.records import Record
from numweld.leases.request import Request
from numweld.settings import format_size


def plain(text: str) -> str:
    """Text from another user, with whatever a terminal would act on spelt out instead."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def duration(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{int(seconds // length)} {unit}"
    return f"{max(0, int(seconds))} s"


def amount(count: int, memory: int | None) -> str:
    gpus = "1 GPU" if count == 1 else f"{count} GPUs"
    return gpus if memory is None else f"{format_size(memory)} on {'' if count == 1 else 'each of '}{gpus}"


def impossible(request: Request, offered: list[Gpu], parents: list[Record], usable: int) -> str:
    """Why a request could not be met even if all others left."""
    if parents:
        grants = {uuid: budget for parent in parents for uuid, budget in parent.gpus.items()}
        sizes = [grants[gpu.uuid] or gpu.memory for gpu in offered if gpu.uuid in grants]
        names = " and ".join(f'"{plain(parent.name)}"' for parent in parents)
        found = f"it runs under the lease {names}, which gives it {amount(len(sizes), None)}"
    else:
        sizes = [gpu.memory for gpu in offered]
        found = f"this process can use {amount(len(sizes), None)}"
    if request.memory is not None and usable < len(sizes):
        found += f" ({', '.join('unknown' if size is None else format_size(size) for size in sizes)})"
    return f"{_asked(request)}, which can never be met: {found}."


def shortage(
    request: Request,
    free: int,
    offered: list[Gpu],
    holders: list[Record],
    strangers: dict[str, list[ComputeProcess]],
    ahead: list[Record],
) -> str:
    """How many GPUs are free, and who has the rest."""
    lines = [f"{_asked(request)}, and {free} of {len(offered)} {'is' if free == 1 else 'are'} free."]
    for gpu in offered:
        uses = [f"held by {_job(holder, holder.gpus[gpu.uuid])}" for holder in holders if gpu.uuid in holder.gpus]
        uses += [f"busy with unleased {process_text(process)}" for process in strangers.get(gpu.uuid, ())]
        lines += [f"  GPU {gpu.index} ({plain(gpu.name)}): {use}" for use in uses]
    lines += [f"  Ahead in the queue: {_job(each, None)} for {amount(each.count, each.memory)}" for each in ahead]
    return "\n".join(lines)


def advice(request: Request) -> str:
    wait, memory, fallback = ("wait=SECONDS", 'memory="20GB"', 'fallback="cpu"')
    if request.for_command:
        wait, memory, fallback = ("--wait SECONDS", "--memory 20GB", "--fallback cpu")
    first = f"Gave up after {request.wait:g} s. Wait longer" if request.wait else "Queue"
    sharing = f" Jobs share a GPU if each of them has a budget, such as {memory}." if request.memory is None else ""
    return f"{first} with {wait}, or take the CPU with {fallback}.{sharing}"


def process_text(process: ComputeProcess) -> str:
    return f"process {process.pid}" + ("" if process.memory is None else f" ({format_size(process.memory)})")


def _asked(request: Request) -> str:
    return f'"{plain(request.name)}" asked for {amount(request.count, request.memory)}'


def _job(record: Record, budget: int | None) -> str:
    facts = [plain(user_name(record.uid)), f"pid {record.pid}", duration(time.time() - record.since)]
    if budget is not None:
        facts.append(format_size(budget))
    return f'"{plain(record.name)}" ({", ".join(facts)})'
