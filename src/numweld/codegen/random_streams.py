"""Launches the kernels that draw NumPy's streams: MT19937's words, and any sampler over a run of words.

A sampler's words are cut into segments. One pass counts each segment's values, which tells a second where to write
them. A ziggurat's attempt may run on into the next segment, so each segment finds its first attempt by starting a
little early. That could in principle go wrong, so a segment is used only if it starts where the one before it ended.

Call everything here with the lock held, inside `with stream`.
"""

import importlib
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from numweld import thresholds
from numweld.codegen.rounding import power_of_two_above
from numweld.codegen.targets import backend_for
from numweld.graph.random import mt19937
from numweld.graph.random.samplers import Sampler
from numweld.runtime import activity
from numweld.runtime.device import Buffer, Device, Geometry, Stream

SEGMENT = 2048  # words
OVERLAP = 32  # words that a sampler may read before and after its segment
_GPU_WINDOWS = 128  # that MT19937 is run from at once
_BEFORE_A_JUMP = 19968  # words that it reads after its window, rounded up to whole vectors
_SEGMENTS_PER_CHUNK = 16
_SHARE_OF_LIMIT = 64  # a batch takes no more than one part in this many of a memory limit


class Drawn(NamedTuple):
    values: int
    words: int


_loaded: dict[Any, list[Any]] = {}


def batch_words(device: Any) -> int:
    """How many words to make at a time. On the CPU they should still be in the cache when they are read."""
    words = thresholds.CPU_DRAW_BATCH * device.threads if device.kind == "cpu" else thresholds.GPU_DRAW_BATCH
    return words if device.limit is None else max(SEGMENT, min(words, device.limit // 8 // _SHARE_OF_LIMIT))


def sample(
    stream: Stream, sampler: Sampler, parameters: Sequence[int], words: int, segments: int, out: int, room: int
) -> Drawn:
    """From the words at one address, write fewer than `room` values at another, in as many whole segments as fit."""
    is_cpu, kernels = stream.device.kind == "cpu", _module(stream.device.kind)
    passes = _functions(stream.device, id(sampler), lambda module: module.sampler_sources(sampler, SEGMENT, OVERLAP))

    def run(function: Any, segments: int, rows: int = 0, staged: int = 0) -> None:
        geometry = (
            (segments, _SEGMENTS_PER_CHUNK) if is_cpu else (-(-32 * segments // kernels.THREADS), kernels.THREADS)
        )
        _launch(stream, function, geometry, 8 * SEGMENT * segments, words, out, rows, segments, staged, *parameters)

    if not sampler.rejects:
        if segments := min(segments, (room - 1) // (SEGMENT * sampler.candidates)):
            run(passes[0], segments)
        return Drawn(segments * SEGMENT * sampler.candidates, segments * SEGMENT)
    # A segment's row has its count, the word of its first attempt, and the word after its last.
    table = stream.allocate(3 * 8 * segments)
    staged = (
        stream.allocate(segments * kernels.staged_values(sampler, SEGMENT) * sampler.dtype.itemsize)
        if is_cpu
        else table
    )
    run(passes[0], segments, table.address, staged.address)
    counts, entries, exits = stream.fetch(table, 0, table.nbytes).view(numpy.int64).reshape(-1, 3).T
    totals = counts.cumsum()
    # An attempt that ends far into the overlap may have been cut short by the end of the words.
    is_sound = (totals < room) & (exits < numpy.arange(1, segments + 1) * SEGMENT + OVERLAP // 2)
    is_sound[1:] &= entries[1:] == exits[:-1]
    if not (segments := segments if is_sound.all() else int(is_sound.argmin())):
        return Drawn(0, 0)
    # Now it has where its values go, the word of its first attempt, and its count.
    table = stream.take(numpy.stack([totals - counts, entries, counts], 1).reshape(-1).view(numpy.uint8))
    run(passes[1], segments, table.address, staged.address)
    return Drawn(int(totals[segments - 1]), int(exits[segments - 1]))


def twister_words(stream: Stream, key: NDArray[numpy.uint32], count: int) -> Buffer:
    """MT19937's `key`, and at least `count` 32-bit words after it, untempered.

    Each jump doubles the number of known windows, evenly spaced. The recurrence is then run from all of them at once.
    """
    device: Any = stream.device
    is_cpu, kernels = device.kind == "cpu", _module(device.kind)
    extend, jump = _functions(device, "twister", lambda module: [module.EXTEND, module.JUMP])
    per_chunk, count = 1 if is_cpu else kernels.THREADS, count + -count % 16
    share = count / (device.threads if is_cpu else _GPU_WINDOWS) / 1.125  # a little over a power of two is rounded down
    spacing = power_of_two_above(max(share, thresholds.WORTH_A_JUMP * (4 if is_cpu else 1), 2 * _BEFORE_A_JUMP))
    windows = max(1, round(count / spacing))
    words = stream.allocate(4 * (mt19937.WINDOW + count))
    write_at(stream, words, 0, key)
    distances = [spacing << level for level in reversed(range((windows - 1).bit_length()))]
    if distances:
        exponents = stream.take(numpy.concatenate([*map(mt19937.jump_exponents, distances)]).view(numpy.uint8))
        address = exponents.address
    for distance in distances:
        sources, terms = -(-(windows * spacing - distance) // (2 * distance)), len(mt19937.jump_exponents(distance))
        _launch(stream, extend, (sources, per_chunk), 0, words.address, 2 * distance, sources, *[_BEFORE_A_JUMP] * 2)
        _launch(stream, jump, (sources * kernels.JUMP_PARTS, per_chunk), 0, words.address, address, terms, distance)
        address += 4 * terms
    # Each run goes on through the next one's window. It writes the same words there, but for 31 bits of the first,
    # which a jump cannot find and the recurrence does not read.
    last = count - (windows - 1) * spacing
    _launch(stream, extend, (windows, per_chunk), 4 * count, words.address, spacing, windows, spacing, last)
    return words


def write_at(stream: Stream, buffer: Buffer, offset: int, host: NDArray[Any]) -> None:
    """Copy a flat array of NumPy's to `offset` bytes into `buffer`."""
    if host.size:
        stream.copy(Buffer(buffer.address + offset, host.nbytes, buffer, stream), stream.take(host.view(numpy.uint8)))


def _module(kind: str) -> Any:
    return importlib.import_module(f"numweld.codegen.{'llvm' if kind == 'cpu' else kind}.random_kernels")


def _functions(device: Device, key: Any, sources: Callable[[Any], list[str]]) -> list[Any]:
    backend = backend_for(device)
    if (backend, key) not in _loaded:
        for other in backend.targets()[:-1]:  # a dry run collects a GPU's kernels
            other.load(sources(_module("cuda")))
        _loaded[backend, key] = backend.load(sources(_module(device.kind)))
    return _loaded[backend, key]


def _launch(stream: Stream, function: Any, geometry: Geometry, nbytes: int, *arguments: int) -> None:
    block, handle = stream.device.argument_block(8 * 8)
    struct.pack_into(f"{len(arguments)}Q", block, 0, *arguments)
    with activity.doing("kernel", "random", nbytes, stream):
        stream.launch(function, geometry, handle)
