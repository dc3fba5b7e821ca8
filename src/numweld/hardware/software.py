"""The CUDA software on this machine (libraries, Python packages, nvcc), and the surroundings that it runs in."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

_LIBRARY = re.compile(r"lib(cudart|nvrtc|cublas|cusolver|cufft|cudnn|nccl)\.so\.(\d+)[.\d]*")


@dataclass(frozen=True)
class Library:
    name: str
    major: int  # of the library itself; for cudart, nvrtc and cublas that is also CUDA's
    path: Path


@dataclass(frozen=True)
class Compiler:
    path: Path
    version: tuple[int, int]
    targets: frozenset[str]  # such as "sm_75"; empty when this nvcc is too old to list them


def cuda_libraries() -> list[Library]:
    """One copy of each major version of each library, from Python packages or else from the system."""
    folders = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    folders += [Path(entry) / "torch" / "lib" for entry in sys.path]
    folders += [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]
    folders += [Path(sys.prefix) / "lib", *(home / "lib64" for home in _toolkit_homes())]
    paths = [path for folder in folders for path in sorted(folder.glob("lib*.so.*"))]
    paths += map(Path, re.findall(r"=> (/.*)", _output(shutil.which("ldconfig") or "/sbin/ldconfig", "-p")))
    found: dict[tuple[str, int], Path] = {}
    for path in paths:
        if match := _LIBRARY.fullmatch(path.name):
            found.setdefault((match[1], int(match[2])), path)
    return [Library(name, major, path) for (name, major), path in sorted(found.items())]


def cuda_packages() -> dict[str, str]:
    """Versions of the installed packages that numweld's GPU device stands on: every CuPy, and cuda-bindings."""
    versions: dict[str, str] = {}
    for distribution in metadata.distributions():
        name = canonicalize_name(distribution.name or "")
        if re.fullmatch(r"cupy(-cuda\d+x?)?|cuda-bindings", name):
            versions.setdefault(name, distribution.version)
    return dict(sorted(versions.items()))


def cuda_compiler() -> Compiler | None:
    """The nvcc that builds will find: under CUDA_HOME or CUDA_PATH, on PATH, or in the default place."""
    *chosen, default = (shutil.which(home / "bin" / "nvcc") for home in _toolkit_homes())
    for path in (*chosen, shutil.which("nvcc"), default):
        if path and (release := re.search(r"release (\d+)\.(\d+)", _output(path, "--version"))):
            targets = frozenset(re.findall(r"sm_\d+", _output(path, "--list-gpu-code")))
            return Compiler(Path(path), (int(release[1]), int(release[2])), targets)
    return None


def notebook_service() -> str | None:
    """Either "Kaggle" or "Colab", or None elsewhere."""
    # Kaggle's image is built on Colab's and keeps its variables, so Kaggle is asked about first.
    if "KAGGLE_KERNEL_RUN_TYPE" in os.environ:
        return "Kaggle"
    return "Colab" if {"COLAB_RELEASE_TAG", "COLAB_GPU"} & os.environ.keys() else None


def has_nvidia_card() -> bool:
    """Whether an NVIDIA GPU sits on the PCI bus, which shows even when no driver does."""
    for device in Path("/sys/bus/pci/devices").glob("*"):
        with suppress(OSError):
            if (device / "vendor").read_text().strip() == "0x10de" and (device / "class").read_text()[:4] == "0x03":
                return True
    return False


def in_container() -> bool:
    return Path("/.dockerenv").exists() or Path("/run/.containerenv").exists()


def _toolkit_homes() -> list[Path]:
    chosen = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    return [Path(home) for home in (*chosen, "/usr/local/cuda") if home]


def _output(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
