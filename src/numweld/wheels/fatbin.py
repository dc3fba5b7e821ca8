"""Lists the cubins and PTX in a `.nv_fatbin` section from their headers. Only small cubins are decompressed.

NVIDIA does not document this layout; the tests hold it against nvcc's own output.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from mmap import mmap

import cramjam

from numweld.wheels.archs import Arch, Pair

_MAGIC = struct.pack("<I", 0xBA55ED50)
_CONTAINER = struct.Struct("<4x2xHQ")  # header size, size of all entries
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")  # kind, header size, payload size, minor, major, architecture, flags
_SIZES = struct.Struct("<16xI36xQ")  # of a compressed entry's payload: without its padding, and decompressed
_PTX, _CUBIN = 1, 2
_LZ4, _ZSTD = 1 << 13, 1 << 15
_LARGEST_EMPTY_CUBIN = 1 << 16  # The link step's is about 2 kB.
_SUFFIX_FLAGS = {1 << 20: "a", 1 << 21: "f"}
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+)\.(\d+)")
# PTX 7.x comes with CUDA 11.x, 8.x with 12.x and 9.x with 13.x, except these.
_PTX_TOOLKITS = {(6, 3): (10, 0), (6, 4): (10, 1), (6, 5): (10, 2), (8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9)}


@dataclass(frozen=True)
class Image:
    """Code for one architecture."""

    arch: Arch
    is_ptx: bool
    toolkit: Pair | None  # the CUDA that wrote it; not read from a large compressed cubin


# The images of one source file. The driver loads the one that suits the GPU best.
Module = frozenset[Image]


def read_modules(data: bytes | mmap, start: int, end: int) -> Iterator[Module]:
    """The modules in data[start:end] that hold code. Raises ValueError where sizes do not add up."""
    if end > len(data):
        raise ValueError("its GPU code is cut short")
    while (start := data.find(_MAGIC, start, end)) >= 0:
        if start + _CONTAINER.size > end:
            raise ValueError("its GPU code is cut short")
        header, size = _CONTAINER.unpack_from(data, start)
        first, start = start + header, start + header + size
        if header < _CONTAINER.size or start > end:
            raise ValueError("a fat binary overruns its section")
        if module := _read_module(data, first, start):
            yield module


def _read_module(data: bytes | mmap, offset: int, end: int) -> Module:
    images, empty = set(), set()
    while offset + _ENTRY.size <= end:
        kind, header, size, minor, major, number, flags = _ENTRY.unpack_from(data, offset)
        entry, payload, offset = offset, offset + header, offset + header + size
        if header < _ENTRY.size or offset > end:
            raise ValueError("an entry overruns its fat binary")
        arch = Arch(number, next((suffix for flag, suffix in _SUFFIX_FLAGS.items() if flags & flag), ""))
        if kind == _PTX:
            images.add(Image(arch, True, _PTX_TOOLKITS.get((major, minor), (major + 4, minor))))
        elif kind == _CUBIN:
            cubin, start, stop = data, payload, offset
            if flags & (_LZ4 | _ZSTD):
                cubin = _decompressed(data, entry, payload, offset, flags)
                start, stop = 0, len(cubin)
            if cubin[start : start + 4] != b"\x7fELF":
                images.add(Image(arch, False, None))
            elif cubin.find(b".text.", start, stop) >= 0:
                images.add(Image(arch, False, _cubin_toolkit(cubin, start, stop)))
            else:
                empty.add(arch)
    # nvcc's link step adds a cubin with no function in it, for an architecture that the kernels may lack. A source
    # file with only host code gives such a cubin too, and PTX that is just as empty.
    return frozenset(image for image in images if image.arch not in empty)


def _decompressed(data: bytes | mmap, entry: int, payload: int, end: int, flags: int) -> bytes:
    """Nothing for a cubin that is too large to be an empty one."""
    packed_size, size = _SIZES.unpack_from(data, entry)
    if size > _LARGEST_EMPTY_CUBIN:
        return b""
    packed, cubin = data[payload : min(payload + packed_size, end)], bytearray(size)
    decompress = cramjam.zstd.decompress_into if flags & _ZSTD else cramjam.lz4.decompress_block_into
    try:
        decompress(packed, cubin)
    except cramjam.DecompressionError as error:
        raise ValueError(f"a cubin cannot be decompressed: {error}") from None
    return bytes(cubin)


def _cubin_toolkit(data: bytes | mmap, start: int, end: int) -> Pair | None:
    # Older cubins keep the toolkit's version in the ELF header's version field; newer ones name it in a note.
    version = int.from_bytes(data[start + 20 : start + 24], "little")
    if 80 <= version < 200:
        return divmod(version, 10)
    release = _RELEASE.search(data, start, end)
    return (int(release[1]), int(release[2])) if release else None
