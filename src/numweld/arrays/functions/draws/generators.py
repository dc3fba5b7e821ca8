"""NumPy's generators seen from outside: their state, and their coming words on a device."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy

from numweld.arrays.core import device_memory, layouts, reading, values
from numweld.arrays.core.array import Array, wrap
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.layouts import Shape
from numweld.codegen import random_streams
from numweld.graph.node import FUSABLE, Node, op
from numweld.graph.random import pcg64
from numweld.graph.random.mt19937 import WINDOW
from numweld.runtime.device import Device, DType, Stream

State = dict[str, Any]
_WORD = FUSABLE[numpy.dtype("uint64")]
_ROW = 2048  # words of PCG64 that are computed from one state, where the shape leaves a choice


class Kind(NamedTuple):
    is_legacy: bool
    is_twister: bool

    def new(self, seed: int) -> Any:
        bits = (numpy.random.MT19937 if self.is_twister else numpy.random.PCG64)(seed)
        return (numpy.random.RandomState if self.is_legacy else numpy.random.Generator)(bits)


class Words(NamedTuple):
    """Words on a device, which `owner` keeps there. `after` gives the bit generator's state when some are used."""

    address: int
    owner: Any
    after: Callable[[int], State]


_spares: dict[Kind, list[Any]] = {}


def kind_of(generator: Any) -> Kind:
    """A subclass may override the methods that NumPy's draws call, so only NumPy's classes and ours are taken."""
    if not generator.__class__.__module__.startswith(("numpy.random", "numweld.random")):
        raise Declined("its generator is of a subclass")
    bits = _bits_of(generator).__class__
    if bits not in (numpy.random.PCG64, numpy.random.MT19937):
        raise Declined("only PCG64 and MT19937 are drawn in parallel")
    return Kind(isinstance(generator, numpy.random.RandomState), bits is numpy.random.MT19937)


def _bits_of(generator: Any) -> Any:
    return getattr(generator, "_bit_generator", None)  # `RandomState` has no public name for it


def state_of(generator: Any) -> State:
    is_legacy = isinstance(generator, numpy.random.RandomState)
    return generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state


def set_state(generator: Any, state: State) -> None:
    if isinstance(generator, numpy.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def is_same(state: State, other: State) -> bool:
    def comparable(x: Any) -> Any:
        if isinstance(x, dict):
            return {name: comparable(item) for name, item in x.items()}
        return x.tobytes() if isinstance(x, numpy.ndarray) else x

    return comparable(state) == comparable(other)


def commit(generator: Any, before: State, after: State) -> None:
    """Finish a draw. The generator is not locked while the device works, so another thread may have drawn since."""
    with _bits_of(generator).lock:
        if not is_same(state_of(generator), before):
            raise Declined("another thread drew from its generator meanwhile")
        set_state(generator, after)


@contextmanager
def spare(kind: Kind) -> Iterator[Any]:
    """A generator of NumPy's to draw from on the side. They are kept, since seeding one takes a while."""
    spares = _spares.setdefault(kind, [])
    try:
        generator = spares.pop()
    except IndexError:
        generator = kind.new(0)
    try:
        yield generator
    finally:
        spares.append(generator)


def words(kind: Kind, state: State, count: int, stream: Stream) -> Words:
    """At least the next `count` words. Call it with the lock held, inside `with stream`."""
    if kind.is_twister:
        return _twister_words(state, count, stream)
    rows = -(-count // _ROW)
    rows += -rows % (1 << max(0, rows.bit_length() - 5))  # draws of about one size share a plan
    (leaf,) = device_memory.leaves_of([pcg64_array(state, (rows, _ROW), _ROW, _WORD, stream.device)])
    assert leaf.buffer is not None
    return Words(leaf.buffer.address, leaf, functools.partial(pcg64_after, state))


def _twister_words(state: State, count: int, stream: Stream) -> Words:
    first = state["state"]["pos"]
    if not 0 <= first <= WINDOW:
        raise Declined("its generator's position is outside its key")
    buffer = random_streams.twister_words(stream, state["state"]["key"], first + 2 * count)

    def after(used: int) -> State:
        start = (first + 2 * used - 1) // WINDOW * WINDOW
        key = stream.fetch(buffer, 4 * start, 4 * (start + WINDOW)).view(numpy.uint32).copy()
        return state | {"state": {"key": key, "pos": first + 2 * used - start}}

    return Words(buffer.address + 4 * first, buffer, after)


def pcg64_after(state: State, used: int) -> State:
    own = state["state"]
    return state | {"state": own | {"state": pcg64.advanced(own["state"], own["inc"], used)}}


@functools.lru_cache(1 << 8)
def pcg64_row(shape: Shape) -> int | None:
    """A length of row that divides an array of this shape along its axes, so that a kernel needs no division."""
    inner = 1
    for extent in reversed(shape):
        if inner * extent >= _ROW:
            fits = [n for n in range(-(-_ROW // 8 // inner), 8 * _ROW // inner + 1) if not extent % n]
            return min((inner * n for n in fits), key=lambda row: abs(math.log(row / _ROW)), default=None)
        inner *= extent
    return None


def pcg64_array(state: State, shape: Shape, row: int, dtype: DType, device: Device) -> Array:
    """The next words, or the floats made of them, as a pending array. Each `row` is computed from its first state."""
    increment, layout = state["state"]["inc"], layouts.dense(shape, dtype)
    first, rows = pcg64.advanced(state["state"]["state"], increment, 1), layout.size // row
    change = pcg64.first_change(first, increment)

    def spread(source: Node, strides: Shape, offset: int = 0) -> Node:
        return Node(op("view", _WORD, layout.size, ((rows, row), strides, offset)), (source,))

    def make(down: Array, across: Array) -> Node:
        (starts, at), (steps, offset) = reading.locate(down), reading.locate(across)
        factors = [Node(op("view", _WORD, rows, ((rows,), (1,), at + half * rows)), (starts,)) for half in range(2)]
        # A row's first state is s + G·d. The change that its first step makes is d + G·(a - 1)·d.
        operands = [
            spread(Node(op(name, _WORD, rows, (_WORD,) * 6), (*_halves(base), *_halves(slope), *factors)), (1, 0))
            for base, slope in ((first, change), (change, pcg64.first_change(change, 0)))
            for name in ("pcg64_low", "pcg64_high")
        ]
        operands += [spread(steps, (0, 1), offset + half * row) for half in range(2)]
        return Node(op(f"pcg64_{layout.dtype.name}", layout.dtype, layout.size, (_WORD,) * 6), tuple(operands))

    return values.build(device, layout, make, _geometric_sums(row, rows), _geometric_sums(1, row))


@functools.lru_cache(16)
def _geometric_sums(step: int, count: int) -> Array:
    """The low words, then the high words, of G(0), G(step), G(2·step) and so on."""
    power, first = pow(pcg64.MULTIPLIER, step, pcg64.MODULUS), pcg64.geometric_sum(step)
    sums = itertools.accumulate(range(count - 1), lambda g, _: (g * power + first) % pcg64.MODULUS, initial=0)
    pairs = numpy.frombuffer(b"".join(g.to_bytes(16, "little") for g in sums), "<u8").reshape(count, 2)
    return wrap(pairs.T.flatten())


def _halves(number: int) -> tuple[int, int]:
    return number % (1 << 64), number >> 64
