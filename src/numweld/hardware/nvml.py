"""The driver's own account of its GPUs, through NVML, which needs no CUDA context."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numweld.hardware.presence import has_driver


@dataclass(frozen=True)
class Gpu:
    """A whole GPU, or one MIG instance. Whatever the driver will not tell is None."""

    index: int  # In NVML's order, which is PCI order. A MIG instance has the index of its card.
    uuid: str
    name: str
    memory: int | None
    capability: tuple[int, int] | None

    @property
    def is_mig(self) -> bool:
        return self.uuid.startswith("MIG-")


@dataclass(frozen=True)
class Driver:
    version: str
    cuda: tuple[int, int]  # The newest CUDA that it supports.


@dataclass(frozen=True)
class ComputeProcess:
    pid: int  # As the host numbers it, which is not what a container sees.
    memory: int | None


def driver() -> Driver | None:
    """The NVIDIA driver, or None if there is none."""
    version, cuda = _ask("nvmlSystemGetDriverVersion"), _ask("nvmlSystemGetCudaDriverVersion")
    if version is None or cuda is None:
        return None
    return Driver(version, (cuda // 1000, cuda % 1000 // 10))


def real_gpus() -> list[Gpu]:
    """Every GPU that answers, whatever `CUDA_VISIBLE_DEVICES` and the inventory say."""
    return [gpu for gpu, _ in _devices().values()]


def memory_used(gpu: Gpu) -> int | None:
    # The first version of this query counts the driver's own reserve as used.
    library = _library()
    memory = library and _ask_about(gpu, "nvmlDeviceGetMemoryInfo", library.nvmlMemory_v2)
    memory = memory or _ask_about(gpu, "nvmlDeviceGetMemoryInfo")
    return None if memory is None else memory.used


def load(gpu: Gpu) -> int | None:
    """The percentage of the last moment in which a kernel was running."""
    rates = _ask_about(gpu, "nvmlDeviceGetUtilizationRates")
    return None if rates is None else rates.gpu


def compute_processes(gpu: Gpu) -> list[ComputeProcess] | None:
    """Who computes on this GPU, or None if the driver will not say.

    A desktop's programs are left out, also those that hold a compute context beside their graphics.
    """
    computing = _ask_about(gpu, "nvmlDeviceGetComputeRunningProcesses")
    if not computing:
        return None if computing is None else []
    drawing = {process.pid for process in _ask_about(gpu, "nvmlDeviceGetGraphicsRunningProcesses") or ()}
    return [
        ComputeProcess(process.pid, process.usedGpuMemory)
        for process in computing
        if process.pid not in drawing or (process.usedGpuMemory or 0) > _MOST_FOR_A_DESKTOP_PROGRAM
    ]


# Above this, a process that both draws and computes is taken for a job, such as a simulator that renders.
_MOST_FOR_A_DESKTOP_PROGRAM = 2**30


@functools.cache
def _library() -> Any:
    if not has_driver():
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def _ask(query: str, *arguments: object) -> Any:
    """The answer to one query, or None: under MIG and WSL, and on a GPU that has failed, many have none."""
    library = _library()
    if library is None:
        return None
    function: Callable[..., object] = getattr(library, query)
    try:
        return function(*arguments)
    except (library.NVMLError, UnicodeDecodeError):  # Some WSL drivers give names that are not text.
        return None


def _ask_about(gpu: Gpu, query: str, *arguments: object) -> Any:
    device = _devices().get(gpu.uuid)
    return None if device is None else _ask(query, device[1], *arguments)


@functools.cache
def _devices() -> dict[str, tuple[Gpu, object]]:
    """Each GPU and its NVML handle, by UUID."""
    devices: dict[str, tuple[Gpu, object]] = {}
    for index in range(_ask("nvmlDeviceGetCount") or 0):
        card = _ask("nvmlDeviceGetHandleByIndex", index)
        if card is None:
            continue
        capability = _ask("nvmlDeviceGetCudaComputeCapability", card)
        for handle in _parts(card):
            uuid, memory = _ask("nvmlDeviceGetUUID", handle), _ask("nvmlDeviceGetMemoryInfo", handle)
            if uuid is not None:
                name = _ask("nvmlDeviceGetName", handle) or "unknown"
                devices[uuid] = Gpu(index, uuid, name, None if memory is None else memory.total, capability), handle
    return devices


def _parts(card: object) -> list[object]:
    """The card itself, or its instances if it is in MIG mode."""
    mode = _ask("nvmlDeviceGetMigMode", card)
    if not mode or not mode[0]:
        return [card]
    slots = range(_ask("nvmlDeviceGetMaxMigDeviceCount", card) or 0)
    handles = (_ask("nvmlDeviceGetMigDeviceHandleByIndex", card, slot) for slot in slots)
    return [handle for handle in handles if handle is not None]
