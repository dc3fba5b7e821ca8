"""A kernel's iteration space, which starts as one flat axis and is split only where a view needs it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from numweld import thresholds
from numweld.fusion import index as ix
from numweld.fusion.index import Index
from numweld.fusion.moves import TINY

_MOST_UNROLLED = 8


class Axis(NamedTuple):
    """`role` is one of:

    row      a parallel axis
    loop     an axis of the outputs that reductions or scans inside the kernel also run along
    extra    the axis of reductions inside the kernel, which the outputs lack
    folded   an axis that the kernel's outputs are themselves reduced over
    """

    extent: int
    role: str = "row"
    age: int = 0
    is_fields: bool = False  # whether it runs over the fields of an interleaved array, and so is always unrolled


@dataclass(frozen=True)
class Space:
    axes: tuple[Axis, ...]  # outermost first, except an extra axis, which is last
    extra_innermost: bool = False  # whether the extra axis runs along memory
    sealed: bool = False  # whether no further reduction or scan may use a loop

    @cached_property
    def loop(self) -> int | None:
        """The one axis that a row runs along. Other folded axes are left for a second kernel."""
        looped = [k for k, axis in enumerate(self.axes) if axis.role != "row"]
        if len(looped) > 1 and self.axes[looped[-1]].extent < 64:
            return max(reversed(looped), key=lambda k: self.axes[k].extent)
        return looped[-1] if looped else None

    @cached_property
    def unrolled(self) -> frozenset[int]:
        chosen = {k for k, axis in enumerate(self.axes) if axis.is_fields and k != self.loop}
        copies = math.prod(self.axes[k].extent for k in chosen)
        for k in sorted(range(len(self.axes)), key=lambda k: self.axes[k].age):
            more = copies * self.axes[k].extent
            worthwhile = more <= _MOST_UNROLLED and self.points >= more * thresholds.WORTH_UNROLLING
            if k != self.loop and k not in chosen and 1 < self.axes[k].extent <= TINY and worthwhile:
                chosen.add(k)
                copies = more
        return frozenset(chosen)

    @cached_property
    def points(self) -> int:
        return math.prod(axis.extent for axis in self.axes)

    @cached_property
    def rows(self) -> list[int]:
        """The axes that remain parallel loops."""
        return [k for k, axis in enumerate(self.axes) if k != self.loop and k not in self.unrolled and axis.extent > 1]

    @property
    def loop_innermost(self) -> bool:
        if self.loop is None or not self.rows:
            return self.loop is not None
        axis = self.axes[self.loop]
        return self.extra_innermost if axis.role == "extra" else self.loop > self.rows[-1] and axis.extent > TINY

    def position(self, k: int) -> Index:
        return ix.axis(k, self.axes[k].extent)

    def flat(self, chosen: Iterable[int]) -> Index:
        chosen = list(chosen)
        return ix.ravel([self.position(k) for k in chosen], [self.axes[k].extent for k in chosen])

    def having(self, *roles: str) -> list[int]:
        return [k for k, axis in enumerate(self.axes) if axis.role in roles]

    def absent(self, index: Index) -> list[int]:
        """The parallel loops that `index` does not depend on."""
        return [k for k in self.rows if not index.axes >> k & 1]

    def evaluations(self, index: Index) -> int:
        """How often a value at `index` is computed. It is shared between unrolled copies and lifted out of the loop."""
        return math.prod(axis.extent for k, axis in enumerate(self.axes) if index.axes >> k & 1 or k in self.rows)

    def copies(self, index: Index) -> int:
        return math.prod(self.axes[k].extent for k in self.unrolled if index.axes >> k & 1)

    def covers(self, index: Index, size: int) -> bool:
        """Whether storing at `index` would write each of `size` elements once."""
        return ix.is_one_to_one(index, size) and not self.absent(index)

    def split(self, k: int, inner: int) -> "Space":
        axis, age = self.axes[k], len(self.axes)
        halves = axis._replace(extent=axis.extent // inner, age=age), axis._replace(extent=inner, age=age)
        return replace(self, axes=(*self.axes[:k], *halves, *self.axes[k + 1 :]))

    def looping(self, k: int) -> "Space":
        return replace(self, axes=(*self.axes[:k], self.axes[k]._replace(role="loop"), *self.axes[k + 1 :]))

    def over_fields(self, k: int) -> "Space":
        return replace(self, axes=(*self.axes[:k], self.axes[k]._replace(is_fields=True), *self.axes[k + 1 :]))

    def with_extra(self, length: int, innermost: bool) -> "Space":
        return replace(self, axes=(*self.axes, Axis(length, "extra")), extra_innermost=innermost)
