"""Small wheels and binaries for tests. test_nvcc.py holds the same reader against a real compiler's output."""

import struct
import zipfile
from pathlib import Path

from packaging.tags import sys_tags

PYTHON = next(iter(sys_tags())).interpreter
PLATFORM = next(tag.platform for tag in sys_tags() if tag.platform.startswith("linux"))
TAGS = f"{PYTHON}-{PYTHON}-{PLATFORM}"

# c10::Error's constructor, as torchvision 0.19 and 0.24 import it.
OLD_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
NEW_ABI = "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"


def fatbin(cubins=(), ptx=(), ptx_version=(8, 1)):
    """One source file's GPU code, with payloads that look compressed."""
    entries = b""
    for kind, numbers in ((2, cubins), (1, ptx)):
        for number in numbers:
            major, minor = ptx_version if kind == 1 else (1, 7)
            entries += struct.pack("<HHIQ8xHHI32x", kind, 257, 64, 8, minor, major, number) + b"payload."
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def elf(gpu_code=b"", needed=(), imports=(), exports=()):
    """A shared library with only the sections that say what it holds and needs."""
    strings = b"\0" + b"".join(name.encode() + b"\0" for name in (*needed, *imports, *exports))

    def at(name):
        return strings.index(b"\0" + name.encode() + b"\0") + 1

    symbols = [struct.pack("<IBxH16x", at(name), 0x12, name in exports) for name in (*imports, *exports)]
    dynamic = b"".join(struct.pack("<QQ", 1, at(name)) for name in needed) + bytes(16)
    names = b"\0.shstrtab\0.dynstr\0.dynsym\0.dynamic\0.nv_fatbin\0"
    sections = [
        (b".shstrtab", 3, names, 0, 0),
        (b".dynstr", 3, strings, 0, 0),
        (b".dynsym", 11, bytes(24) + b"".join(symbols), 2, 24),
        (b".dynamic", 6, dynamic, 2, 16),
        (b".nv_fatbin", 1, gpu_code, 0, 0),
    ]
    body, table = b"", bytes(64)
    for name, kind, data, link, size in sections:
        table += struct.pack("<IIQQQQIIQQ", names.index(name), kind, 0, 0, 64 + len(body), len(data), link, 0, 1, size)
        body += data
    header = struct.pack("<HHIQQQIHHHHHH", 3, 62, 1, 0, 0, 64 + len(body), 0, 64, 56, 0, 64, len(sections) + 1, 1)
    return b"\x7fELF\2\1\1" + bytes(9) + header + body + table


def extension(cubins=(), ptx=(), cuda=12, symbol=OLD_ABI, ptx_version=(8, 1)):
    """A torch extension, or with no symbol a plain CUDA library."""
    torch = ["libc10.so"] if symbol else []
    return elf(fatbin(cubins, ptx, ptx_version), [f"libcudart.so.{cuda}", *torch], [symbol] if symbol else [])


def wheel(folder, stem, files=None, version=None, metadata="", tags=TAGS):
    """Writes `stem`-`tags`.whl. A `version` other than the stem's makes it a renamed wheel."""
    project, named_version = stem.split("-")[:2]
    version = version or named_version
    info = f"{project}-{version}.dist-info"
    members = {
        f"{project}/__init__.py": f"VARIANT = {stem!r}\n",
        **{f"{project}/{name}": data for name, data in (files or {}).items()},
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {project}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: false\nTag: {tags}\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*members, f"{info}/RECORD"))
    path = Path(folder, f"{stem}-{tags}.whl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def torch_files(version="2.4.0+cu121", cuda="12.1", exports=(OLD_ABI,), cubins=(75,)):
    """The files of a torch package that numweld reads."""
    return {
        "version.py": f"__version__ = {version!r}\ncuda: Optional[str] = {cuda!r}\n",
        "lib/libc10.so": elf(exports=exports),
        **({"lib/libtorch_cuda.so": elf(fatbin(cubins))} if cuda else {}),
    }


def write_files(folder, files):
    for name, data in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
