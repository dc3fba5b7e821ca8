"""Turns a loop's LLVM IR into a function in this process, through the disk cache."""

import ctypes
import hashlib
import sys
from collections.abc import Callable
from typing import Any

from numweld import settings
from numweld.codegen import cache
from numweld.codegen.llvm.compiler import Compiler, all_passes
from numweld.codegen.llvm.loop_support import NAME
from numweld.runtime import activity
from numweld.runtime.cpu import linker

Function = Callable[[Any], int]

# It keeps the interpreter's lock, so no other thread can resize or free an array under it between two polls.
_SIGNATURE = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_loaded: dict[str, Function] = {}
_compile = Compiler(all_passes)


def load(source: str, may_compile: bool) -> Function | None:
    """None if it is in no cache, and may not be compiled. Hold the lock: the linker is not thread-safe."""
    name, source = _named(source)
    if name not in _loaded:
        binary = cache.read(_compile.name, source)
        if binary is None:
            if not may_compile:
                return None
            with activity.doing("compile", "compile"):
                binary = _compile(source)
            cache.write(_compile.name, source, binary)
        if settings.DEBUG.get() >= 2:
            print(source, file=sys.stderr)
        _loaded[name] = _SIGNATURE(linker.link(binary, name))
    return _loaded[name]


def store(source: str) -> None:
    """Compile it into the disk cache."""
    _, source = _named(source)
    cache.write(_compile.name, source, _compile(source))


def _named(source: str) -> tuple[str, str]:
    name = f"numweld_loop_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
    return name, source.replace(NAME, name)
