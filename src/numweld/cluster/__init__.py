"""Beyond one device: packed collectives on MPI and NCCL, and arrays as chunks of `dask.array`."""

from numweld.cluster.communicator import Communicator
from numweld.cluster.dask_chunks import dask_array
from numweld.cluster.dask_start import dask_client
from numweld.cluster.packing import pack, unpack

__all__ = ["Communicator", "dask_array", "dask_client", "pack", "unpack"]
