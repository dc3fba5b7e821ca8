"""One kernel per device that copies between a flat buffer and any list of float arrays, which a table describes.

The table is 64-bit words. For `count` arrays it has their addresses, then the number of each one's first tile, then
five words each (place in the buffer, size, itemsize, axes, where in the table those are), then the axes as
(extent, stride in bytes), fastest first. A tile is `TILE` elements of one array.
"""

import functools
import itertools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from numweld.codegen.cuda import table_kernel as for_cuda
from numweld.codegen.llvm import table_kernel as for_cpu
from numweld.codegen.targets import backend_for
from numweld.runtime.device import Device, Stream

THREADS, PER_THREAD = 256, 16
TILE = THREADS * PER_THREAD
_TILES_PER_CHUNK = 64
_ARGUMENTS = struct.Struct("PqPqqd")  # table, count, buffer, its itemsize, whether it is the target, scale


class Entry(NamedTuple):
    """An array that is not empty. It has at least one axis, and its strides are in bytes."""

    itemsize: int
    shape: Sequence[int]
    strides: Sequence[int]


class Table(NamedTuple):
    """The kernel's description of a list of arrays, with the addresses left blank."""

    words: NDArray[numpy.int64]
    arrays: int
    tiles: int
    size: int

    def with_addresses(self, addresses: Sequence[int]) -> NDArray[numpy.int64]:
        words = self.words.copy()
        struct.pack_into(f"{self.arrays}P", words.data, 0, *addresses)
        return words


def describe(entries: Sequence[Entry]) -> Table:
    firsts: list[int] = []
    rows: list[int] = []
    axes: list[int] = []
    tiles = place = 0
    for itemsize, shape, strides in entries:
        size = math.prod(shape)
        firsts.append(tiles)
        rows += place, size, itemsize, len(shape), 7 * len(entries) + len(axes)
        axes += itertools.chain(*zip(shape[::-1], strides[::-1], strict=True))
        tiles += -(-size // TILE)
        place += size
    return Table(numpy.array([0] * len(entries) + firsts + rows + axes, numpy.int64), len(entries), tiles, place)


@functools.cache
def _loaded(device: Device) -> tuple[Any, Any, Any]:
    source = for_cpu.source(TILE) if device.kind == "cpu" else for_cuda.source(THREADS, PER_THREAD)
    (function,) = backend_for(device).load([source])
    return function, *device.argument_block(_ARGUMENTS.size)


def prepare(
    stream: Stream, table: Table, table_at: int, buffer_at: int, itemsize: int, inwards: bool, scale: float
) -> tuple[Any, tuple[int, int], Any]:
    """The arguments of `stream.launch`, good until the next call. It copies `inwards` to the buffer, or out of it."""
    function, block, arguments = _loaded(stream.device)
    _ARGUMENTS.pack_into(block, 0, table_at, table.arrays, buffer_at, itemsize, inwards, scale)
    return function, (table.tiles, _TILES_PER_CHUNK if stream.device.kind == "cpu" else THREADS), arguments
