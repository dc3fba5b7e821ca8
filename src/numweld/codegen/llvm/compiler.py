"""LLVM IR to an object file, in as many threads at once as ask."""

import functools
import threading
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from llvmlite.binding import ffi

LLVM_VERSION: int = binding.llvm_version_info[0]
# Given LLVM's pass builder, the passes to run.
Pipeline = Callable[[Any], Any]


class _SharedLock(threading.local):
    """Stands for llvmlite's one lock, and lets a thread pass while it uses only LLVM objects of its own."""

    is_independent = False

    def __init__(self, lock: Any) -> None:
        self._lock = lock

    def __enter__(self) -> None:
        if not self.is_independent:
            self._lock.__enter__()

    def __exit__(self, *error: object) -> None:
        if not self.is_independent:
            self._lock.__exit__(*error)


_lock = _SharedLock(ffi.lib._lock)
for _long_call in (ffi.lib.LLVMPY_RunNewModulePassManager, ffi.lib.LLVMPY_TargetMachineEmitToMemory):
    _long_call._lock = _lock


class Compiler:
    """For the processor `model` with `features`, by default this one. `name` is all that its output depends on."""

    def __init__(self, pipeline: Pipeline, model: str | None = None, features: str | None = None) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.initialize_native_asmparser()
        self._pipeline, self._model = pipeline, model or binding.get_host_cpu_name()
        self.features = _host_features() if features is None else features
        triple = binding.get_default_triple()
        self.name = f"llvm {binding.llvm_version_info} {pipeline.__name__} {triple} {self._model} {self.features}"

    def __call__(self, source: str) -> bytes:
        machine = binding.Target.from_default_triple().create_target_machine(self._model, self.features, 1, jit=True)
        with binding.create_context() as context, binding.parse_assembly(source, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            options = binding.create_pipeline_tuning_options(speed_level=2)
            options.loop_vectorization, options.slp_vectorization, options.loop_unrolling = True, False, False
            builder = binding.create_pass_builder(machine, options)
            passes = self._pipeline(builder)
            _lock.is_independent = True
            try:
                passes.run(module, builder)
                return machine.emit_object(module)
            finally:
                _lock.is_independent = False


def all_passes(builder: Any) -> Any:
    """For scalar loops, which LLVM must vectorise itself."""
    return builder.getModulePassManager()


def few_passes(builder: Any) -> Any:
    """For kernels, which are written in vectors and with no expression repeated. The rest would only take time."""
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    return passes


@functools.cache
def _host_features() -> str:
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot ask on this system, and goes by the model's name
        return ""
