"""A counter-based generator, whose draws are computed inside the kernels that use them."""

import itertools
import math
import operator
import secrets
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

from numweld.arrays.core import layouts, values
from numweld.arrays.core.array import Array
from numweld.arrays.core.ownership import as_array
from numweld.graph.node import FUSABLE, Node, op
from numweld.runtime import selection
from numweld.runtime.device import DType

_UINT64, _INT64 = FUSABLE[numpy.dtype("uint64")], FUSABLE[numpy.dtype("int64")]
_LOW = (1 << 32) - 1
Size = int | Sequence[int] | None


class DeviceGenerator:
    """Philox4x32-10. Elements 2i and 2i + 1 of draw d are the two 64-bit halves of the block for counter (i, d)."""

    def __init__(self, seed: int | None = None) -> None:
        self._key = secrets.randbits(64) if seed is None else operator.index(seed)
        if not 0 <= self._key < 1 << 64:
            raise ValueError(f"A seed is a whole number from 0 to 2**64 - 1, not {seed}.")
        self._draws = itertools.count()

    def random(self, size: Size = None, dtype: DTypeLike = "float64") -> NDArray[Any]:
        """Floats in [0, 1)."""
        return _finished(self._draw(size, _float(dtype)), size)

    def uniform(
        self,
        low: float | NDArray[Any] = 0.0,
        high: float | NDArray[Any] = 1.0,
        size: Size = None,
        dtype: DTypeLike = "float64",
    ) -> NDArray[Any]:
        size = _size_for(size, low, high)
        return _finished(low + (high - low) * self._draw(size, _float(dtype)), size, dtype)

    def standard_normal(self, size: Size = None, dtype: DTypeLike = "float64") -> NDArray[Any]:
        return _finished(self._normal(size, _float(dtype)), size)

    def normal(
        self,
        loc: float | NDArray[Any] = 0.0,
        scale: float | NDArray[Any] = 1.0,
        size: Size = None,
        dtype: DTypeLike = "float64",
    ) -> NDArray[Any]:
        if numpy.any(scale < 0):
            raise ValueError("scale < 0")
        size = _size_for(size, loc, scale)
        return _finished(loc + scale * self._normal(size, _float(dtype)), size, dtype)

    def integers(
        self, low: int, high: int | None = None, size: Size = None, dtype: DTypeLike = "int64", endpoint: bool = False
    ) -> NDArray[Any]:
        """Whole numbers from `low` up to `high`. No value is more likely than another by over one part in 2**32."""
        low, high = (0, operator.index(low)) if high is None else (operator.index(low), operator.index(high))
        limits, count = numpy.iinfo(dtype), high - low + bool(endpoint)
        if count < 1 or low < limits.min or low + count - 1 > limits.max:
            raise ValueError(f"No {limits.dtype} range runs from {low} to {high}.")
        drawn = words = self._draw(size, _UINT64)
        if count < 1 << 64:
            drawn = _high_word(words, count)
        if 1 << 32 < count < 1 << 64:  # 64 more bits of the fraction may carry into the result
            fraction = words * count
            drawn = drawn + (fraction + _high_word(self._draw(size, _UINT64), count) < fraction)
        return _finished(drawn + low % (1 << 64), size, dtype)

    def _normal(self, size: Any, dtype: DType) -> Any:
        """Box and Muller's method."""
        radius = numpy.sqrt(-2 * numpy.log(1 - self._draw(size, dtype)))
        return radius * numpy.cos(2 * math.pi * self._draw(size, dtype))

    def _draw(self, size: Any, dtype: DType) -> Any:
        """An array with at least one axis, so that arithmetic on it is recorded."""
        shape = numpy.broadcast_shapes(1 if size is None else size) or (1,)
        draw, count = next(self._draws), math.prod(shape)
        if not count:
            return as_array(numpy.empty(shape, dtype))
        blocks = -(-count // 2)

        def spread(extent: int, strides: tuple[int, int]) -> Node:
            places = Node(op("position", _INT64, extent))
            return Node(op("view", _INT64, 2 * blocks, ((blocks, 2), strides, 0)), (places,))

        def make() -> Node:
            args = spread(blocks, (1, 0)), draw, self._key, spread(2, (0, 1))
            node = Node(op(f"random_{dtype.name}", dtype, 2 * blocks, (_UINT64,) * 4), args)
            return Node(op("view", dtype, count, ((count,), (1,), 0)), (node,)) if count % 2 else node

        return values.build(selection.current_device(), layouts.dense(shape, dtype), make)


def device_rng(seed: int | None = None) -> DeviceGenerator:
    """A generator whose draws fuse into the work that uses them. Its streams are its own, not NumPy's."""
    return DeviceGenerator(seed)


def _float(dtype: Any) -> DType:
    if numpy.dtype(dtype).char not in "fd":
        raise TypeError(f"Random floats are float32 or float64, not {numpy.dtype(dtype)}.")
    return FUSABLE[numpy.dtype(dtype)]


def _size_for(size: Any, *parameters: Any) -> Any:
    shape = numpy.broadcast_shapes(*map(numpy.shape, parameters))
    if size is not None and numpy.broadcast_shapes(size, shape) != numpy.broadcast_shapes(size):
        raise ValueError(f"Parameters of shape {shape} do not fit the size {size}.")
    return shape or None if size is None else size


def _finished(x: Array, size: Any, dtype: Any = None) -> Any:
    x = x if dtype is None else x.astype(dtype, copy=False)
    return x[0] if size is None else x.reshape(()) if size == () else x


def _high_word(words: Any, factor: int) -> Any:
    """The upper 64 bits of each word times `factor`."""
    upper, lower = words >> 32, words & _LOW
    middle = upper * (factor & _LOW) + (lower * (factor & _LOW) >> 32)
    if factor <= _LOW:
        return middle >> 32
    return upper * (factor >> 32) + (middle >> 32) + ((middle & _LOW) + lower * (factor >> 32) >> 32)
