"""The shared memory that holds a channel's message, and fast copies into and out of it.

Small pieces use `pread` and `pwrite`. Large ones are copied through a mapping on several threads, into reused blocks,
because faulting in a fresh page costs more than the copy that fills it.
"""

import functools
import mmap
import os
import weakref
from collections.abc import Callable

import numpy

from numweld import settings
from numweld.runtime.device import Bytes
from numweld.runtime.host_memory import bytes_from
from numweld.runtime.threads import parallel_map

_MOST_KEPT = 256 << 20  # bytes kept between messages: of shared memory, and of each side's reusable blocks
_MAPPED_FROM = 256 << 10
_PER_THREAD = 4 << 20  # A smaller copy takes less time than starting a thread.
_MOST_THREADS = 8


class SharedBuffer:
    """It has no lock: the channel's protocol lets only one side use it at a time."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._blocks: list[tuple[Bytes, weakref.ref[Bytes]]] = []  # each with its latest view, newest first

    def put(self, piece: memoryview, offset: int) -> None:
        if len(piece) < _MAPPED_FROM:
            self._write(piece, offset)
        else:
            self._copy(numpy.frombuffer(piece, numpy.uint8), offset, numpy.copyto, self._write)

    def take(self, nbytes: int, offset: int) -> Bytes:
        """Copy `nbytes` out, into an array that the caller owns."""
        if nbytes < _MAPPED_FROM:
            self._read((piece := numpy.empty(nbytes, numpy.uint8)).data, offset)
        else:
            self._copy(piece := self._borrow(nbytes), offset, lambda shared, own: numpy.copyto(own, shared), self._read)
        return piece

    def clear(self, nbytes: int) -> None:
        """Shrink the file again after an oversized message has been read."""
        if nbytes > _MOST_KEPT:
            os.ftruncate(self._descriptor, _MOST_KEPT)

    def close(self) -> None:
        vars(self).pop("_mapped", None)
        self._blocks.clear()
        os.close(self._descriptor)

    @functools.cached_property
    def _mapped(self) -> Bytes:
        """A mapping of the first `_MOST_KEPT` bytes. The file never shrinks below that; untouched pages are free."""
        try:
            if os.fstat(self._descriptor).st_size < _MOST_KEPT:
                os.ftruncate(self._descriptor, _MOST_KEPT)
            return numpy.frombuffer(mmap.mmap(self._descriptor, _MOST_KEPT), numpy.uint8)
        except OSError:  # A limit on files or on address space forbids it.
            return numpy.empty(0, numpy.uint8)

    def _copy(
        self,
        piece: Bytes,
        offset: int,
        mapped: Callable[[Bytes, Bytes], None],
        beyond: Callable[[memoryview, int], None],
    ) -> None:
        shared = self._mapped[offset : offset + len(piece)]
        threads = max(1, min(len(piece) // _PER_THREAD, settings.THREADS.get(), _MOST_THREADS))
        each = -(-len(piece) // threads)

        def copy(start: int) -> None:
            own, there = piece[start : start + each], shared[start : start + each]
            mapped(there, own[: len(there)])
            beyond(own[len(there) :].data, offset + start + len(there))

        parallel_map(copy, range(0, len(piece), each), threads)

    def _write(self, rest: memoryview, offset: int) -> None:
        while rest:
            done = os.pwrite(self._descriptor, rest, offset)
            rest, offset = rest[done:], offset + done

    def _read(self, rest: memoryview, offset: int) -> None:
        while rest:
            if not (done := os.preadv(self._descriptor, [rest], offset)):
                raise EOFError("the shared memory ends before the message does")
            rest, offset = rest[done:], offset + done

    def _borrow(self, nbytes: int) -> Bytes:
        """Reuse a block that no array refers to any more, or allocate one.

        `HostPool` is unsuitable: it trims only when it allocates, so an idle owner would keep every freed result.
        """
        spare = (k for k, (block, loan) in enumerate(self._blocks) if len(block) == nbytes and loan() is None)
        place = next(spare, None)
        block = numpy.empty(nbytes, numpy.uint8) if place is None else self._blocks.pop(place)[0]
        loan = block.view()
        self._blocks.insert(0, (block, weakref.ref(loan)))
        while sum(len(block) for block, _ in self._blocks) > _MOST_KEPT:
            self._blocks.pop()
        return bytes_from(loan, nbytes)  # A plain view's base would be `block`, and `loan` would die too early.
