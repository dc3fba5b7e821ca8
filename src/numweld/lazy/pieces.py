"""Run a kernel over spilled buffers in pieces: a range of its rows at a time, on a copy of what those rows read.

A kernel that reads across the link pays again for each neighbour of a stencil and each pass over a row. A piece's input
crosses once, on a second stream. Results are stored straight to wherever their buffer lies. Each row does what it would
in one launch, so no bit changes.
"""

import struct
from collections.abc import Sequence
from functools import partial

from numweld import thresholds
from numweld.graph.spans import Reads, Span, merged
from numweld.lazy.plan_cache import LoadedLaunch
from numweld.runtime.device import Buffer, Stream
from numweld.runtime.spilling import SpillingStream

_ALIGNMENT = 256  # a copy keeps its address modulo this, for the sake of wide loads
_WORTH_A_COPY = 1.5  # loads for each element; what is read only once streams across the link as fast as a copy does


def launch(loaded: LoadedLaunch, buffers: Sequence[Buffer], stream: Stream) -> None:
    """`buffers` has one for each pointer, and the argument block is filled. If pieces gain nothing, it runs whole."""
    if not (isinstance(stream, SpillingStream) and stream.is_spilling() and _in_pieces(loaded, buffers, stream)):
        stream.launch(loaded.function, loaded.geometry, loaded.arguments)


def _in_pieces(loaded: LoadedLaunch, buffers: Sequence[Buffer], stream: SpillingStream) -> bool:
    large = {k: x for k, x in enumerate(buffers) if x.nbytes >= thresholds.LEAST_STAGED}
    spilled = {k: x for k, x in large.items() if stream.is_spilled(x)}
    if not spilled:
        return False
    room = min(thresholds.MOST_STAGED, stream.room(briefly=True) // 2) // _ALIGNMENT * _ALIGNMENT
    if room < thresholds.LEAST_STAGED:
        return False
    reads = Reads(loaded.launch)
    to_copy = partial(_worth_copying, reads, spilled)
    # As many rows as fill two thirds of the room, which leaves some for the rows around them that a stencil reads.
    whole = sum(stop - start for start, stop in to_copy(0, reads.rows, float("inf")))
    block = stream.rows_in_a_block(loaded.geometry, loaded.launch.kernel.lanes)
    rows = min(reads.rows, max(1, reads.rows * room * 2 // (3 * whole + 1) // block) * block)
    rows += -rows % block
    middle = reads.rows // rows // 2 * rows
    if whole < thresholds.LEAST_STAGED or not to_copy(middle, min(middle + rows, reads.rows), room):
        return False
    try:
        halves = [stream.allocate_on_device(room) for _ in range(2)]
    except MemoryError:  # the room is not all in one piece
        return False

    copier, free_at = stream.copier, [stream.record()] * 2
    for number, start in enumerate(range(0, reads.rows, rows)):
        stop, half = min(start + rows, reads.rows), number % 2
        addresses, place = [buffer.address for buffer in buffers], halves[half].address
        copier.wait(free_at[half])
        for (first, last), pointers in to_copy(start, stop, room).items():
            place += (first - place) % _ALIGNMENT
            copier.copy(Buffer(place, last - first, None, copier), Buffer(first, last - first, None, copier))
            for pointer in pointers:
                addresses[pointer] += place - first
            place += last - first
        stream.wait(copier.record())
        struct.pack_into(f"{len(addresses)}q", loaded.block, 0, *addresses)
        stream.launch_blocks(loaded.function, loaded.geometry, loaded.arguments, start // block, -(-stop // block))
        free_at[half] = stream.record()
    return True


def _worth_copying(
    reads: Reads, spilled: dict[int, Buffer], start: int, stop: int, room: float
) -> dict[Span, list[int]]:
    """The addresses to copy for these rows, with the pointers into each span. Other pointers read across the link."""
    spans = {}
    for pointer, (low, high) in reads.spans(start, stop).items():
        if (buffer := spilled.get(pointer)) is not None and (low := max(low, 0)) < (high := min(high, buffer.nbytes)):
            spans[pointer] = buffer.address + low, buffer.address + high
    found = {}
    for first, last in sorted(merged(spans.values()), key=lambda span: span[1] - span[0]):
        pointers = [pointer for pointer, span in spans.items() if first <= span[0] < last]
        loaded = sum(reads.bytes_a_row[pointer] for pointer in pointers) * (stop - start)
        if last - first <= min(room - _ALIGNMENT, loaded / _WORTH_A_COPY):
            found[first, last] = pointers
            room -= last - first + _ALIGNMENT
    return found
