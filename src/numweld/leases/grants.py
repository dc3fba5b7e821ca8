"""Turns a request into a lease: on GPUs, or on the CPU with the reason why."""

import logging
import os

from numweld import settings
from numweld.hardware.gpus import Gpu, all_gpus, visible_gpus
from numweld.leases.folder import location, open_folder
from numweld.leases.lease import Lease, inherited
from numweld.leases.queueing import UnavailableError, take
from numweld.leases.request import Request, checked_request
from numweld.leases.wording import plain

_log = logging.getLogger("numweld.leases")


def acquire(
    name: str, gpus: int = 1, *, memory: str | int | None = None, wait: float | None = None, fallback: str | None = None
) -> Lease:
    """Lease GPUs for this process, or raise `LeaseError` saying who has them.

    `memory` asks for that much of each GPU instead of all of it. `wait` queues for so many seconds.
    `fallback="cpu"` takes the CPU in place of the error.
    """
    return _grant(checked_request(name, gpus, memory, wait, fallback, for_command=False))


def acquire_for_command(
    name: str, gpus: int = 1, *, memory: str | int | None = None, wait: float | None = None, fallback: str | None = None
) -> Lease:
    """As `acquire`, for a process yet to start: devices are numbered as it will see them, and errors name flags."""
    return _grant(checked_request(name, gpus, memory, wait, fallback, for_command=True))


def _grant(request: Request) -> Lease:
    if request.count == 0:
        return _on_cpu(request, "it asked for no GPU.", logging.INFO)
    machine = all_gpus()
    # A new process can be shown any GPU unless this one is restricted; under MIG that is more than this one sees.
    unrestricted = request.for_command and "CUDA_VISIBLE_DEVICES" not in os.environ
    visible = machine if unrestricted else visible_gpus()
    offered = [gpu for gpu in visible if gpu in machine]
    if not offered:
        return _on_cpu(request, _why_none(machine), logging.WARNING)
    try:
        with open_folder(location()) as folder:
            entry = take(folder, request, offered, inherited())
    except UnavailableError as error:
        if not request.falls_back:
            raise
        return _on_cpu(request, error.reason, logging.WARNING)
    granted = [gpu for gpu in offered if gpu.uuid in entry.record.gpus]
    numbering = granted if request.for_command else visible
    devices = {f"cuda:{numbering.index(gpu)}": gpu for gpu in granted}
    return Lease(request.name, devices, entry, own_use=not request.for_command)


def _on_cpu(request: Request, reason: str, level: int) -> Lease:
    _log.log(level, '"%s" runs on the CPU: %s', plain(request.name), reason)
    return Lease(request.name, {}, None, reason=reason)


def _why_none(machine: list[Gpu]) -> str:
    if not machine:
        declared = settings.INVENTORY.get() is not None
        return (
            "NUMWELD_INVENTORY declares no GPU that is here."
            if declared
            else "no NVIDIA GPU was found on this machine."
        )
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return f"CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']!r} hides every GPU that could be leased."
    return "CUDA shows this process none of the GPUs that NUMWELD_INVENTORY declares."
