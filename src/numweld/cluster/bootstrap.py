"""Checks MPI, chooses each rank's device, and picks a transport that all ranks can use."""

import os
import socket
import sys
import warnings
from typing import Any, NamedTuple

from numweld.cluster import device_choice
from numweld.cluster.transports import Mpi, Nccl
from numweld.errors import ClusterError, NumweldError
from numweld.runtime import selection
from numweld.runtime.device import Device

_LAUNCHERS_SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"


class RankInfo(NamedTuple):
    host: str
    cores: frozenset[int]
    gpu: str | None = None  # its place on the PCI bus
    has_nccl: bool = False
    error: str | None = None


def check(mpi: Any) -> None:
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise ClusterError("MPI is not running: it has been finalised, or mpi4py was told not to start it.")
    launched = max(
        (int(text) for name in _LAUNCHERS_SIZES if (text := os.environ.get(name, "")).isdecimal()), default=1
    )
    if mpi.COMM_WORLD.size == 1 < launched:
        raise ClusterError(
            f"mpiexec started {launched} ranks, but each is alone, because mpi4py loaded another MPI "
            f"({mpi.get_vendor()[0]}). Use the mpiexec that came with that library."
        )
    if mpi.COMM_WORLD.size > 1 and mpi.Query_thread() < mpi.THREAD_MULTIPLE:
        raise ClusterError("Watching for stalled ranks needs MPI_THREAD_MULTIPLE, and MPI was started without it.")


def connect(mpi: Any, world: Any) -> tuple[Any, Device, Mpi | Nccl]:
    """This rank's lease, device and transport. If any rank can get no device, all raise."""
    held, info = None, RankInfo(socket.gethostname(), device_choice.cores())
    try:
        held = device_choice.lease_gpu(f"{os.path.basename(sys.argv[0])[:100] or 'python'} rank {world.rank}")
        device: Any = selection.current_stream().device
        if device.kind == "cuda":
            bus = device.library.cuda.Device(device.ordinal).pci_bus_id
            info = info._replace(gpu=bus, has_nccl=Nccl.is_installed())
    except NumweldError as error:
        info = info._replace(error=str(error))
    try:
        everyone = world.allgather(info)
        for rank, other in enumerate(everyone):
            if other.error is not None:
                raise ClusterError(f"There is no device for rank {rank}: {other.error}")
        if info.gpu is None:
            device_choice.share_cores(everyone.count(info))
        if _can_use_nccl(everyone, world.rank):
            return held, device, Nccl(device, world.rank, world.size, world.bcast)
        return held, device, Mpi(mpi, world)
    except BaseException:
        if held is not None:
            held.release()
        raise


def _can_use_nccl(everyone: list[RankInfo], rank: int) -> bool:
    """NCCL needs a separate GPU for each rank."""
    if len({(info.host, info.gpu) for info in everyone if info.gpu}) < len(everyone):
        return False
    lacking = [k for k, info in enumerate(everyone) if not info.has_nccl]
    if len(everyone) > 1 and lacking[:1] == [rank]:
        import cupy

        package = f"nvidia-nccl-cu{cupy.cuda.runtime.runtimeGetVersion() // 1000}"
        message = f"NCCL is missing on rank {rank}, so arrays travel through host memory: pip install {package}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
    return not lacking
