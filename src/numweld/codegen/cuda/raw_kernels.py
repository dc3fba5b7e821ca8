"""Compile a user's CUDA kernel, along with a few lines that make the compiler describe its parameters."""

import math
import re
from collections.abc import Sequence
from typing import Any

from numweld.codegen.backend import binaries
from numweld.codegen.cuda import nvrtc
from numweld.errors import CompileError
from numweld.runtime import out_of_memory
from numweld.runtime.cuda.driver import check, driver

# `numweld_parameters` holds a letter and a size for each parameter, then a zero.
_DESCRIPTION = """
#line 1 "the declaration of KERNEL"
namespace numweld_inner {
template <class T> struct Kind { static constexpr int letter = '?'; };
template <class T> struct Kind<T*> { static constexpr int letter = 'P'; };
#define NUMWELD_KIND(T, L) template <> struct Kind<T> { static constexpr int letter = L; };
NUMWELD_KIND(float, 'f') NUMWELD_KIND(double, 'f') NUMWELD_KIND(bool, 'u') NUMWELD_KIND(char, 'i')
NUMWELD_KIND(signed char, 'i') NUMWELD_KIND(short, 'i') NUMWELD_KIND(int, 'i') NUMWELD_KIND(long, 'i')
NUMWELD_KIND(long long, 'i') NUMWELD_KIND(unsigned char, 'u') NUMWELD_KIND(unsigned short, 'u')
NUMWELD_KIND(unsigned, 'u') NUMWELD_KIND(unsigned long, 'u') NUMWELD_KIND(unsigned long long, 'u')
template <int N> struct List { int at[N]; };
template <class... A> constexpr __device__ List<sizeof...(A) + 1> describe(void (*)(A...)) {
  return {{(int)sizeof(A) << 8 | Kind<A>::letter..., 0}};
}
}
extern "C" { __device__ auto numweld_parameters = numweld_inner::describe((decltype(&KERNEL))nullptr); }
"""
_MOST_DYNAMIC_SHARED = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


class Loaded:
    def __init__(self, name: str, module: Any, symbol: bytes) -> None:
        self.name = name
        self.function = check(driver.cuModuleGetFunction(module, symbol))
        result = driver.cuModuleGetGlobal(module, b"numweld_parameters")
        address, words = check(result), bytearray(result[2])
        check(driver.cuMemcpyDtoH(words, address, len(words)))
        self.parameters = [(word >> 8, chr(word & 255)) for word in memoryview(words).cast("i")[:-1]]
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        self._most_threads = check(driver.cuFuncGetAttribute(limit, self.function))
        # By default a block has 48 KiB, less what the kernel declares statically. More must be asked for.
        self._shared = check(driver.cuFuncGetAttribute(_MOST_DYNAMIC_SHARED, self.function))

    def check(self, block: Sequence[int], shared: int) -> None:
        if math.prod(block) > self._most_threads:
            raise ValueError(
                f"{self.name} can run with {self._most_threads} threads in a block, not {math.prod(block)}."
            )
        if not 0 <= shared <= self._shared:
            if not 0 <= shared < 1 << 31 or driver.cuFuncSetAttribute(self.function, _MOST_DYNAMIC_SHARED, shared)[0]:
                raise ValueError(f"This GPU cannot give {self.name} {shared} bytes of shared memory.")
            self._shared = shared


def binary(source: str, name: str, options: Sequence[str], architecture: int) -> tuple[bytes, bytes]:
    """The kernel's symbol, and the binary that holds it."""
    flags = [*options, *nvrtc.include_flags()] if "#include" in source else list(options)

    def compile(text: str) -> bytes:
        try:
            return nvrtc.compile(text, architecture, flags, "kernel.cu", name)
        except CompileError as error:
            if not re.search(r"kernel\.cu\(\d+\): (catastrophic )?error", str(error)) and "the declaration of" in str(
                error
            ):
                raise CompileError(f"The source has no one __global__ function named {name}.\n{error}") from None
            raise

    text = source + _DESCRIPTION.replace("KERNEL", name)
    symbol, _, code = binaries([text], nvrtc.identity(architecture, options), compile)[0].partition(b"\0")
    return symbol, code


def load(device: Any, source: str, name: str, options: Sequence[str]) -> Loaded:
    major, minor = device.properties()["capability"]
    symbol, code = binary(source, name, options, 10 * major + minor)
    with device.default_stream:
        return Loaded(
            name, out_of_memory.with_retry(device, None, lambda: check(driver.cuModuleLoadData(code))), symbol
        )
