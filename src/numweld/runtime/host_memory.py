"""Host memory. A fresh page costs more than a pass over it, so freed blocks are kept: by malloc, or by a pool."""

import ctypes
import weakref
from typing import Any

import numpy
from numpy.typing import NDArray

from numweld import cgroups
from numweld.runtime.device import Allocator, Bytes

_word_at = ctypes.c_size_t.from_address
_PAGE = 4096
_STAGGERED_FROM = 1 << 17
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _LARGEST_IN_THE_HEAP = -1, -3, 1 << 25
_SPARE_BYTES, _SPARE_BLOCKS = 1 << 26, 32  # kept in case their sizes are wanted again, even as the pool grows
_STAGGER = 320  # arrays with the same offset in their pages map to the same cache sets


def address_of(array: NDArray[Any]) -> int:
    """An array's data pointer, read from its C struct. `__array_interface__` takes ten times as long."""
    return _word_at(id(array) + object.__basicsize__).value


class _Span:
    """Presents raw memory to NumPy, and keeps its owner alive."""

    __slots__ = ("__array_interface__", "__weakref__", "owner")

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


class _Loan(weakref.ref[Any]):
    """A weak reference to the array that has a block. Its callback is written in C, so no interrupt is lost in it."""

    __slots__ = ("block",)
    block: tuple[Any, int, int]  # its owner, address and size


class HostPool:
    """Hands out uint8 arrays. Its footprint passes the most that was in use at once by only a few spare blocks."""

    def __init__(self) -> None:
        self.allocator: Allocator | None = None
        # Those that have ended, oldest first. Callbacks append at any moment, which would stop a deque's iterator.
        self._free: list[_Loan] = []
        self._loans: dict[int, _Loan] = {}  # by id, since a weak reference calls back only if it is still alive
        self._most_cached = cgroups.usable_memory() // 8
        self._made = 0
        self._footprint = 0  # bytes in all blocks, lent or free
        self._pooled_from = _STAGGERED_FROM
        # glibc soon returns freed memory to the system, so the arrays that NumPy makes would keep faulting.
        if configure := getattr(ctypes.CDLL(None), "mallopt", None):
            configure(_M_MMAP_THRESHOLD, _LARGEST_IN_THE_HEAP)
            configure(_M_TRIM_THRESHOLD, min(self._most_cached // 2, 1 << 30))
            # Its heap joins and splits freed blocks, and shares them with NumPy's arrays, which a pool cannot do.
            self._pooled_from = _LARGEST_IN_THE_HEAP - 3 * _PAGE

    def allocate(self, nbytes: int) -> tuple[Bytes, int]:
        """An array and its address."""
        if self.allocator is not None:
            array = numpy.frombuffer(self.allocator(nbytes), numpy.uint8, nbytes)
            return array, check_aligned(address_of(array))
        if nbytes < _STAGGERED_FROM:
            array = numpy.empty(nbytes, numpy.uint8)
            return array, address_of(array)
        if nbytes < self._pooled_from:
            owner, address = self._staggered(nbytes)
            return bytes_at(address, nbytes, owner), address
        block = self._reuse(nbytes) or self._fresh(nbytes)
        array = bytes_at(block[1], nbytes, block[0])
        loan = _Loan(array.base, self._free.append)
        loan.block, self._loans[id(loan)] = block, loan
        return array, block[1]

    def cached(self) -> int:
        return sum(loan.block[2] for loan in self._free)

    def release(self) -> None:
        """Give all cached blocks back to the system, and what malloc keeps too."""
        self._drop(self.cached())
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    def _drop(self, nbytes: int) -> None:
        """Free at least `nbytes` of cached blocks, oldest first."""
        while nbytes > 0 and self._free:
            size = self._loans.pop(id(self._free.pop(0))).block[2]
            nbytes, self._footprint = nbytes - size, self._footprint - size

    def _reuse(self, nbytes: int) -> tuple[Any, int, int] | None:
        for place in range(len(self._free) - 1, -1, -1):
            if nbytes <= self._free[place].block[2] <= nbytes + nbytes // 4:
                loan = self._free.pop(place)
                if self._footprint > self._most_cached:
                    self._drop(self.cached() - self._most_cached)
                return self._loans.pop(id(loan)).block
        return None

    def _fresh(self, nbytes: int) -> tuple[Any, int, int]:
        self._drop(nbytes if len(self._free) > _SPARE_BLOCKS else min(nbytes, self.cached() - _SPARE_BYTES))
        nbytes += -nbytes % (1 << nbytes.bit_length() - 4)  # it can then serve a slightly longer array next time
        block = *self._staggered(nbytes), nbytes
        self._footprint += nbytes
        return block

    def _staggered(self, nbytes: int) -> tuple[Any, int]:
        """New memory's owner and address."""
        owner = numpy.empty(nbytes + 2 * _PAGE, numpy.uint8)
        self._made, start = self._made + 1, address_of(owner)
        return owner, start + -start % _PAGE + self._made * _STAGGER % _PAGE


pool = HostPool()
