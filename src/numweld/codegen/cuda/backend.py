"""The CUDA back end: maps loop nests onto threads and blocks."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from numweld import thresholds
from numweld.codegen.backend import Backend, LoopNest, Tiling, Unroll
from numweld.codegen.cuda import generator, nvrtc, scan_kernel, scatter_kernels, tridiagonal_kernel
from numweld.codegen.rounding import power_of_two_above, power_of_two_below
from numweld.graph.kernel import Kernel
from numweld.runtime.device import Device, Geometry

_ACCESS = 16  # bytes in the widest load
_MOST_COPIES = 16
_MOST_WEIGHT = 1024  # unrolling past this many instructions costs registers and compile time, and gains nothing
_BLOCKS = 2048  # enough to fill any GPU
_SHORT = 4  # a loop this short is fully unrolled
_COLUMNS = 1 << 18  # enough to fill any GPU, when each thread has several loads in flight
_THREADS = 1 << 16


class CudaBackend(Backend):
    narrow_indices = True
    most_fields = Device.most_fields
    compensates = False  # each thread's chain is short, and float64 is slow on most GPUs
    # Each is given the `source` of every kernel that is loaded, and a raw kernel's `name` and `options`.
    listeners: ClassVar[list[Callable[..., None]]] = []

    def __init__(self, device: Device, architecture: int) -> None:
        super().__init__(device)
        self.architecture = architecture

    def parts(self, rows: int, length: int, loop_innermost: bool) -> int:
        if not loop_innermost:
            piece = thresholds.GPU_COLUMN_PIECE
            return 1 if length <= 4 * piece or rows >= _COLUMNS else min(-(-_COLUMNS // rows), length // piece)
        piece = thresholds.GPU_PIECE
        if length <= 4 * piece or (rows >= 256 and length <= 32 * piece):
            return 1
        return max(min(-(-_BLOCKS // rows), length // piece), -(-length // (32 * piece)))

    def tile(self, nest: LoopNest) -> Tiling:
        copies = power_of_two_below(min(_MOST_COPIES / nest.unrolled, _MOST_WEIGHT / nest.weight)) if nest.large else 1
        width = min(copies, max(1, _ACCESS // nest.narrowest), max(1, 2 * _ACCESS // nest.widest))
        unrolls = [Unroll()] * len(nest.rows)
        if nest.loop_innermost:
            return self._share_rows(nest, tuple(unrolls), width, copies)
        if 0 < nest.length <= _SHORT:
            return Tiling(tuple(unrolls), Unroll(width=nest.length if nest.large else 1), 1, along_loop=False)
        if nest.length:  # keep enough threads to hide the latency of loads
            width = min(width, power_of_two_below(math.prod(nest.rows) * nest.parts / _THREADS))
        if unrolls:  # A run too wide for one store would write every sector in two halves, which is slow.
            fits = math.gcd(nest.rows[-1], width, _ACCESS // nest.widest_stored)
            unrolls[-1] = Unroll(min(width // fits, 4) if nest.rows[-1] >= 256 else 1, fits)
        if nest.transposed_axis is not None and nest.weight < 64:
            unrolls[nest.transposed_axis], unrolls[-1] = _transpose_tile(
                nest.rows[nest.transposed_axis], nest.rows[-1], min(width, 8)
            )
        elif nest.is_stencil and len(unrolls) > 1:  # neighbouring rows of a stencil share their loads
            unrolls[-2] = Unroll(width=math.gcd(nest.rows[-2], max(1, min(4, copies // width))))
        spare = copies // math.prod(unroll.runs * unroll.width for unroll in unrolls) if nest.weight < 64 else 1
        return Tiling(
            tuple(unrolls), Unroll(width=min(max(spare, 1), 8, max(1, nest.length // 8))), 1, along_loop=False
        )

    def _share_rows(self, nest: LoopNest, unrolls: tuple[Unroll, ...], width: int, copies: int) -> Tiling:
        if not nest.large:
            return Tiling(unrolls, Unroll(), 32 if math.prod(nest.rows) >= 64 and nest.length <= 512 else 256, True)
        if nest.scans and nest.length <= 1024:  # neighbours in one thread are scanned with no shuffles
            width = min(copies, max(width, 2 * _ACCESS // nest.widest))
        elif nest.scans and nest.unrolled > 1:  # each thread has a run of neighbours already
            width = 1
        width = math.gcd(nest.length, width)
        steps = -(-nest.length // (width * nest.parts))
        runs = 1 if nest.scans else min(4, copies // width)
        lanes = max(power_of_two_above(steps / runs), min(8, power_of_two_above(steps)))
        if lanes <= 512 and nest.parts == 1:  # the whole row fits in registers
            return Tiling(unrolls, Unroll(-(-steps // lanes), width), lanes, True, one_step=True)
        return Tiling(unrolls, Unroll(width=width), 256, True)

    def widths(self, itemsize: int, lane_stride: int) -> Sequence[tuple[int, bool]]:
        return [(count, True) for count in (16, 8, 4, 2) if count * itemsize <= _ACCESS]

    def launch_shape(self, kernel: Kernel, rows: Sequence[int], work: int) -> tuple[Geometry, list[int]]:
        total, block = math.prod(rows), generator.block_size(kernel)
        return (-(-total * kernel.lanes // block), block), generator.extra_indices(kernel, rows, total)

    def scatter(self, memory: Any, indices: Any, updates: Any, fold: str) -> None:
        scatter_kernels.scatter(self, memory, indices, updates, fold)

    def tally(self, indices: Any, weights: Any, size: int) -> Any:
        return scatter_kernels.tally(self, indices, weights, size)

    def solve_tridiagonal(self, lower: Any, diagonal: Any, upper: Any, x: Any, bounds: Any) -> None:
        tridiagonal_kernel.solve(self, lower, diagonal, upper, x, bounds)

    def cumsum(self, out: Any, x: Any, outer: int, length: int, inner: int) -> None:
        scan_kernel.cumsum(self, out, x, outer, length, inner)

    def raw_kernel(self, source: str, name: str, options: Sequence[str]) -> Any:
        from numweld.codegen.cuda import raw_kernels  # it needs the driver, which a dry run lacks

        loaded = raw_kernels.load(self.device, source, name, options)
        for listen in self.listeners:
            listen(source=source, name=name, options=list(options))
        return loaded

    def load(self, sources: list[str]) -> list[Any]:
        for listen, source in itertools.product(self.listeners, sources):
            listen(source=source)
        return super().load(sources)

    def source(self, kernel: Kernel) -> str:
        return generator.source(kernel)

    def compiler(self) -> str:
        return nvrtc.identity(self.architecture, nvrtc.EXACT)

    def compile(self, source: str) -> bytes:
        return nvrtc.compile(source, self.architecture, nvrtc.EXACT)


def _transpose_tile(read: int, written: int, width: int) -> tuple[Unroll, Unroll]:
    """Unroll a transpose's two axes, of these extents, so that a tile of threads reads and writes whole cache lines."""
    wanted = (
        (Unroll(1, 8, 8), Unroll(1, 1, 32))
        if read % width or written % width
        else (Unroll(1, width, 16), Unroll(1, width, 16))
    )
    across, along = (
        Unroll(1, min(unroll.width, extent), min(unroll.tile_size, power_of_two_above(extent / unroll.width)))
        for unroll, extent in zip(wanted, (read, written), strict=True)
    )
    return across, along
