"""Compiles the user's hot Python loops to machine code. Importing it loads neither NumPy nor LLVM."""

from numweld.loops.decorator import compile_loops
from numweld.loops.instrumenting import instrument

__all__ = ["compile_loops", "instrument"]
