"""Turns a loop's LLVM IR into a function in this process, through the disk cache."""

import ctypes
import functools
import hashlib
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import binding

from numweld import settings
from numweld.codegen import cache
from numweld.codegen.llvm.loop_support import NAME
from numweld.runtime import activity
from numweld.runtime.cpu import linker

Function = Callable[[Any], int]

# It keeps the interpreter's lock, so no other thread can resize or free an array under it between two polls.
_SIGNATURE = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_loaded: dict[str, Function] = {}


def load(source: str, may_compile: bool) -> Function | None:
    """None if it is in no cache, and may not be compiled. Hold the lock: LLVM's objects are not thread-safe."""
    name = f"numweld_loop_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    if name not in _loaded:
        source = source.replace(NAME, name)
        machine, compiler = _machine()
        binary = cache.read(compiler, source)
        if binary is None:
            if not may_compile:
                return None
            with activity.doing("compile", "compile"):
                binary = _compile(source, machine)
            cache.write(compiler, source, binary)
        if settings.DEBUG.get() >= 2:
            print(source, file=sys.stderr)
        _loaded[name] = _SIGNATURE(linker.link(binary, name))
    return _loaded[name]


@functools.cache
def _machine() -> tuple[Any, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    model = binding.get_host_cpu_name()
    try:
        features = binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot ask on this system, and goes by the model's name
        features = ""
    machine = binding.Target.from_default_triple().create_target_machine(model, features, opt=1, jit=True)
    return machine, f"llvm {binding.llvm_version_info} {machine.triple} {model} {features}"


def _compile(source: str, machine: Any) -> bytes:
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization, options.slp_vectorization, options.loop_unrolling = True, False, False
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return machine.emit_object(module)
