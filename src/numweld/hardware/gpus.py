"""The GPUs that this machine has and that this process may see, found without starting CUDA."""

from numweld import settings
from numweld.errors import DeviceError
from numweld.hardware.inventory import read_inventory
from numweld.hardware.nvml import Driver, Gpu, driver, real_gpus
from numweld.hardware.visibility import select

__all__ = ["Driver", "Gpu", "all_gpus", "driver", "has_real_gpu", "visible_gpus"]


def all_gpus() -> list[Gpu]:
    """What `NUMWELD_INVENTORY` declares, or else what NVML finds, in PCI order. Empty with no driver."""
    path = settings.INVENTORY.get()
    return real_gpus() if path is None else read_inventory(path, real_gpus())


def visible_gpus() -> list[Gpu]:
    """The GPUs as CUDA numbers them in this process: item N is `cuda:N`.

    An inventory that offers some of the real GPUs does not hide the others from CUDA, so they are here too.
    """
    offered, real = {gpu.uuid: gpu for gpu in all_gpus()}, real_gpus()
    if not offered or any(gpu.uuid in offered for gpu in real):
        return [offered.get(gpu.uuid, gpu) for gpu in select(real)]
    return select(list(offered.values()))


def has_real_gpu() -> bool:
    """Whether CUDA would find a GPU in this process, whatever the inventory declares."""
    try:
        return bool(select(real_gpus()))
    except DeviceError:  # CUDA itself could not start.
        return False
