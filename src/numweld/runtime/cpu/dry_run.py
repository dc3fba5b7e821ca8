"""A device on which the CPU plays a GPU's part, so that a machine with none can find the CUDA kernels a script uses."""

from collections.abc import Callable

from numweld.runtime.cpu.device import CpuDevice, CpuStream
from numweld.runtime.device import Buffer, Bytes


class _CopyingStream(CpuStream):
    def take(self, host: Bytes) -> Buffer:
        buffer = self.allocate(host.nbytes)
        buffer.memory[:] = host
        return buffer

    def fetch(self, buffer: Buffer, start: int, stop: int) -> Bytes:
        return buffer.memory[start:stop].copy()


class DryRunDevice(CpuDevice):
    """Its memory is said not to be the host's, so arrays take a GPU's paths. `note` is given each kernel's source."""

    is_host = False

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__()
        self.default_stream = _CopyingStream(self)
        self.note = note

    def new_stream(self, handle: int | None = None) -> CpuStream:
        return _CopyingStream(self)
