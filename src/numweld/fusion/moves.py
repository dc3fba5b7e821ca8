"""Maps an index into a view, a roll or an updated region to an index into its source."""

from collections.abc import Sequence

from numweld.fusion import index as ix
from numweld.fusion.index import Index, Splitter

TINY = 4  # an axis this short is unrolled

# A shape, its strides and an offset, all in elements.
Region = tuple[tuple[int, ...], tuple[int, ...], int]
# It holds where 0 <= index < n.
Condition = tuple[Index, int]


def region(shape: Sequence[int], strides: Sequence[int], offset: int) -> Region:
    """The same elements in the same order, on as few axes as possible."""
    extents: list[int] = []
    steps: list[int] = []
    for extent, stride in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if steps and steps[-1] == extent * stride:
            extents[-1] *= extent
            steps[-1] = stride
        else:
            extents.append(extent)
            steps.append(stride)
    return tuple(extents), tuple(steps), offset


def through_view(index: Index, view: Region, split: Splitter) -> Index:
    shape, strides, offset = view
    return ix.combine(zip(ix.unravel(index, shape, split), strides, strict=True), offset)


def through_wrap(index: Index, detail: tuple[tuple[int, ...], ...], split: Splitter) -> Index:
    shape, source_shape, shifts = detail
    places = zip(ix.unravel(index, shape, split), source_shape, shifts, strict=True)
    return ix.ravel([ix.divide(ix.shifted(place, -shift), n, split)[1] for place, n, shift in places], source_shape)


def is_invertible(view: Region) -> bool:
    """Whether an element's place in the region can be read off its flat index, one stride after another."""
    shape, strides, offset = view
    if any(stride <= 0 for stride in strides):
        return False
    for k, stride in enumerate(strides):
        offset %= stride
        if offset + sum((n - 1) * step for n, step in zip(shape[k + 1 :], strides[k + 1 :], strict=True)) >= stride:
            return False
    return True


def into_region(index: Index, view: Region, split: Splitter) -> tuple[list[Condition], Index | None]:
    """When `index` falls in an invertible region, and where in it; None if it never does."""
    shape, strides, offset = view
    conditions, inner = [], []
    for extent, stride in zip(shape, strides, strict=True):
        place, index = ix.divide(index, stride, split)
        first, offset = divmod(offset, stride)
        is_piece = place.low >= 0 and extent <= place.high < TINY * extent and not first % extent
        piece, rest = ix.divide(place, extent, split) if is_piece else (None, place)
        if piece is not None and all(atom.kind == "axis" for atom, _ in piece.terms):
            # The region is one of a few equal pieces. Those form an unrolled axis, so the test becomes a constant.
            conditions.append((ix.shifted(piece, -first // extent), 1))
            inner.append(rest)
        else:
            conditions.append((ix.shifted(place, -first), extent))
            inner.append(ix.within(*conditions[-1]))
    conditions.append((ix.shifted(index, -offset), 1))
    if any(place.high < 0 or place.low >= extent for place, extent in conditions):
        return [], None
    needed = [(place, extent) for place, extent in conditions if place.low < 0 or place.high >= extent]
    return needed, ix.ravel(inner, shape)
