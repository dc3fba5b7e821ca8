"""Compile CUDA C with NVRTC, which needs no GPU."""

import functools
from collections.abc import Sequence
from typing import Any

from cuda.bindings import nvrtc

from numweld.errors import CompileError, DeviceError

# NumPy never contracts a multiply and an add, nor flushes subnormals, nor approximates a quotient or a root.
EXACT = ("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


@functools.cache
def version() -> tuple[int, int]:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except (RuntimeError, OSError) as error:
        raise DeviceError(f"NVRTC, which compiles GPU kernels, did not load: {error}. Try `numweld doctor`.") from error
    return major, minor


def identity(architecture: int, options: Sequence[str]) -> str:
    return f"nvrtc {version()} {_target(architecture)} {list(options)}"


def compile(source: str, architecture: int, options: Sequence[str], name: str = "kernel.cu", entry: str = "") -> bytes:
    """A cubin for `architecture` (90 is compute capability 9.0), or PTX if the GPU is newer than this NVRTC.

    Given the C++ name of an `entry`, the result starts with its symbol and a zero byte.
    """
    target = _target(architecture)
    flags = [flag.encode() for flag in (f"--gpu-architecture={target}", "--std=c++17", *options)]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), name.encode(), 0, [], [])
    try:
        if entry:
            nvrtc.nvrtcAddNameExpression(program, entry.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        if status:
            log = _text(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise CompileError(f"{name} did not compile for {target}:\n{log}")
        symbol = nvrtc.nvrtcGetLoweredName(program, entry.encode())[1] + b"\0" if entry else b""
        return symbol + _text(program, "CUBIN" if target.startswith("sm") else "PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def include_flags() -> list[str]:
    """Where CUDA's own headers are, if they are installed."""
    from cuda import pathfinder

    folders = [pathfinder.find_nvidia_header_directory(part) for part in ("cudart", "cccl")]
    return [f"-I{folder}" for folder in folders if folder]


@functools.cache
def _target(architecture: int) -> str:
    major, _ = version()
    _, known = nvrtc.nvrtcGetSupportedArchs()
    if architecture < min(known):
        raise DeviceError(
            f"CUDA {major} cannot compile for compute capability {architecture / 10}. Install the `cuda12` extra."
        )
    return f"sm_{architecture}" if architecture in known else f"compute_{max(a for a in known if a < architecture)}"


def _text(program: Any, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    content = bytearray(size)
    getattr(nvrtc, f"nvrtcGet{what}")(program, content)
    return bytes(content)
