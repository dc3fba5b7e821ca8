"""Decides where a script will run, and leases that."""

import logging
import os
from typing import Any

from numweld import settings
from numweld.errors import DeviceError
from numweld.hardware import gpus as hardware
from numweld.hardware.cuda_packages import missing_extra
from numweld.hardware.visibility import environment_showing
from numweld.leases import Lease, acquire_for_command

_log = logging.getLogger("numweld.leases")


def lease_for_script(name: str, gpus: int | str | None, **request: Any) -> tuple[Lease, dict[str, str]]:
    """A lease that honours NUMWELD_DEVICE, and the variables to add for the script. `request` is as for any lease."""
    settings.check_all()
    asked = settings.DEVICE.get()
    on_cpu = Lease(name, {}, None), {settings.DEVICE.name: "cpu"}
    if asked == "cpu" or gpus == 0:
        os.environ[settings.DEVICE.name] = "cpu"  # Either way the CPU was named, so the script fuses from the start.
        return on_cpu
    demand = f"NUMWELD_DEVICE asks for {asked}"
    if asked == "auto" and request.get("fallback") == "none":
        asked, demand = "cuda", "--fallback none rules out the CPU"
    may_take_cpu = asked == "auto" or request.get("fallback") == "cpu"
    if problem := _obstacle(asked):
        if not may_take_cpu:
            raise DeviceError(f"{demand}, but {problem}")
        if hardware.all_gpus():
            _log.warning("%s", problem)
        return on_cpu
    if ":" in asked:
        asked = _narrow_to(asked, gpus or len(request.get("index") or [0]))
    lease = acquire_for_command(name, gpus, **request)
    return lease, {settings.DEVICE.name: asked if lease.reason is None else "cpu"}


def _obstacle(asked: str) -> str | None:
    if hardware.has_real_gpu():
        command = missing_extra()
        return command and f"the GPU cannot be used until the CUDA packages are installed: {command}"
    if asked != "auto" or not hardware.all_gpus():
        return "this process sees no NVIDIA GPU. Try `numweld doctor`."
    return None  # They are hidden, which the lease will say, or only declared.


def _narrow_to(asked: str, gpus: int | str) -> str:
    """`cuda:N` names one of the machine's GPUs, or one within a lease of several. Gives its name in the script."""
    ordinal, visible = int(asked.partition(":")[2]), hardware.visible_gpus()
    count = len(visible) if gpus in (1, "all") else int(gpus)
    if ordinal >= count:
        raise DeviceError(
            f"NUMWELD_DEVICE asks for {asked}, but the last GPU that the script could see is cuda:{count - 1}."
        )
    if gpus != 1:
        return asked
    os.environ.update(environment_showing([visible[ordinal]]))
    return "cuda:0"
