"""Validates a list of arrays, and caches what packing needs to know of their layouts."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy

from numweld.arrays.core import ownership
from numweld.arrays.core.array import Array, layout_of, wrap
from numweld.arrays.core.layouts import Layout, Shape
from numweld.codegen import table_copy
from numweld.fusion import moves
from numweld.runtime.device import DType

FLOATS = tuple(map(numpy.dtype, ("float16", "float32", "float64")))


class Packing:
    """The sizes and extents of a list's arrays, which do not depend on their addresses. None is a missing entry."""

    def __init__(self, entries: tuple[Layout | None, ...]) -> None:
        for place, layout in enumerate(entries):
            if layout is not None and layout.dtype not in FLOATS:
                raise TypeError(
                    f"Array {place} is {layout.dtype}, and only float16, float32 and float64 can be packed."
                )
        present = [layout for layout in entries if layout is not None]
        self.entries = entries
        self.filled = [place for place, layout in enumerate(entries) if layout is not None and layout.size]
        self.layouts = [layout for layout in present if layout.size]
        self.size = sum(layout.size for layout in present)
        self.nbytes = sum(layout.nbytes for layout in present)
        self.widest: DType = max(
            (layout.dtype for layout in present), key=lambda dtype: dtype.itemsize, default=FLOATS[1]
        )
        self.read_only = [
            place for place, layout in zip(self.filled, self.layouts, strict=True) if not layout.writeable
        ]
        self.lows = numpy.array([layout.low for layout in self.layouts], numpy.int64)
        self.highs = numpy.array([layout.low + layout.span for layout in self.layouts], numpy.int64)

    @functools.cached_property
    def shapes(self) -> list[Shape | None]:
        return [None if layout is None else layout.shape for layout in self.entries]

    @functools.cached_property
    def digest(self) -> bytes:
        """Equal in two processes if the shapes are."""
        return hashlib.blake2b(repr(self.shapes).encode(), digest_size=16).digest()

    def check_writeable(self) -> None:
        if self.read_only:
            raise ValueError(f"Array {self.read_only[0]} is read-only, so nothing can be unpacked into it.")


class ArrayList(NamedTuple):
    arrays: list[Array]  # those with elements
    packing: Packing


_packing = functools.lru_cache(64)(Packing)


def checked_list(items: Iterable[Any]) -> ArrayList:
    if hasattr(items, "shape") or isinstance(items, Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"Expected a list of arrays, got one {type(items).__name__}. Pass [x], or a dict's values().")
    given: list[Any] = [
        x if x is None or isinstance(x, Array) else as_array(x, f"Entry {k}") for k, x in enumerate(items)
    ]
    packing = _packing(tuple([x if x is None else layout_of(x) for x in given]))
    return ArrayList(given if len(packing.filled) == len(given) else [given[k] for k in packing.filled], packing)


def as_array(value: Any, what: str) -> Array:
    """Wrap a NumPy or GPU array as a numweld array, without a copy."""
    if isinstance(value, Array):
        return value
    if value.__class__ in (numpy.ndarray, numpy.memmap):
        return wrap(numpy.asarray(value))
    if ownership.is_gpu_array(value):
        return ownership.from_gpu(value)
    raise TypeError(f"{what} is a {type(value).__name__}. Expected an array of numweld's or NumPy's, or one on a GPU.")


def float_type(dtype: Any) -> DType:
    found = numpy.dtype(dtype)
    if found not in FLOATS:
        raise TypeError(f"A packed buffer is float16, float32 or float64, not {found}.")
    return FLOATS[FLOATS.index(found)]


@functools.lru_cache(64)
def table(packing: Packing, staged: tuple[int, ...]) -> table_copy.Table:
    """The copy kernel's table. The arrays listed in `staged` are described as dense, since it sees copies of them."""
    entries, dense = [], set(staged)
    for place, layout in enumerate(packing.layouts):
        itemsize = layout.dtype.itemsize
        axes = [(layout.size, itemsize)] if place in dense else _merged(layout)
        entries.append(table_copy.Entry(itemsize, *zip(*axes, strict=True)))
    return table_copy.describe(entries)


def _merged(layout: Layout) -> list[tuple[int, int]]:
    shape, strides, _ = moves.region(layout.shape, layout.strides, 0)
    return list(zip(shape, strides, strict=True)) or [(1, layout.dtype.itemsize)]
