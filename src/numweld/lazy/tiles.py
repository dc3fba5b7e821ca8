"""Run a library's routine that reads its operands many times, such as a matrix product, when some have been spilled.

One that could fit gets whole copies, and so has the same bits as ever. One that is larger than the device is cut into
tiles. A product's rounding depends on its shape, so the tiles depend on the device's capacity, never on what is free.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy

from numweld.graph.library import Axes, LibraryCall, Strided
from numweld.graph.spans import Span, merged
from numweld.runtime.device import Buffer
from numweld.runtime.spilling import SpillingStream

_SHARE = 8  # tiles take this small a part of the device, since a sort needs several times its input as workspace
_ALIGNMENT = 256  # a library may choose its kernel by an address modulo this
Extents = dict[Hashable, int]  # by the names of the axes


def run(call: LibraryCall, buffers: Sequence[Buffer], stream: SpillingStream, compute: Callable[..., Any]) -> None:
    """`compute(out, *operands)` runs the routine. The result's buffer comes first; in place, it is the only one."""
    assert call.routine.axes is not None
    places, names = (call.result, *call.operands)[: len(buffers)], call.routine.axes(call)[: len(buffers)]
    spans = merged(map(_span, buffers, places))
    if sum(stop - start for start, stop in spans) > (capacity := stream.capacity()):
        views = list(map(stream.borrow, buffers, places))
        if tile := _tile(views, names, capacity // _SHARE):
            return _in_tiles(views, names, tile, stream, compute, call.routine.in_place)
    _on_copies(buffers, places, stream, compute)


def _span(buffer: Buffer, place: Strided) -> Span:
    start, reaches = buffer.address + place.offset, [(n - 1) * s for n, s in zip(*place[1:3], strict=True)]
    return start + sum(min(x, 0) for x in reaches), start + sum(max(x, 0) for x in reaches) + place.dtype.itemsize


def _on_copies(
    buffers: Sequence[Buffer], places: Sequence[Strided], stream: SpillingStream, compute: Callable[..., Any]
) -> None:
    """The operands are copied, if room can be made. The result stays where it is."""
    views, copies = [stream.borrow(buffers[0], places[0])], dict[Span, Buffer]()
    for buffer, place in zip(buffers[1:], places[1:], strict=True):
        start, stop = span = _span(buffer, place)
        if span not in copies and stream.is_spilled(buffer):
            memory = stream.allocate_by_evicting(stop - start + start % _ALIGNMENT)
            if memory is not None:
                copies[span] = Buffer(memory.address + start % _ALIGNMENT, stop - start, memory, stream)
                stream.copy(copies[span], Buffer(start, stop - start, buffer, stream))
        if span in copies:
            buffer, place = copies[span], place._replace(offset=buffer.address + place.offset - start)
        views.append(stream.borrow(buffer, place))
    compute(*views)


def _tile(views: Sequence[Any], names: Sequence[Axes], room: int) -> Extents | None:
    """Halve the axis that adds the least copying, until the tiles fit. None if they never do."""
    whole, each = _extents(views, names), [_extents([view], [own]) for view, own in zip(views, names, strict=True)]

    def copied(tile: Extents) -> int:
        """An array is copied again for each tile along an axis that it lacks."""
        return sum(
            view.nbytes * math.prod(-(-whole[name] // tile[name]) for name in tile if name not in own)
            for view, own in zip(views, each, strict=True)
        )

    # A sum in float16 stays whole, since each part of it would be rounded.
    tile, may_cut = dict(whole), each[0] if views[0].dtype == numpy.float16 else whole
    while sum(_bytes_in_a_tile(view, own, tile) for view, own in zip(views, names, strict=True)) > room:
        halved = [{**tile, name: -(-n // 2)} for name, n in tile.items() if n > 1 and name in may_cut]
        if not halved:
            return None
        tile = min(halved, key=copied)
    return tile


def _in_tiles(
    views: Sequence[Any],
    names: Sequence[Axes],
    tile: Extents,
    stream: SpillingStream,
    compute: Callable[..., Any],
    in_place: bool,
) -> None:
    whole, summed = _extents(views, names), [name for name in tile if name not in names[0]]
    kept = [name for name in tile if name in names[0]]
    result, *operands = (_Tiles(view, own, tile, stream) for view, own in zip(views, names, strict=True))
    term = _Tiles(views[0], names[0], tile, stream) if any(tile[name] < whole[name] for name in summed) else result

    def corners(axes: list[Hashable]) -> list[Extents]:
        starts = itertools.product(*(range(0, whole[name], tile[name]) for name in axes))
        return [dict(zip(axes, start, strict=True)) for start in starts]

    for corner in corners(kept):
        total = result.load(corner) if in_place else result.empty(corner)
        for number, along_the_sum in enumerate(corners(summed)):
            out = term.empty(corner) if number else total
            compute(out, *(operand.load(corner | along_the_sum) for operand in operands))
            if number:
                with numpy.errstate(all="ignore"):
                    total += out
        result.store(corner, total)


class _Tiles:
    """Room for one tile of an array at a time. A tile is dense, in the array's own order, so that copies are quick."""

    def __init__(self, view: Any, names: Axes, tile: Extents, stream: SpillingStream) -> None:
        self._order = sorted(range(view.ndim), key=lambda axis: -abs(view.strides[axis]))
        self._view, self._names, self._tile = view.transpose(self._order), [names[k] for k in self._order], tile
        buffer = stream.allocate(_bytes_in_a_tile(view, names, tile))
        self._memory = stream.view(buffer, 0, (buffer.nbytes // view.itemsize,), (view.itemsize,), view.dtype)
        self._loaded: tuple[slice, ...] | None = None

    def empty(self, corner: Extents) -> Any:
        part = self._view[self._slices(corner)]
        return self._memory[: part.size].reshape(part.shape).transpose(numpy.argsort(self._order).tolist())

    def load(self, corner: Extents) -> Any:
        found, slices = self.empty(corner), self._slices(corner)
        if slices != self._loaded:
            found.transpose(self._order)[...], self._loaded = self._view[slices], slices
        return found

    def store(self, corner: Extents, values: Any) -> None:
        self._view[self._slices(corner)] = values.transpose(self._order)

    def _slices(self, corner: Extents) -> tuple[slice, ...]:
        return tuple(
            slice(corner[name], corner[name] + self._tile[name]) if name is not None and n > 1 else slice(None)
            for name, n in zip(self._names, self._view.shape, strict=True)
        )


def _extents(views: Sequence[Any], names: Sequence[Axes]) -> Extents:
    pairs = (pair for view, own in zip(views, names, strict=True) for pair in zip(own, view.shape, strict=True))
    return {name: n for name, n in pairs if name is not None and n > 1}


def _bytes_in_a_tile(view: Any, names: Axes, tile: Extents) -> int:
    return view.itemsize * math.prod(min(n, tile.get(name, n)) for name, n in zip(names, view.shape, strict=True))
