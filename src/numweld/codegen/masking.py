"""`x[mask]`, `x[mask] = values` and `nonzero` on all the CPU's cores, for NumPy arrays in C order.

One pass counts the true elements in each piece of the mask, which tells a second pass where each piece's items go.
Call these with the lock held.
"""

import functools
import math
import struct
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld.codegen.backend import Backend
from numweld.codegen.targets import backend_for
from numweld.runtime.device import Device, DType
from numweld.runtime.host_memory import address_of

_PIECES_PER_CHUNK = 4


class Masking:
    """One mask, counted. It must not change meanwhile, or the second pass would overrun the packed array."""

    def __init__(self, device: Device, mask: NDArray[numpy.bool_]) -> None:
        from numweld.codegen.llvm.mask_kernels import PIECE

        self._device, self._mask = device, mask
        self._starts = numpy.zeros(-(-mask.size // PIECE) + 1, numpy.int64)
        self._run("count", 0, 0, 0)
        self._starts[1:] = self._starts[:-1].cumsum()
        self._starts[0], self.count = 0, int(self._starts[-1])

    def pack(self, x: NDArray[Any]) -> NDArray[Any]:
        packed = self._new((self.count, *x.shape[self._mask.ndim :]), x.dtype)
        self._run("pack", x.nbytes // self._mask.size, address_of(x), address_of(packed))
        return packed

    def unpack(self, x: NDArray[Any], packed: NDArray[Any]) -> None:
        if packed.shape != (self.count, *x.shape[self._mask.ndim :]):
            raise ValueError("There is not one value for each chosen element.")
        self._run("unpack", x.nbytes // self._mask.size, address_of(x), address_of(packed))

    def nonzero(self) -> tuple[NDArray[Any], ...]:
        shape, found = self._mask.shape, []
        for axis, extent in enumerate(shape):
            found.append(self._new((self.count,), numpy.dtype(numpy.intp)))
            action = "places" if len(shape) == 1 else "indices"
            self._run(action, 8, 0, address_of(found[-1]), math.prod(shape[axis + 1 :]), extent)
        return tuple(found)

    def _new(self, shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
        memory = self._device.default_stream.allocate(math.prod(shape) * dtype.itemsize).memory
        return memory.view(dtype).reshape(shape)

    def _run(self, action: str, nbytes: int, *arguments: int) -> None:
        block, handle = self._device.argument_block(7 * 8)
        arguments = address_of(self._mask), self._mask.size, address_of(self._starts), *arguments
        struct.pack_into(f"{len(arguments)}q", block, 0, *arguments)
        function = _loaded(backend_for(self._device), action, nbytes)
        self._device.default_stream.launch(function, (len(self._starts) - 1, _PIECES_PER_CHUNK), handle)


@functools.cache
def _loaded(backend: Backend, action: str, nbytes: int) -> Any:
    from numweld.codegen.llvm import mask_kernels

    return backend.load([mask_kernels.counting() if action == "count" else mask_kernels.moving(action, nbytes)])[0]
