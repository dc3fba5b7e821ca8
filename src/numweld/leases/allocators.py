"""Tells the memory allocators of CuPy, JAX and TensorFlow a lease's budget, in the variables that they read."""

import os

from numweld.hardware.gpus import Gpu
from numweld.hardware.nvml import real_gpus


def budget_environment(budget: int, gpus: list[Gpu]) -> dict[str, str]:
    variables = {
        "CUPY_GPU_MEMORY_LIMIT": str(budget),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Otherwise TensorFlow takes nearly the whole card when it starts.
        "TF_PER_DEVICE_MEMORY_LIMIT_MB": str(max(1, budget // 2**20)),
    }
    # JAX takes one fraction for all of its cards, of their true size, which an inventory may understate.
    real = {gpu.uuid: gpu for gpu in real_gpus()}
    if largest := max(real.get(gpu.uuid, gpu).memory or 0 for gpu in gpus):
        # Only newer versions know the short name, and they refuse to start if both are set.
        name = (
            "XLA_CLIENT_MEM_FRACTION" if "XLA_CLIENT_MEM_FRACTION" in os.environ else "XLA_PYTHON_CLIENT_MEM_FRACTION"
        )
        variables[name] = f"{min(budget / largest, 1):.6f}"
    return variables
