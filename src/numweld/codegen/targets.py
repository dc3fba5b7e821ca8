"""The back end of each device, loaded on first use so that `import numweld` loads neither LLVM nor NVRTC."""

from typing import Any

from numweld.codegen.backend import Backend
from numweld.runtime.device import Device

backends: dict[Device, Backend] = {}


def backend_for(device: Any) -> Backend:
    if device not in backends:
        if device.kind == "cpu":
            from numweld.codegen.cpu_backend import CpuBackend

            backends[device] = CpuBackend(device)
        else:
            from numweld.codegen.cuda_backend import CudaBackend

            major, minor = device.properties()["capability"]
            backends[device] = CudaBackend(device, 10 * major + minor)
    return backends[device]
