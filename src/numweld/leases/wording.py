"""Puts leases into words: names made safe to print, amounts and durations."""

import pwd
import time

from numweld.hardware.nvml import ComputeProcess
from numweld.leases.records import Record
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
    return f"{seconds:.1f} s" if 0.05 <= seconds < 0.95 else f"{max(0, round(seconds))} s"


def amount(count: int | None, memory: int | None) -> str:
    gpus = "1 GPU" if count == 1 else f"{'all' if count is None else count} GPUs"
    return gpus if memory is None else f"{format_size(memory)} on {'' if count == 1 else 'each of '}{gpus}"


def job_text(record: Record, budget: int | None = None) -> str:
    facts = [plain(user_name(record.uid)), f"pid {record.pid}", duration(time.time() - record.since)]
    if budget is not None:
        facts.append(format_size(budget))
    if record.job is not None:
        facts.append(f"job {record.job}")
    return f'"{plain(record.name)}" ({", ".join(facts)})'


def process_text(process: ComputeProcess) -> str:
    return f"process {process.pid}" + ("" if process.memory is None else f" ({format_size(process.memory)})")


def ending_text(state: str, status: int | None) -> str:
    if state != "failed" or status is None:
        return state
    return f"failed ({status})" if status > 0 else f"failed (signal {-status})"
