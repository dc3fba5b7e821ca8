"""Beyond one device: packed collectives on MPI and NCCL, and arrays as chunks of `dask.array`."""

from numweld.cluster.communicator import Communicator
from numweld.cluster.packing import pack, unpack

__all__ = ["Communicator", "pack", "unpack"]
