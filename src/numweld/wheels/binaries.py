"""What one ELF file holds and needs: its GPU code, its CUDA runtime, and the torch symbols that it imports."""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from numweld.errors import WheelError
from numweld.wheels.archs import Arch
from numweld.wheels.fatbin import Image, Module, read_modules

ELF_MAGIC = b"\x7fELF"

_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section; pyelftools takes seconds over a large table
_WEAK = 2
_TORCH_SYMBOL = re.compile(rb"(?:_Z(?:T[VIS])?NK?(?:3c10|2at|5torch|6caffe2)|aoti_torch_)[^\0]*")
# A std::string in a mangled name. The old ABI's "Ss" is told from letters of an identifier by its neighbours.
_NEW_STRING, _OLD_STRING = re.compile(r"St7__cxx11|B5cxx11"), re.compile(r"(?<=[EKROPI_a-z])Ss(?![a-z]{3})")
# Repaired wheels put a hash into the names of the libraries that they bundle.
_RUNTIME = re.compile(r"lib(?:cudart|cublas|cublasLt|nvrtc)(?:[.-][0-9a-f]{8})?\.so\.(\d+)[.\d]*")


@dataclass(frozen=True)
class Binary:
    name: str
    modules: tuple[Module, ...]
    needed: tuple[str, ...]
    torch_imports: frozenset[str]
    torch_exports: frozenset[str]

    @property
    def images(self) -> frozenset[Image]:
        return frozenset().union(*self.modules)

    @property
    def cubins(self) -> set[Arch]:
        return {image.arch for image in self.images if not image.is_ptx}

    @property
    def ptx(self) -> set[Arch]:
        return {image.arch for image in self.images if image.is_ptx}

    @property
    def runtime(self) -> int | None:
        """The CUDA major of the shared libraries that it loads; None when it has them linked in, or needs none."""
        return next((int(match[1]) for name in self.needed if (match := _RUNTIME.fullmatch(name))), None)

    @property
    def cuda_major(self) -> int | None:
        return self.runtime or max((image.toolkit[0] for image in self.images if image.toolkit), default=None)

    @property
    def uses_torch(self) -> bool:
        return bool(self.torch_imports) or any(name.startswith(("libtorch", "libc10")) for name in self.needed)

    @property
    def uses_torch_cxx(self) -> bool:
        """False on torch's stable ABI, which is plain C."""
        return any(name.startswith("_Z") for name in self.torch_imports)

    @property
    def cxx11abi(self) -> bool | None:
        """None unless a std::string passes between this file and torch."""
        if any(_NEW_STRING.search(name) for name in self.torch_imports):
            return True
        return False if any(_OLD_STRING.search(name) for name in self.torch_imports) else None


def read_binary(file: BinaryIO, name: str, owner: str) -> Binary:
    """Reads an ELF file that is open on disk. Nothing in it is loaded or run."""
    try:
        elf = ELFFile(file)
        modules: tuple[Module, ...] = ()
        if (fatbin := elf.get_section_by_name(".nv_fatbin")) and fatbin["sh_type"] != "SHT_NOBITS":
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                modules = tuple(read_modules(data, fatbin["sh_offset"], fatbin["sh_offset"] + fatbin["sh_size"]))
        dynamic = next(elf.iter_sections("SHT_DYNAMIC"), None)
        needed = tuple(tag.needed for tag in dynamic.iter_tags("DT_NEEDED")) if dynamic else ()
        symbols = list(_torch_symbols(elf))
    except (ELFError, ValueError, OverflowError, MemoryError, AssertionError, struct.error) as error:
        raise WheelError(f"{name} in {owner} is damaged: {error}") from None
    imports = frozenset(symbol for symbol, defined in symbols if not defined)
    return Binary(name, modules, needed, imports, frozenset(symbol for symbol, defined in symbols if defined))


def torch_exports(library_dir: Path) -> frozenset[str]:
    """Every symbol that an extension can import from the torch whose libraries are in this folder."""
    exports: set[str] = set()
    for path in (*library_dir.glob("libc10*.so"), *library_dir.glob("libtorch*.so")):
        with path.open("rb") as file:
            try:
                exports.update(symbol for symbol, defined in _torch_symbols(ELFFile(file)) if defined)
            except (ELFError, struct.error) as error:
                raise WheelError(f"torch's library {path} is damaged: {error}") from None
    return frozenset(exports)


def _torch_symbols(elf: Any) -> Iterator[tuple[str, bool]]:
    """Each of torch's symbols that the file defines or must be given, and whether it defines it."""
    table = next(elf.iter_sections("SHT_DYNSYM"), None)
    if table is None or elf.elfclass != 64 or not elf.little_endian:
        return
    strings = table.stringtable.data()
    for offset, info, section in _SYMBOL.iter_unpack(table.data()):
        if (section or info >> 4 != _WEAK) and (match := _TORCH_SYMBOL.match(strings, offset)):
            yield match[0].decode("ascii", "replace"), section != 0
