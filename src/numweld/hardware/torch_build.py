"""How the installed torch was built, read from its files: importing it is slow, and fails when CUDA is broken."""

import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

# A torch function that takes a std::string, as mangled under the C++11 ABI.
_CXX11_SYMBOL = re.compile(rb"_ZN3c10\w*St7__cxx11")


@dataclass(frozen=True)
class TorchBuild:
    version: Version
    cuda: tuple[int, int] | None  # None for a build without CUDA
    cxx11abi: bool | None
    library_dir: Path | None = None  # None for a torch that is only described


def installed_torch() -> TorchBuild | None:
    """The torch that `import torch` would load, or None when there is none that can be read."""
    try:
        spec = importlib.util.find_spec("torch")
        if spec is None or spec.origin is None:
            return None
        root = Path(spec.origin).parent
        source = (root / "version.py").read_text()
        version = Version(_assigned("__version__", source))
    except (OSError, ValueError, InvalidVersion):
        return None
    cuda = re.match(r"(\d+)\.(\d+)", _assigned("cuda", source))
    core = root / "lib" / "libc10.so"
    return TorchBuild(
        version,
        cuda=(int(cuda[1]), int(cuda[2])) if cuda else None,
        cxx11abi=_CXX11_SYMBOL.search(core.read_bytes()) is not None if core.is_file() else None,
        library_dir=core.parent if core.is_file() else None,
    )


def official_cxx11abi(version: Version, cuda: tuple[int, int] | None) -> bool | None:
    """The C++ ABI of PyTorch's own Linux wheels. That of 2.6 depends on its CUDA."""
    if version.release[:2] == (2, 6):
        return None if cuda is None else cuda == (12, 6)
    return version.release[:2] > (2, 6)


def _assigned(name: str, source: str) -> str:
    match = re.search(rf"""^{name}\b[^=\n]*=\s*['"]([^'"]*)['"]""", source, re.MULTILINE)
    return match[1] if match else ""
