"""The back end of each device, loaded on first use so that `import numweld` loads neither LLVM nor NVRTC."""

from typing import TYPE_CHECKING, Any

from numweld.runtime.cpu.dry_run import DryRunDevice
from numweld.runtime.device import Device

if TYPE_CHECKING:
    from numweld.codegen.backend import Backend

backends: dict[Device, "Backend"] = {}


def backend_for(device: Any) -> "Backend":
    if device not in backends:
        if isinstance(device, DryRunDevice):
            from numweld.codegen.dry_run import DryRunBackend

            backends[device] = DryRunBackend(device)
        elif device.kind == "cpu":
            from numweld.codegen.llvm.backend import CpuBackend

            backends[device] = CpuBackend(device)
        else:
            from numweld.codegen.cuda.backend import CudaBackend

            major, minor = device.properties()["capability"]
            backends[device] = CudaBackend(device, 10 * major + minor)
    return backends[device]
