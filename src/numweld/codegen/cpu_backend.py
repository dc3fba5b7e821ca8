"""How loop nests are laid on the CPU's cores and SIMD lanes, and compiled with LLVM."""

import math
import platform
import threading
from collections.abc import Sequence

from llvmlite import binding

from numweld.codegen import llvm_source
from numweld.codegen.backend import NAME, Backend, Cut, Nest, Tiling, power_of_two_above
from numweld.codegen.kernel import Kernel
from numweld.codegen.llvm_memory import WIDEST_STRIDE
from numweld.codegen.llvm_vectors import Processor
from numweld.runtime import linker, team_source
from numweld.runtime.cpu import CpuDevice
from numweld.runtime.device import Geometry
from numweld.runtime.team import Team

_TICKET_WORK = 1 << 19  # instructions on single elements; less is not worth handing to another thread
_TICKETS_PER_THREAD = 8
_HELP = "numweld_help"
_compiling = threading.Lock()  # LLVM's objects are not thread-safe


class CpuBackend(Backend):
    narrow_indices = False
    compensates = True
    device: CpuDevice

    def __init__(self, device: CpuDevice, model: str | None = None, features: str | None = None) -> None:
        super().__init__(device)
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        self._model = model or binding.get_host_cpu_name()
        self._features = _host_features() if features is None else features
        self._processor = _processor(set(self._features.split(",")))
        target = binding.Target.from_default_triple()
        self._machine = target.create_target_machine(self._model, self._features, opt=2, jit=True)
        if not hasattr(device, "team"):
            (lead,) = self.load([team_source.source(NAME, _HELP)])
            device.team = Team(device.threads, lead, linker.address(_HELP))

    def parts(self, rows: int, length: int, loop_innermost: bool) -> int:
        if loop_innermost:
            return 1 if rows >= 64 or length <= 1 << 15 else -(-length // (1 << 14))
        # A sweep across the columns reads one stream per step, and the prefetcher follows only so many.
        return 1 if length <= 64 else -(-length // (32 if rows > 64 else 512))

    def tile(self, nest: Nest) -> Tiling:
        # Two registers at a time hide the latency of dependent operations.
        registers = 1 if nest.unrolled > 2 or nest.widest == 16 and nest.weight < 64 else 2  # noqa: RUF021
        lanes = min(64, registers * self._processor.register // min(nest.widest, 8))
        extent = nest.length if nest.loop_innermost else nest.rows[-1] if nest.rows else 1
        if nest.large:
            lanes = min(lanes, max(2, power_of_two_above(extent)))
        cuts = [Cut()] * len(nest.rows)
        if nest.crosswise is not None and nest.weight < 16 and not nest.length:  # use more of each line that is fetched
            cuts[nest.crosswise], lanes = Cut(near=min(nest.rows[nest.crosswise], 8)), min(lanes, 16)
        return Tiling(tuple(cuts), Cut(), lanes, nest.loop_innermost)

    def widths(self, itemsize: int, lane_stride: int) -> Sequence[tuple[int, bool]]:
        return [(abs(lane_stride), False)] if 1 < abs(lane_stride) <= WIDEST_STRIDE else []

    def launch_shape(self, kernel: Kernel, rows: Sequence[int], work: int) -> tuple[Geometry, list[int]]:
        total, threads = math.prod(rows), self.device.threads
        each = total if threads == 1 else max(-(-total // (threads * _TICKETS_PER_THREAD)), _TICKET_WORK // work, 1)
        return (total, each if kernel.along_loop else -(-each // 64) * 64), []

    def source(self, kernel: Kernel) -> str:
        return llvm_source.source(kernel, self._processor)

    def compiler(self) -> str:
        return f"llvm {binding.llvm_version_info} {self._machine.triple} {self._model} {self._features}"

    def compile(self, source: str) -> bytes:
        with _compiling:
            module = binding.parse_assembly(source)
            module.triple = self._machine.triple
            module.data_layout = str(self._machine.target_data)
            module.verify()
            options = binding.create_pipeline_tuning_options(speed_level=1)
            options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
            builder = binding.create_pass_builder(self._machine, options)
            builder.getModulePassManager().run(module, builder)
            return self._machine.emit_object(module)


def _host_features() -> str:
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot ask on this system, and goes by the model's name
        return ""


def _processor(features: set[str]) -> Processor:
    if {"+avx512f", "+avx512bw", "+avx512dq", "+avx512vl"} <= features:
        return Processor(64, "e", masks=True)
    if {"+avx2", "+fma"} <= features:
        return Processor(32, "d", masks=False)
    return Processor(16, "b" if platform.machine() == "x86_64" else "", masks=False)
