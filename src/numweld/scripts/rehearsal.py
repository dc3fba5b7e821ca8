"""Has the CPU play a GPU's part, so that a script shows which CUDA kernels it would use on a machine that has none.

Arrays take a GPU's paths, since their device's memory is said not to be the host's. Each graph is planned twice: for
the CPU, which runs it, and for a GPU, whose kernels are only written.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy

from numweld.arrays import exchange, library
from numweld.arrays.mode import mode
from numweld.codegen import cuda_raw, cuda_scatter, targets
from numweld.codegen.cuda_backend import CudaBackend
from numweld.errors import DeviceError
from numweld.fusion import plan
from numweld.runtime import selection
from numweld.runtime.cpu import CpuDevice, CpuStream
from numweld.runtime.device import Buffer, Bytes


class _CopyingStream(CpuStream):
    def take(self, host: Bytes) -> Buffer:
        buffer = self.allocate(host.nbytes)
        buffer.memory[:] = host
        return buffer

    def fetch(self, buffer: Buffer, start: int, stop: int) -> Bytes:
        return buffer.memory[start:stop].copy()


class _StandIn(CpuDevice):
    is_host = False

    def __init__(self) -> None:
        super().__init__()
        self.default_stream = _CopyingStream(self)

    def new_stream(self, handle: int | None = None) -> CpuStream:
        return _CopyingStream(self)


class _Writer(CudaBackend):
    """Sources are the same for every architecture."""

    def __init__(self, note: Callable[[str], None]) -> None:
        super().__init__(CpuDevice(), architecture=0)
        self._note = note

    def load(self, sources: list[str]) -> list[Any]:
        for source in sources:
            self._note(source)
        return [None] * len(sources)


def begin(note: Callable[[str], None], all_on_device: bool) -> None:
    """For the rest of this process, call `note` with the source of each kernel that a GPU would have loaded."""
    writer, make_plan, routine = _Writer(note), plan.make_plan, library._routine
    targets.backends[writer.device] = writer

    def plan_twice(device: Any, structure: Any, wanted: Any, kept: Any) -> plan.Plan:
        make_plan(writer.device, structure, wanted, kept)
        return make_plan(device, structure, wanted, kept)

    def scatter(memory: Any, places: Any, news: Any, fold: str) -> None:
        write(memory.dtype, fold, memory.size, places.size, isinstance(news, numpy.ndarray))
        routine(writer.device, "scatter")(memory, places, news, fold)

    def tally(places: Any, weights: Any, size: int) -> Any:
        write(weights.dtype, "sum", size, places.size, True)
        totals = numpy.zeros((cuda_scatter.TALLIES, size))
        totals[0] = routine(writer.device, "tally")(places, weights, size)[0]
        return totals

    def write(dtype: Any, fold: str, *details: Any) -> None:
        writer.load([cuda_scatter.source(kind, dtype, fold) for kind in cuda_scatter.kinds(dtype, fold, *details)])

    def routine_for(device: Any, name: str) -> Any:
        return {"scatter": scatter, "tally": tally}.get(name) or routine(writer.device, name)

    selection._devices["cpu"] = _StandIn()
    plan.make_plan = plan_twice
    library._routine = routine_for  # type: ignore[assignment]
    cuda_raw.load = _refuse_raw
    exchange.on_gpu = lambda x: False  # Other libraries are told the truth.
    if all_on_device:
        mode.small = 0


def _refuse_raw(device: Any, source: str, name: str, options: Any) -> NoReturn:
    raise DeviceError(f"The kernel {name} is CUDA C, so a script that uses it must be packed on a machine with a GPU.")
