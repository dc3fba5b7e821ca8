"""Sum or broadcast one packed buffer in place: with NCCL between GPUs, or with MPI through host memory."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.core import device_memory, residency, values
from numweld.arrays.core.array import Array, wrap
from numweld.errors import ClusterError
from numweld.lazy.lock import lock
from numweld.runtime import activity, selection
from numweld.runtime.device import Device

_MOST_ELEMENTS = 1 << 27  # in one call, since MPI before version 4 counts with an int


class Mpi:
    name = "mpi"

    def __init__(self, mpi: Any, world: Any) -> None:
        self._mpi, self._world = mpi, world

    def sum(self, buffer: Array) -> None:
        for piece in self._pieces(buffer):
            if piece.dtype == numpy.float16:
                self._world.Allreduce(self._mpi.IN_PLACE, piece.view(numpy.uint16), _half_sum(self._mpi))
            else:
                self._world.Allreduce(self._mpi.IN_PLACE, piece, self._mpi.SUM)

    def broadcast(self, buffer: Array, root: int) -> None:
        for piece in self._pieces(buffer):
            self._world.Bcast(piece.view(numpy.uint8), root)

    def close(self) -> None:
        pass

    def _pieces(self, buffer: Array) -> list[Any]:
        if self._world.size == 1:
            return []
        host = residency.host_view(buffer)
        return [host[start : start + _MOST_ELEMENTS] for start in range(0, host.size, _MOST_ELEMENTS)]


@functools.cache
def _half_sum(mpi: Any) -> Any:
    """Not every MPI has a float16, so it travels as 16-bit words and a CPU kernel adds it: NumPy is far slower."""

    def add(theirs: Any, ours: Any, datatype: Any) -> None:
        total = numpy.frombuffer(ours, numpy.float16)
        with numpy.errstate(all="ignore"), selection.using(selection.stream_on(selection.device_named("cpu"))):
            total[...] = values.peek(wrap(total) + wrap(numpy.frombuffer(theirs, numpy.float16)))

    return mpi.Op.Create(add, commute=True)


class Nccl:
    """`share` is a broadcast from rank 0, used to distribute NCCL's unique id."""

    name = "nccl"

    def __init__(self, device: Device, rank: int, size: int, share: Callable[[Any], Any]) -> None:
        from cupy.cuda import nccl

        self._nccl, self._device = nccl, device
        try:
            with device.default_stream:
                self._ring = nccl.NcclCommunicator(size, share(None if rank else nccl.get_unique_id()), rank)
        except nccl.NcclError as error:
            raise ClusterError(f"NCCL did not start on rank {rank}: {error}. NCCL_DEBUG=INFO says more.") from error

    @staticmethod
    def is_installed() -> bool:
        from cupy.cuda import nccl

        return bool(nccl.available)

    def sum(self, buffer: Array) -> None:
        self._run("allReduce", buffer, self._nccl.NCCL_SUM)

    def broadcast(self, buffer: Array, root: int) -> None:
        self._run("broadcast", buffer, root)

    def close(self) -> None:
        with self._device.default_stream:
            self._ring.destroy()

    def _run(self, call: str, buffer: Array, detail: int) -> None:
        kind = getattr(self._nccl, f"NCCL_FLOAT{8 * buffer.itemsize}")
        with lock, selection.stream_on(self._device) as stream:
            memory = device_memory.buffer_of(buffer, writing=True)
            stream.claim(memory)
            with activity.doing("library", f"nccl.{call}", memory.nbytes, stream):
                try:
                    getattr(self._ring, call)(memory.address, memory.address, buffer.size, kind, detail, stream.handle)
                except self._nccl.NcclError as error:
                    raise ClusterError(f"NCCL's {call} failed: {error}. NCCL_DEBUG=INFO says more.") from error
        stream.synchronize()  # so that a lost peer blocks here, inside the watchdog's timed wait
