"""The GPUs that a request may be given, whoever holds them now."""

import os
import re
from collections import Counter

from numweld import settings
from numweld.hardware import slurm
from numweld.hardware.gpus import Gpu, all_gpus, visible_gpus
from numweld.leases.request import Request


def seen_by(request: Request) -> list[Gpu]:
    """The GPUs that CUDA can show the request's process, in its order."""
    # A new process can be shown any GPU unless this one is restricted; under MIG that is more than this one sees.
    unrestricted = request.for_command and "CUDA_VISIBLE_DEVICES" not in os.environ
    return all_gpus() if unrestricted else visible_gpus()


def offered_among(seen: list[Gpu]) -> list[Gpu]:
    """Those that the inventory and Slurm allow."""
    machine = all_gpus()
    return slurm.allocated([gpu for gpu in seen if gpu in machine])


def why_none_is_offered(seen: list[Gpu]) -> str:
    if not (machine := all_gpus()):
        if settings.INVENTORY.get() is not None:
            return "NUMWELD_INVENTORY declares no GPU that is here."
        return "no NVIDIA GPU was found on this machine."
    if any(gpu in machine for gpu in seen):
        return f"Slurm gave job {slurm.job_id()!r} none of the GPUs in sight. Ask Slurm for some, as with --gpus."
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return f"CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']!r} hides every GPU that could be leased."
    return "CUDA shows this process none of the GPUs that NUMWELD_INVENTORY declares."


def suits(gpu: Gpu, request: Request) -> bool:
    return (
        (request.indices is None or gpu.index in request.indices)
        and (request.min_memory is None or (gpu.memory or 0) >= request.min_memory)
        and (request.kind is None or _is_kind(gpu.name, request.kind))
    )


def kinds_with_enough(gpus: list[Gpu], count: int) -> dict[str, str]:
    """By UUID, the kind of each GPU that is one of `count` or more alike."""
    numbers = Counter(gpu.name for gpu in gpus)
    return {gpu.uuid: gpu.name for gpu in gpus if numbers[gpu.name] >= count}


def _is_kind(name: str, kind: str) -> bool:
    """By whole words, so that an A100 is no A10. Case and spaces do not matter: "rtx4090" finds "RTX 4090"."""
    words = re.findall(r"[^\W_]+", name.lower())
    runs = {"".join(words[first:end]) for first in range(len(words)) for end in range(first + 1, len(words) + 1)}
    return runs.issuperset(re.findall(r"[^\W_]+", kind.lower()))
