"""NumPy's random generators, which draw NumPy's own streams on the host and hand the results over as our arrays."""

import math
from functools import wraps
from typing import Any

import numpy

from numweld import settings
from numweld.arrays.core import layouts
from numweld.arrays.core.array import INTEGERS, Array
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import library, policy
from numweld.arrays.dispatch.registry import Runs, implements, method_for
from numweld.arrays.functions.creation import MOST_BYTES
from numweld.graph.library import Routine
from numweld.runtime.threads import parallel_map

_PIECE = 1 << 18  # draws that one thread makes at a time
_DOUBLE = numpy.dtype("float64")
_WORK_PER_DRAW = 8


def _draw_uniform(xp: Any, out: Any, state: Any) -> None:
    flat = out.reshape(-1)

    def draw(start: int) -> None:
        bits = numpy.random.PCG64(0)
        bits.state = state
        numpy.random.Generator(bits.advance(start)).random(out=flat[start : start + _PIECE])

    parallel_map(draw, range(0, flat.size, _PIECE), settings.THREADS.get())


_UNIFORM = Routine("random", _draw_uniform)


@implements(numpy.random.Generator.random, runs=Runs("library", "host"), pure=False, expands=True)
def _uniform(generator: Any, /, size: Any = None) -> Array:
    """It takes one word for each value, so the generator can jump to where the draw will end, and the draw can wait."""
    shape, bits = size if size.__class__ is tuple else (size,), generator.bit_generator
    if bits.__class__ is not numpy.random.PCG64 or not INTEGERS.issuperset(map(type, shape)):
        raise Declined("only PCG64 can jump past a draw, and only one of a known size")
    shape = tuple(map(int, shape))
    if min(shape, default=0) < 1 or (count := math.prod(shape)) > MOST_BYTES // _DOUBLE.itemsize:
        raise Declined("it is empty, or larger than any memory")
    device = policy.device_for_draw(count)
    with bits.lock:
        state = bits.state
        bits.advance(count)
        bits.state = after = state | {"state": bits.state["state"]}  # `advance` drops a half word; a draw keeps it
    layout, reason = layouts.dense(shape, _DOUBLE), "it follows NumPy's own stream"
    try:
        return library.record(_UNIFORM, device, layout, scalars=(state,), work=_WORK_PER_DRAW * count, reason=reason)
    except MemoryError:
        with bits.lock:
            if bits.state == after:  # or else another thread has drawn since, and its numbers must not come again
                bits.state = state
        raise


def _subclass(native: type) -> Any:
    class EitherKind(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, native) if cls.__base__ is native else super().__instancecheck__(instance)

    draws = {
        name: method_for(member)
        for name, member in vars(native).items()
        if callable(member) and not name.startswith("_") and name not in ("get_state", "set_state", "spawn")
    }
    return EitherKind(native.__name__, (native,), {**draws, "__module__": "numweld.random", "__doc__": native.__doc__})


Generator = _subclass(numpy.random.Generator)
RandomState = _subclass(numpy.random.RandomState)
config.plain_types |= {Generator, RandomState}


@wraps(numpy.random.default_rng)
def default_rng(seed: Any = None) -> Any:
    made = numpy.random.default_rng(seed)
    return made if made is seed else Generator(made.bit_generator)


default_rng.__module__ = "numweld.random"  # where pickle finds it
