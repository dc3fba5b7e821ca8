"""`x[mask]`, `x[mask] = values` and `nonzero` on all the CPU's cores, for NumPy arrays in C order.

One pass counts the true elements in each piece of the mask, which tells a second pass where each piece's items go.
Call these with the lock held.
"""

import math
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld._native import MASK_KERNEL
from numweld.runtime.device import Device, DType
from numweld.runtime.host_memory import address_of

_PIECE, _PIECES_PER_CHUNK = 1 << 14, 4  # the first, and the actions, are as in `native/masks.c`
_COUNT, _PACK, _UNPACK, _INDICES = range(4)


class Masking:
    """One mask, counted. It must not change meanwhile."""

    def __init__(self, device: Device, mask: NDArray[numpy.bool_]) -> None:
        self._device, self._mask = device, mask
        self._starts = numpy.zeros(-(-mask.size // _PIECE) + 1, numpy.int64)
        self._run(_COUNT)
        self._starts[1:] = self._starts[:-1].cumsum()
        self._starts[0], self.count = 0, int(self._starts[-1])

    def pack(self, x: NDArray[Any]) -> NDArray[Any]:
        packed = self._new((self.count, *x.shape[self._mask.ndim :]), x.dtype)
        self._run(_PACK, x.nbytes // self._mask.size, address_of(x), address_of(packed))
        return packed

    def unpack(self, x: NDArray[Any], packed: NDArray[Any]) -> None:
        if packed.shape != (self.count, *x.shape[self._mask.ndim :]):
            raise ValueError("There is not one value for each chosen element.")
        self._run(_UNPACK, x.nbytes // self._mask.size, address_of(x), address_of(packed))

    def nonzero(self) -> tuple[NDArray[Any], ...]:
        shape, found = self._mask.shape, []
        for axis, extent in enumerate(shape):
            found.append(self._new((self.count,), numpy.dtype(numpy.intp)))
            self._run(_INDICES, 8, 0, address_of(found[-1]), math.prod(shape[axis + 1 :]), extent)
        return tuple(found)

    def _new(self, shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
        memory = self._device.default_stream.allocate(math.prod(shape) * dtype.itemsize).memory
        return memory.view(dtype).reshape(shape)

    def _run(
        self, action: int, itemsize: int = 0, full: int = 0, packed: int = 0, step: int = 1, extent: int = 1
    ) -> None:
        mask, starts = self._mask, self._starts
        block, handle = self._device.argument_block(9 * 8)
        block[:] = action, address_of(mask), mask.size, address_of(starts), itemsize, full, packed, step, extent
        self._device.default_stream.launch(MASK_KERNEL, (len(starts) - 1, _PIECES_PER_CHUNK), handle)
