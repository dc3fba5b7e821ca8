"""Maps a group's axes onto a device: which become loops, and which are unrolled into copies of the body."""

import functools
import itertools
import math
from collections.abc import Iterator

from numweld import thresholds
from numweld.codegen.backend import Backend, LoopNest, Unroll
from numweld.fusion import index as ix
from numweld.fusion.index import Index
from numweld.fusion.schedule.group import Group

STEP = 40  # the axis number reserved for the kernel's inner loop
_CACHE_LINE = 64

# Selects one unrolled copy along each axis of the group's space.
Choice = tuple[int, ...]


class Placement:
    """The pieces of a split loop count as one more axis, number `part`, after those of the space."""

    def __init__(self, group: Group, backend: Backend) -> None:
        space = self.space = group.space
        loop, self.part = space.loop, len(space.axes)
        length = 0 if loop is None else space.axes[loop].extent
        rows = [space.axes[k].extent for k in space.rows]
        is_split = group.folded or (space.sealed and group.looped)
        parts = backend.parts(math.prod(rows), length, space.loop_innermost) if is_split else 1
        self.large = space.points >= thresholds.WORTH_SPECIALISING
        self.tiling = backend.tile(self._nest(group, tuple(rows), length, parts))

        self.copies: list[list[Index]] = [list(map(ix.constant, range(min(a.extent, 16)))) for a in space.axes]
        self.copies.append([ix.ZERO])
        self.extents: list[int] = []
        self.length, self.parts = 0, 1
        unrolls = dict(zip(space.rows, self.tiling.rows, strict=True))
        # Lanes across rows lie on the last axis, so the pieces come before every row axis that follows the loop.
        tiles = {}
        for k in sorted([*unrolls, *([] if loop is None else [loop])]):
            if k == loop:
                self._place_loop(k, length, parts)
            else:
                tiles[k] = self._new_axis(-(-space.axes[k].extent // math.prod(unrolls[k])))
        for k, tile in tiles.items():
            tile_size = unrolls[k].tile_size
            counter = ix.combine([(tile, tile_size), (self._new_axis(tile_size), 1)]) if tile_size > 1 else tile
            self.copies[k] = _copies(counter, counter.high + 1, unrolls[k], ix.ZERO)
        self.extents = self.extents or [1]
        self._resolved: dict[tuple[Index, Choice], Index] = {}

    def _nest(self, group: Group, rows: tuple[int, ...], length: int, parts: int) -> LoopNest:
        moving = [expr for expr in group.loaded if any(index.axes for index in group.accesses[expr])]
        in_memory = [expr.dtype.itemsize for expr in (*moving, *group.outputs)] or [8]
        computed = [max(expr.dtype.itemsize, 4 * (expr.dtype.char == "e")) for expr in group.computed]
        return LoopNest(
            rows=rows,
            length=length,
            loop_innermost=self.space.loop_innermost,
            unrolled=group.unrolled_copies(),
            weight=group.weight + len(group.roots),
            narrowest=min(in_memory),
            widest=max(in_memory + computed),
            widest_stored=max((expr.dtype.itemsize for expr in group.outputs), default=1),
            is_stencil=any(len(group.accesses[expr]) > 2 for expr in group.loaded),
            transposed_axis=self._transposed_axis(group),
            scans=any(expr.name == "scan" for expr in group.looped),
            parts=parts,
            large=self.large,
        )

    def _transposed_axis(self, group: Group) -> int | None:
        rows = self.space.rows
        for expr in group.loaded if len(rows) > 1 and self.large else ():
            for index in group.accesses[expr]:
                factors = {atom.inner: abs(factor) for atom, factor in index.terms if atom.kind == "axis"}
                if factors.get(rows[-1], 0) * expr.dtype.itemsize >= _CACHE_LINE:
                    return next((place for place, k in enumerate(rows) if factors.get(k) == 1), None)
        return None

    def _new_axis(self, extent: int) -> Index:
        self.extents.append(extent)
        return ix.axis(len(self.extents) - 1, extent)

    def _place_loop(self, k: int, length: int, parts: int) -> None:
        unroll = self.tiling.loop
        self.length = -(-length // (math.prod(unroll) * parts))
        start = ix.ZERO
        if parts > 1:
            if self.tiling.along_loop:  # every piece starts on a whole vector
                self.length += -self.length % self.tiling.lanes
            piece = self.length * math.prod(unroll)
            self.parts = -(-length // piece)
            self.copies[self.part] = [self._new_axis(self.parts)]
            start = ix.combine([(self.copies[self.part][0], piece)])
        self.copies[k] = _copies(ix.axis(STEP, self.length), self.length, unroll, start)

    def choices(self, axes: int) -> Iterator[Choice]:
        """Every copy of something that depends on `axes`."""
        return itertools.product(*(range(len(c)) if axes >> k & 1 else (0,) for k, c in enumerate(self.copies)))

    def resolve(self, index: Index, choice: Choice) -> Index:
        """One copy of `index`, in the kernel's own axes."""
        key = index, narrowed(choice, index.axes)
        if key not in self._resolved:
            self._resolved[key] = ix.substitute(index, lambda k, _: self.copies[k][choice[k]])
        return self._resolved[key]

    def is_shared_by_pieces(self, index: Index) -> bool:
        """Whether the loop is split into pieces, and all of them compute the element at `index`."""
        return self.parts > 1 and not index.axes & (1 << self.part | 1 << (self.space.loop or 0))

    def overruns(self, axes: int, choice: Choice) -> list[tuple[Index, int]]:
        """The bounds checks that a copy needs on `axes`, where the unroll factor does not divide the extent."""
        places = [(self.copies[k][choice[k]], a.extent) for k, a in enumerate(self.space.axes) if axes >> k & 1]
        return [(place, extent) for place, extent in places if place.high >= extent]


@functools.lru_cache(1 << 12)
def narrowed(choice: Choice, axes: int) -> Choice:
    return tuple(copy if axes >> k & 1 else 0 for k, copy in enumerate(choice)) if any(choice) else choice


def _copies(counter: Index, count: int, unroll: Unroll, start: Index) -> list[Index]:
    first = ix.combine([(start, 1), (counter, unroll.width)])
    return [
        ix.shifted(first, runs * count * unroll.width + width)
        for runs in range(unroll.runs)
        for width in range(unroll.width)
    ]
