"""Load compiled CPU kernels into this process, and say which vector maths routines they may call."""

import ctypes
import functools
from typing import Any

_LIBRARIES = ("libm.so.6", "libmvec.so.1", "libgcc_s.so.1")


@functools.cache
def _libraries() -> dict[str, ctypes.CDLL]:
    found = {}
    for name in _LIBRARIES:
        try:
            found[name] = ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
        except OSError:
            continue
    return found


@functools.cache
def has_symbol(name: str) -> bool:
    return any(hasattr(library, name) for library in _libraries().values())


@functools.cache
def _engine() -> Any:
    from llvmlite import binding

    _libraries()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    # Helper threads may still be in this code when the interpreter exits, so it is never unmapped.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def link(binary: bytes, name: str) -> int:
    """The address of the function `name`, which no other loaded object may define."""
    from llvmlite import binding

    engine = _engine()
    engine.add_object_file(binding.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    return engine.get_function_address(name)


def build(source: str) -> None:
    """Load a few lines of LLVM IR that are not worth a place in the kernel cache."""
    from llvmlite import binding

    engine = _engine()
    engine.add_module(binding.parse_assembly(source))
    engine.finalize_object()
