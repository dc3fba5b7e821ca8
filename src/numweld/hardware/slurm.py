"""Which GPUs Slurm has given to the job that this process runs in."""

import os

from numweld.hardware.nvml import Gpu, real_gpus


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or None


def allocated(gpus: list[Gpu]) -> list[Gpu]:
    """Those of `gpus` that the Slurm job may use; all of them outside Slurm.

    Slurm says so in CUDA_VISIBLE_DEVICES, but sets none for a job with no GPU, and scripts and containers replace it.
    """
    if job_id() is None:
        return gpus
    text = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS") or ""
    given = {int(entry) for entry in text.split(",") if entry.strip().isdecimal()}
    if not given:
        return gpus if {"CUDA_VISIBLE_DEVICES", "SLURM_GPUS_ON_NODE"} & os.environ.keys() else []
    # Slurm's ids count the whole node's GPUs. They are no guide where a cgroup hides the others, nor under MIG.
    if 0 < len(real_gpus()) <= len(given) or any(gpu.is_mig for gpu in gpus):
        return gpus
    return [gpu for gpu in gpus if gpu.index in given]
