"""A CPU device that simulates a GPU, so that a machine without one can find the CUDA kernels that a script uses."""

from collections.abc import Callable

from numweld.runtime import activity
from numweld.runtime.cpu.device import CpuDevice, CpuStream
from numweld.runtime.device import Buffer, Bytes


class _CopyingStream(CpuStream):
    def take(self, host: Bytes) -> Buffer:
        buffer = self.allocate(host.nbytes)
        buffer.memory[:] = host
        return buffer

    def fetch(self, buffer: Buffer, start: int, stop: int) -> Bytes:
        with activity.doing("download", "download", stop - start):
            return buffer.memory[start:stop].copy()


class DryRunDevice(CpuDevice):
    """It reports its memory as off the host, so arrays take the GPU's code paths. `note` gets each kernel's source."""

    is_host = False

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__()
        self.default_stream = _CopyingStream(self)
        self.note = note

    def new_stream(self, handle: int | None = None) -> CpuStream:
        return _CopyingStream(self)
