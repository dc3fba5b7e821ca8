"""The CPU back end: maps loop nests onto cores and SIMD lanes, and compiles them with LLVM."""

import math
import platform
from collections.abc import Sequence
from typing import Any

import numpy

from numweld import thresholds
from numweld.codegen.backend import Backend, LoopNest, Tiling, Unroll
from numweld.codegen.llvm import generator, halves
from numweld.codegen.llvm.compiler import LLVM_VERSION, Compiler, few_passes
from numweld.codegen.llvm.memory import WIDEST_STRIDE
from numweld.codegen.llvm.vectors import Processor
from numweld.codegen.rounding import power_of_two_above
from numweld.graph.kernel import Kernel
from numweld.runtime.cpu.device import CpuDevice
from numweld.runtime.device import Geometry

_CHUNKS_PER_THREAD = 8
_LONG, _WIDE = 64, 64  # the steps and the rows of a reduction that is worth unrolling


class CpuBackend(Backend):
    narrow_indices = False
    most_fields = CpuDevice.most_fields
    compensates = True
    device: CpuDevice

    def __init__(self, device: CpuDevice, model: str | None = None, features: str | None = None) -> None:
        super().__init__(device)
        self._compiler = Compiler(few_passes, model, features)
        flags = set(self._compiler.features.split(","))
        self._processor = _processor(flags)
        if platform.machine() == "x86_64" and "+f16c" not in flags:
            halves.define_routines()

    def parts(self, rows: int, length: int, loop_innermost: bool) -> int:
        if loop_innermost:
            piece = thresholds.CPU_PIECE
            return 1 if rows >= 64 or length <= 2 * piece else -(-length // piece)
        piece = thresholds.CPU_COLUMN_PIECE
        return 1 if length <= 2 * piece else -(-length // (piece if rows > 64 else 16 * piece))

    def tile(self, nest: LoopNest) -> Tiling:
        # Two registers at a time hide the latency of dependent operations.
        registers = 1 if nest.unrolled > 2 or nest.widest == 16 and nest.weight < 64 else 2  # noqa: RUF021
        # A light reduction, such as a matrix-vector product, waits on memory unless it keeps more loads in flight.
        is_light = nest.large and nest.length >= _LONG and not nest.scans and nest.unrolled == 1 and nest.weight < 12
        is_light_and_wide = is_light and bool(nest.rows) and nest.rows[-1] >= _WIDE
        if is_light_and_wide and not nest.loop_innermost:
            registers = 8
        lanes = min(64, registers * self._processor.register // min(nest.widest, 8))
        extent = nest.length if nest.loop_innermost else nest.rows[-1] if nest.rows else 1
        if nest.large:
            lanes = min(lanes, max(2, power_of_two_above(extent)))
        unrolls = [Unroll()] * len(nest.rows)
        if nest.transposed_axis is not None and nest.weight < 16 and not nest.length:  # use more of each cache line
            unrolls[nest.transposed_axis], lanes = Unroll(width=min(nest.rows[nest.transposed_axis], 8)), min(lanes, 16)
        if is_light_and_wide and nest.loop_innermost:
            unrolls[-1] = Unroll(width=4)
        return Tiling(tuple(unrolls), Unroll(), lanes, nest.loop_innermost)

    def widths(self, itemsize: int, lane_stride: int) -> Sequence[tuple[int, bool]]:
        return [(abs(lane_stride), False)] if 1 < abs(lane_stride) <= WIDEST_STRIDE else []

    def launch_shape(self, kernel: Kernel, rows: Sequence[int], work: int) -> tuple[Geometry, list[int]]:
        total, threads = math.prod(rows), self.device.threads
        each = (
            total
            if threads == 1
            else max(-(-total // (threads * _CHUNKS_PER_THREAD)), thresholds.CPU_CHUNK_WORK // work, 1)
        )
        return (total, each if kernel.along_loop else -(-each // 64) * 64), []

    def scatter(self, memory: Any, indices: Any, updates: Any, fold: str) -> None:
        if fold:
            getattr(numpy, fold).at(memory, indices, updates)
        else:
            memory[indices] = updates

    def tally(self, indices: Any, weights: Any, size: int) -> Any:
        return numpy.bincount(indices, weights, size)[None].copy()

    def source(self, kernel: Kernel) -> str:
        return generator.source(kernel, self._processor)

    def compiler(self) -> str:
        return self._compiler.name

    def compile(self, source: str) -> bytes:
        return self._compiler(source)


def _processor(features: set[str]) -> Processor:
    if {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"} <= features:
        return Processor(64, "e", masks=True)
    single_lanes = LLVM_VERSION >= 22  # LLVM 20 aborts on some arithmetic with them
    if {"+avx2", "+fma"} <= features:
        return Processor(32, "d", False, single_lanes)
    return Processor(16, "b" if platform.machine() == "x86_64" else "", False, single_lanes)
