"""`Communicator`: broadcast and all-reduce lists of arrays between the ranks that `mpiexec` started."""

import atexit
import numbers
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

from numpy.typing import DTypeLike

from numweld.cluster import bootstrap, consistency, extras, lists, monitors, packing
from numweld.cluster.consistency import LEAVING, Call
from numweld.cluster.lists import ArrayList
from numweld.cluster.transports import Mpi, Nccl
from numweld.cluster.watchdog import Watchdog
from numweld.control.devices import Device
from numweld.control.protocols import HostOrGpuArray
from numweld.errors import ClusterError
from numweld.runtime import device as runtime
from numweld.runtime import selection
from numweld.runtime.device import DType

_LEAST_TIME_TO_START = 10.0  # seconds; freshly launched ranks start at very different times


class Communicator:
    """This process as one rank of a job; without `mpiexec`, the only one. Make it before any arrays.

    It leases a GPU for this rank, or takes the CPU, and makes that current. A rank that keeps the others waiting
    for `timeout` seconds ends the job.
    """

    rank: int
    size: int
    device: Device
    transport: str  # "nccl" or "mpi"
    _lease: Any
    _device: runtime.Device
    _transport: Mpi | Nccl

    def __init__(self, *, timeout: float = 300.0) -> None:
        if not isinstance(timeout, numbers.Real) or not float(timeout) > 0:
            raise ValueError(f"A timeout is a positive number of seconds, not {timeout!r}.")
        self._process: int = os.getpid()
        with monitors.startup_deadline(max(float(timeout), _LEAST_TIME_TO_START)):
            mpi = extras.mpi()
            bootstrap.check(mpi)
            self._world: Any = mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._world.rank, self._world.size
        self._watchdog: Watchdog | None = Watchdog(mpi, self._world, float(timeout)) if self.size > 1 else None
        try:
            with self._waiting("Communicator()"):
                self._lease, self._device, self._transport = bootstrap.connect(mpi, self._world)
        except ClusterError:
            if self._watchdog is not None:
                atexit.register(self._watchdog.stop)  # until then, it ends the job if the error is not caught
            raise
        self.device, self.transport = Device(self._device.name), self._transport.name
        self._is_open: bool = True
        atexit.register(self.close)
        # MPI_Finalize deletes this attribute first, so `close` runs even if the program finalises MPI itself.
        mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: self.close()), None)

    def allreduce(
        self, arrays: Iterable[HostOrGpuArray | None], op: str = "mean", dtype: DTypeLike | None = None
    ) -> None:
        """Replace each array by its "mean" or "sum" over the ranks. They travel as `dtype`, by default their widest."""

        def describe() -> str:
            if op not in ("mean", "sum"):
                raise ValueError(f'op is "mean" or "sum", not {op!r}.')
            return f"called allreduce for the {op}"

        items, sent = self._check_call(describe, arrays, dtype)
        after = 1 / self.size if op == "mean" else 1.0
        # A float16 sum would overflow long before the mean does, so shrink first: by a power of two, which is exact.
        before = 0.5 ** (self.size - 1).bit_length() if op == "mean" and sent.itemsize == 2 else 1.0
        self._exchange("allreduce", items, sent, before, self._transport.sum, after / before)

    def broadcast(self, arrays: Iterable[HostOrGpuArray | None], root: int = 0) -> None:
        """Replace each array by the one on rank `root`."""

        def describe() -> str:
            if not isinstance(root, numbers.Integral) or not 0 <= root < self.size:
                raise ValueError(f"root is a rank from 0 to {self.size - 1}, not {root!r}.")
            return f"called broadcast from rank {root}"

        items, sent = self._check_call(describe, arrays, None)
        self._exchange("broadcast", items, sent, 1.0, lambda buffer: self._transport.broadcast(buffer, int(root)), 1.0)

    def close(self) -> None:
        """Wait for every rank to finish, and give back the GPU. It is called when the program ends."""
        if not self._is_open or os.getpid() != self._process:
            return
        self._is_open = False
        while True:  # ranks that are still making calls get an error from each
            with self._waiting("close", unlimited=True):
                if consistency.find_mismatch(self._world, LEAVING) is None:
                    break
        if self._watchdog is not None:
            self._watchdog.stop()
        self._transport.close()
        self._world.Free()
        if self._lease is not None:
            self._lease.release()

    def _check_call(
        self, describe: Callable[[], str], arrays: Iterable[HostOrGpuArray | None], dtype: DTypeLike | None
    ) -> tuple[ArrayList, DType]:
        """Check that all ranks make this call. One with bad arguments tells the others before it raises."""
        if not self._is_open or os.getpid() != self._process:
            raise ClusterError(
                "This Communicator has been closed, or belongs to the process that this one forked from."
            )
        try:
            text, items = describe(), lists.checked_list(arrays)
            sent = items.packing.widest if dtype is None else lists.float_type(dtype)
            items.packing.check_writeable()
        except (TypeError, ValueError) as error:
            with self._waiting("a call with bad arguments"):
                consistency.find_mismatch(self._world, Call(f"raised {type(error).__name__}: {error}", refused=True))
            raise
        with self._waiting(text.split()[1]):
            found = consistency.find_mismatch(self._world, Call(f"{text} in {sent}", items.packing))
        if found is not None:
            raise found
        return items, sent

    def _exchange(
        self, what: str, items: ArrayList, dtype: DType, before: float, move: Callable[[Any], None], after: float
    ) -> None:
        if not items.arrays:
            return
        device = self._device if self.transport == "nccl" else packing.device_for(items.arrays)
        try:
            buffer = packing.gather(items, dtype, before, device)
            selection.stream_on(device).synchronize()
            with self._waiting(what):
                move(buffer)
        except Exception as error:
            if self._watchdog is not None:  # the other ranks are already in the collective, which cannot be cancelled
                self._watchdog.abort(
                    f"rank {self.rank} failed in {what}, so the job ends. {type(error).__name__}: {error}"
                )
            raise
        packing.scatter(buffer, items, after, device)

    def _waiting(self, what: str, unlimited: bool = False) -> AbstractContextManager[None]:
        return nullcontext() if self._watchdog is None else self._watchdog.waiting(what, unlimited)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        # `close` would block, and the error must reach the hook that ends the job
        if error is None or self._watchdog is None:
            self.close()

    def __repr__(self) -> str:
        return f"<Communicator rank {self.rank} of {self.size} on {self.device}, over {self.transport}>"
