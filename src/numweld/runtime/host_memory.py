"""A pool of host memory. A fresh page costs more than a pass over it, so freed blocks are kept for reuse."""

import ctypes
from collections import deque
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld import cgroups
from numweld.runtime.device import Allocator, Bytes

_word_at = ctypes.c_size_t.from_address
_PAGE = 4096
_POOLED_FROM = 1 << 17  # below this, malloc reuses its own blocks well
_STAGGER = 320  # arrays with the same offset in their pages map to the same cache sets


def address_of(array: NDArray[Any]) -> int:
    """An array's data pointer, read from its C struct. `__array_interface__` takes ten times as long."""
    return _word_at(id(array) + object.__basicsize__).value


class _Span:
    """Presents raw memory to NumPy, and keeps its owner alive."""

    __slots__ = ("__array_interface__", "owner")

    def __init__(self, address: int, nbytes: int, owner: Any) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1", "version": 3}
        self.owner = owner


def bytes_at(address: int, nbytes: int, owner: Any) -> Bytes:
    """Raw memory as a new array. NumPy makes that array, not `owner`, the base of all its views."""
    return numpy.asarray(_Span(address, nbytes, owner))


def bytes_from(array: Any, nbytes: int) -> Bytes:
    """The `nbytes` that start at the first element of `array`."""
    return bytes_at(address_of(array), nbytes, array)


def check_aligned(address: int) -> int:
    if address % 16:
        raise ValueError(f"An allocator must give memory that starts at a multiple of 16 bytes, not at {address:#x}.")
    return address


class _Loan:
    """Owns a block while it is in use, and returns it to the pool when its last view is gone."""

    __slots__ = ("block", "returns")

    def __init__(self, block: tuple[Any, int, int], returns: deque[Any]) -> None:
        self.block = block
        self.returns = returns

    def __del__(self) -> None:
        self.returns.append(self.block)


class HostPool:
    """Hands out uint8 arrays. Its footprint never passes the most that was in use at once."""

    def __init__(self) -> None:
        self.allocator: Allocator | None = None
        # Blocks are (owner, address, size), oldest first. Loans only append, so they need no lock.
        self._free: deque[tuple[Any, int, int]] = deque()
        self._most_cached = cgroups.usable_memory() // 8
        self._made = 0

    def allocate(self, nbytes: int) -> tuple[Bytes, int]:
        """An array and its address."""
        if self.allocator is not None:
            array = numpy.frombuffer(self.allocator(nbytes), numpy.uint8, nbytes)
            return array, check_aligned(address_of(array))
        if nbytes < _POOLED_FROM:
            array = numpy.empty(nbytes, numpy.uint8)
            return array, address_of(array)
        block = self._reuse(nbytes) or self._fresh(nbytes)
        return bytes_at(block[1], nbytes, _Loan(block, self._free)), block[1]

    def cached(self) -> int:
        return sum(block[2] for block in tuple(self._free))

    def release(self, nbytes: float = float("inf")) -> None:
        """Give back at least `nbytes` of cached blocks, oldest first."""
        while nbytes > 0 and self._free:
            nbytes -= self._free.popleft()[2]

    def _reuse(self, nbytes: int) -> tuple[Any, int, int] | None:
        blocks = tuple(self._free)
        for place in range(len(blocks) - 1, -1, -1):
            if nbytes <= blocks[place][2] <= nbytes + nbytes // 8:
                del self._free[place]
                self.release(self.cached() - self._most_cached)
                return blocks[place]
        return None

    def _fresh(self, nbytes: int) -> tuple[Any, int, int]:
        self.release(nbytes)
        owner = numpy.empty(nbytes + 2 * _PAGE, numpy.uint8)
        self._made += 1
        start = address_of(owner)
        return owner, start + -start % _PAGE + self._made * _STAGGER % _PAGE, nbytes


pool = HostPool()
