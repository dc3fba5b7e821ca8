"""One draw: kernels make nearly all of it, and NumPy its two ends, so that the state it leaves is NumPy's own."""

import functools
import logging
import math
import struct
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from numweld import thresholds
from numweld.arrays.core import device_memory, layouts, values
from numweld.arrays.core.array import Array
from numweld.arrays.core.config import config
from numweld.arrays.core.layouts import Layout, Shape
from numweld.arrays.functions.draws import generators
from numweld.arrays.functions.draws.generators import Kind, State
from numweld.codegen import random_streams
from numweld.codegen.random_streams import OVERLAP, SEGMENT
from numweld.graph.random import samplers
from numweld.graph.random.samplers import Sampler
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.runtime import selection
from numweld.runtime.device import Buffer, Device, DType, Stream

_CHECKED_WORDS = 16 * SEGMENT
_MOST_ROWS = 1 << 21  # in a fused draw, each of which needs an entry in a table
_log = logging.getLogger("numweld")
_drawn = Counter[Any]()  # values so far, by the sampler that could have drawn them
_checked: dict[Any, Sampler | None] = {}


class Distribution(NamedTuple):
    """A sampler with its arguments, and the call of NumPy's that gives the same values."""

    on_host: Callable[[Any, int], Any]  # of a generator and a count
    dtype: DType
    formula: Callable[..., Sampler]
    options: tuple[Any, ...] = ()
    parameters: tuple[int, ...] = ()
    values_per_word: float = 1.0  # on average
    leftover: str = ""  # the flag in a generator's state for what an earlier draw has left for this one
    calls_log1p: bool = False


def affine(offset: float = -0.0, scale: float = 1.0) -> tuple[int, ...]:
    """The parameters of a float64 sampler. The defaults change no value, not even the sign of a zero."""
    return struct.unpack("2Q", struct.pack("2d", offset, scale))


def inverse_exponential(*options: bool) -> Distribution:
    return Distribution(
        lambda generator, count: numpy.random.Generator.standard_exponential(generator, count, method="inv"),
        numpy.dtype(float),
        samplers.inverse_exponential,
        options,
        affine(),
        calls_log1p=not options,
    )


def draw(generator: Any, distribution: Distribution, shape: Shape, device: Device) -> Array:
    """The values, stored on `device`. Until a sampler has had enough work to repay compiling it, NumPy draws them.

    No program can tell which of the two did, so the choice may depend on what the process has drawn before.
    """
    kind, layout = generators.kind_of(generator), layouts.dense(shape, distribution.dtype)
    stream, key = selection.stream_on(device), (device, kind, distribution.formula, distribution.options)
    _drawn[key] += layout.size
    is_due = config.thorough or _drawn[key] >= thresholds.WORTH_A_SAMPLER
    sampler = _sampler(kind, distribution, stream) if is_due else None
    before = generators.state_of(generator)
    buffer, after = _fill(kind, before, distribution, sampler, layout, stream)
    generators.commit(generator, before, after)
    return device_memory.array_over(buffer, layout)


def fused_uniform(generator: Any, shape: Shape, device: Device) -> Array | None:
    """Floats in [0, 1) that are computed in the kernel that uses them, if the generator and the shape allow it."""
    kind, count = generators.kind_of(generator), math.prod(shape)
    if kind.is_twister or (count < thresholds.WORTH_A_SAMPLER and not config.thorough):
        return None
    if (row := generators.pcg64_row(shape)) is None or count > _MOST_ROWS * row or not _pcg64_is_numpys():
        return None
    before = generators.state_of(generator)
    result = generators.pcg64_array(before, shape, row, numpy.dtype(float), device)
    generators.commit(generator, before, generators.pcg64_after(before, count))
    return result


def _fill(
    kind: Kind, state: State, distribution: Distribution, sampler: Sampler | None, layout: Layout, stream: Stream
) -> tuple[Buffer, State]:
    count, itemsize = layout.size, layout.dtype.itemsize
    with lock:
        pending.make_room(layout.nbytes)
        pending.begin(stream)
    with generators.spare(kind) as spare:
        if sampler is None:
            generators.set_state(spare, state)
            host = distribution.on_host(spare, count)
            with lock, stream:
                return stream.take(host.view(numpy.uint8)), generators.state_of(spare)
        head, state = _leftovers(spare, state, distribution, count)
        with lock, stream:
            out, done = stream.allocate(layout.nbytes), len(head)
            random_streams.write_at(stream, out, 0, head)
        while (wanted := int((count - done) / distribution.values_per_word)) > 2 * SEGMENT:
            # A little more than the expected number of words saves a short batch at the end.
            segments = -(-min(wanted + 8 * math.isqrt(wanted), random_streams.batch_words(stream.device)) // SEGMENT)
            with lock, stream:
                words = generators.words(kind, state, segments * SEGMENT + OVERLAP, stream)
                place = out.address + done * itemsize
                made, used = random_streams.sample(
                    stream, sampler, distribution.parameters, words.address, segments, place, count - done
                )
                if not made:
                    break
                done, state = done + made, words.after(used)
                del words
        generators.set_state(spare, state)
        rest = distribution.on_host(spare, count - done)
        with lock, stream:
            random_streams.write_at(stream, out, done * itemsize, rest)
        return out, generators.state_of(spare)


def _leftovers(spare: Any, state: State, distribution: Distribution, count: int) -> tuple[Any, State]:
    """The values that come from half a word, or half a pair of normals, left in the generator; and its state then."""
    if state.get(distribution.leftover):
        for size in range(min(count, max(1, 4 // distribution.dtype.itemsize)), 0, -1):
            generators.set_state(spare, state)
            head = distribution.on_host(spare, size)
            if generators.is_same((after := generators.state_of(spare))["state"], state["state"]):
                return head, after
        state = state | {distribution.leftover: 0}  # it was rejected
    return numpy.empty(0), state


def _sampler(kind: Kind, distribution: Distribution, stream: Stream) -> Sampler | None:
    """None unless its first draw on this device agreed with the installed NumPy and C library."""
    key = stream.device, kind, distribution.formula, distribution.options
    if key not in _checked:
        _checked[key] = _trial(kind, distribution, stream)
        if _checked[key] is None:
            _log.info("numweld: NumPy's %s stream is not the known one.", distribution.formula.__name__)
    return _checked[key]


def _trial(kind: Kind, distribution: Distribution, stream: Stream) -> Sampler | None:
    options = distribution.options
    if distribution.calls_log1p:  # a ziggurat seldom does, so that is tried by itself
        found = (fuses for fuses in (True, False) if _sampler(kind, inverse_exponential(fuses), stream))
        if (fuses := next(found, None)) is None:
            return None
        options += (fuses,)
    try:
        sampler = samplers.build(distribution.formula, kind.is_twister, *options)
    except (LookupError, OSError):
        return None
    generator = kind.new(1)
    layout = layouts.dense((int(_CHECKED_WORDS * distribution.values_per_word),), distribution.dtype)
    buffer, state = _fill(kind, generators.state_of(generator), distribution, sampler, layout, stream)
    ours = values.peek(device_memory.array_over(buffer, layout))
    agrees = ours.tobytes() == distribution.on_host(generator, layout.size).tobytes()
    return sampler if agrees and generators.is_same(state, generators.state_of(generator)) else None


@functools.cache
def _pcg64_is_numpys() -> bool:
    """Checked in Python's integers, which saves compiling a kernel."""
    generator = Kind(is_legacy=False, is_twister=False).new(1)
    before = generators.state_of(generator)
    drawn, after = generator.random(100)[-1], generators.pcg64_after(before, 100)
    high, low = divmod(after["state"]["state"], 1 << 64)
    word = ((high ^ low) * ((1 << 64) + 1) >> (high >> 58)) % (1 << 64)
    return drawn == (word >> 11) * 2.0**-53 and generators.is_same(after, generators.state_of(generator))
