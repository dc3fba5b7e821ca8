"""How an array lies in its memory, and the order in which an operation reads it.

NumPy itself works out views, dtypes and memory orders, on shape-only arrays and small samples of a layout.
"""

import functools
import math
import mmap
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from numweld._native import config, share_slots
from numweld.arrays.core import structured
from numweld.arrays.core.declined import Declined
from numweld.fusion import moves
from numweld.graph.node import FUSABLE, Op, run_of
from numweld.runtime.device import DType
from numweld.runtime.host_memory import address_of, bytes_at

Shape = tuple[int, ...]
_WRITEABLE = 0x400  # reading `flags.writeable` warns for a result of `broadcast_arrays`


@share_slots
class Layout:
    """Strides are in bytes. The elements lie within `span` bytes, starting `low` bytes from the first."""

    __slots__ = (
        *("_shape_only", "address", "dtype", "itemsize", "low", "nbytes", "order", "regular", "shape", "size", "span"),
        *("strides", "access", "writeable"),
    )

    def __init__(self, shape: Shape, strides: Shape, dtype: DType, writeable: bool) -> None:
        self.shape = shape
        self.strides = strides
        self.dtype = FUSABLE.get(dtype, dtype)
        self.writeable = writeable
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True) if n > 1]
        self.low = sum(reach for reach in reaches if reach < 0)
        self.span = sum(map(abs, reaches)) + dtype.itemsize
        # Whether kernels can address it.
        self.regular = dtype in FUSABLE and not any(
            stride % dtype.itemsize for n, stride in zip(shape, strides, strict=True) if n > 1
        )
        self.itemsize = dtype.itemsize
        self.order = _order(shape, strides)
        self.access: Access | None = None  # in its own loop order, once that is needed
        self._shape_only: NDArray[Any] | None = None
        self.address = 0  # of the shape-only array

    @property
    def has_records(self) -> bool:
        """Whether it has whole records, whose fields kernels can address."""
        is_whole = self.dtype.names is not None and structured.storage_dtype(self.dtype) is not None
        return is_whole and not any(stride % self.itemsize for stride in self.strides)

    def own_access(self) -> "Access":
        self.access = self.access or Access(self, loop_order_of(self))
        return self.access

    def over(self, memory: Any, offset: int) -> NDArray[Any]:
        """A NumPy array of this layout, whose first element is `offset` bytes into `memory`."""
        array = numpy.ndarray(self.shape, self.dtype, memory, offset, self.strides)
        if not self.writeable:
            array.flags.writeable = False
        return array

    def shape_only(self) -> NDArray[Any]:
        """An array of this layout that takes no memory and reads as zeros. Writing to it would crash."""
        if self._shape_only is None:
            self._shape_only = self.over(_zero_pages(max(24, self.span.bit_length())), -self.low)
            self.address = address_of(self._shape_only)
        return self._shape_only

    def sample(self) -> NDArray[Any]:
        """The shape-only array cut to two elements on each axis, which NumPy treats as it would the whole."""
        corner: Any = (*[slice(2)] * len(self.shape), ...)
        return self.shape_only()[corner]


@functools.cache
def _zero_pages(bits: int) -> NDArray[numpy.uint8]:
    pages = mmap.mmap(-1, 1 << bits, mmap.MAP_PRIVATE, mmap.PROT_READ)
    return bytes_at(address_of(numpy.frombuffer(pages, numpy.uint8)), 1 << bits, pages)


# Equal layouts are nearly always one object, so that caches can key on identity.
config.layout = layout = functools.lru_cache(1 << 14)(Layout)


def layout_of(array: NDArray[Any]) -> Layout:
    return layout(array.shape, array.strides, array.dtype, bool(array.flags.num & _WRITEABLE))


def of_records(array: NDArray[Any]) -> Layout:
    """It is not shared with equal layouts, since a program may rename the fields of its dtype in place."""
    return Layout(array.shape, array.strides, array.dtype, bool(array.flags.num & _WRITEABLE))


@functools.lru_cache(1 << 12)
def dense(shape: Shape, dtype: DType, order: Shape | None = None) -> Layout:
    """The layout of a new array. `order` lists its axes from the slowest to the fastest, by default as C does."""
    strides, stride = [0] * len(shape), dtype.itemsize
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride
        stride *= shape[axis]
    if stride > sys.maxsize:
        raise Declined("it is larger than any array can be")
    return layout(shape, tuple(strides), dtype, True)


def order_of(array: Any) -> Shape:
    """The axes of an array or a layout, from the slowest in memory to the fastest."""
    return array.order if array.__class__ is Layout else _order(array.shape, array.strides)


@functools.lru_cache(1 << 12)
def _order(shape: Shape, strides: Shape) -> Shape:
    return tuple(sorted(range(len(shape)), key=lambda axis: (-abs(strides[axis]), shape[axis] == 1)))


def like(sample: NDArray[Any], shape: Sequence[int]) -> Layout:
    """The layout of a new array with the dtype and memory order of `sample`."""
    return dense(tuple(shape), sample.dtype, order_of(sample))


class LoopOrder(NamedTuple):
    """The order in which an operation visits the elements of `shape`, which is the order of its node."""

    shape: Shape
    order: Shape
    backwards: Shape = ()


@functools.lru_cache(1 << 12)
def loop_order_of(target: Layout) -> LoopOrder:
    """The loop order that goes up through the memory of `target`."""
    return LoopOrder(target.shape, order_of(target), tuple(k for k, stride in enumerate(target.strides) if stride < 0))


@share_slots
class Access:
    """Where the loops find an array's elements: from `shift` elements past its first, by `strides` in elements."""

    __slots__ = (
        "boundaries",
        "dtype",
        "flat",
        "run",
        "shape",
        "shift",
        "size",
        "strides",
        "updates",
        "views",
        "window",
    )

    def __init__(self, source: Layout, loops: LoopOrder) -> None:
        own = [0 if n == 1 else s // source.dtype.itemsize for n, s in zip(source.shape, source.strides, strict=True)]
        strides = [0] * (len(loops.shape) - len(own)) + own
        shift = 0
        for axis in loops.backwards:
            shift += (loops.shape[axis] - 1) * strides[axis]
            strides[axis] = -strides[axis]
        self.shape, self.strides, self.shift = moves.region(
            [loops.shape[axis] for axis in loops.order], [strides[axis] for axis in loops.order], shift
        )
        self.dtype = source.dtype
        self.size = math.prod(loops.shape)
        self.flat = self.strides in ((), (1,))
        self.run = run_of(self.dtype, self.size) if self.flat else 0  # a node with this `run` can be read with no view
        self.views: dict[int, Op] = {}  # by the place of the first element
        # For a small part of a stored value: `low`, the window's operation if unaligned and if aligned, and any view.
        self.window: tuple[int, Op, Op, Op | None] | None = None
        # These two are by an array's offset and the `run` of its storage's node.
        self.boundaries: dict[tuple[int, int], Op] = {}  # small views that leave a pending value pending
        self.updates: dict[tuple[int, int], Any] = {}  # see `writes.Update`

    def is_one_to_one(self) -> bool:
        """Whether it visits no element twice: each stride is larger than all that the faster axes span."""
        reach = 0
        for n, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if stride <= reach:
                return False
            reach += (n - 1) * stride
        return True


def remember(known: dict[Any, Any], key: object, value: object) -> None:
    """Keep something in one of an access's tables, which a moving slice must not grow for ever."""
    if len(known) > 64:
        known.clear()
    known[key] = value


access = functools.lru_cache(1 << 12)(Access)
