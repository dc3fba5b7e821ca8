"""The dry-run back end, which plans each graph twice: for a GPU, to collect CUDA source, and for the CPU, to run."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy

from numweld.codegen.backend import Backend
from numweld.codegen.cuda import scan_kernel, scatter_kernels, tridiagonal_kernel
from numweld.codegen.cuda.backend import CudaBackend
from numweld.codegen.llvm.backend import CpuBackend
from numweld.errors import DeviceError
from numweld.runtime.cpu.dry_run import DryRunDevice


class _SourceWriter(CudaBackend):
    """Reports each CUDA source instead of compiling it. The source does not depend on the architecture."""

    device: DryRunDevice

    def load(self, sources: list[str]) -> list[Any]:
        for source in sources:
            self.device.note(source)
        return [None] * len(sources)


class DryRunBackend(CpuBackend):
    def __init__(self, device: DryRunDevice) -> None:
        super().__init__(device)
        self._gpu = _SourceWriter(device, architecture=0)

    def targets(self) -> list[Backend]:
        return [self._gpu, self]

    def scatter(self, memory: Any, indices: Any, updates: Any, fold: str) -> None:
        self._write_scatter(memory.dtype, fold, memory.size, indices.size, isinstance(updates, numpy.ndarray))
        super().scatter(memory, indices, updates, fold)

    def tally(self, indices: Any, weights: Any, size: int) -> Any:
        """Pad to a GPU's number of rows, because the kernel that sums them depends on that number."""
        self._write_scatter(weights.dtype, "sum", size, indices.size, True)
        return numpy.pad(super().tally(indices, weights, size), [(0, scatter_kernels.TALLIES - 1), (0, 0)])

    def solve_tridiagonal(self, lower: Any, diagonal: Any, upper: Any, x: Any, bounds: Any) -> None:
        from scipy.linalg.lapack import dgtsv  # type: ignore[import-untyped]  # the script has called it

        self._gpu.load([tridiagonal_kernel.SOURCE])
        lower[:], diagonal[:], upper[:], x[:], failed_row = dgtsv(lower, diagonal, upper, x)
        if failed_row:
            x[:] = numpy.nan  # as the kernel's division by a pivot of zero leaves it

    def cumsum(self, out: Any, x: Any, outer: int, length: int, inner: int) -> None:
        self._gpu.load([scan_kernel.source(x.dtype, inner)])
        shape, wide = (outer, length, inner), float if x.dtype.kind == "f" else x.dtype
        out.ravel("K")[:] = x.ravel("K").reshape(shape).cumsum(1, wide).ravel()

    def raw_kernel(self, source: str, name: str, options: Sequence[str]) -> NoReturn:
        raise DeviceError(
            f"The kernel {name} is CUDA C, so a script that uses it must be packed on a machine with a GPU."
        )

    def _write_scatter(self, dtype: Any, fold: str, size: int, count: int, is_array: bool) -> None:
        kinds = scatter_kernels.kinds(dtype, fold, size, count, is_array)
        self._gpu.load([scatter_kernels.source(kind, dtype, fold) for kind in kinds])
