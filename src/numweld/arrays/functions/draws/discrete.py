"""Draws of integers, and `choice` with replacement."""

import math
from typing import Any

import numpy
from numpy.random import Generator, RandomState

from numweld.arrays.core import values
from numweld.arrays.core.array import INTEGERS, Array
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch.registry import function_for
from numweld.arrays.functions.draws import continuous, drawing
from numweld.arrays.functions.draws.arguments import check, method, place
from numweld.arrays.functions.draws.drawing import Distribution
from numweld.graph.random import samplers


def _bounded(generator: Any, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Array:
    """`RandomState` masks each number and rejects those that are too large. `Generator` follows Lemire."""
    shape, device = place(size)
    is_legacy = isinstance(generator, RandomState)

    def on_host(spare: Any, count: int) -> Any:
        if is_legacy:
            return RandomState.randint(spare, low, high, count, dtype)
        return Generator.integers(spare, low, high, count, dtype, endpoint)

    first, stop = (0, low) if high is None else (low, high)
    if first.__class__ not in INTEGERS or stop.__class__ not in INTEGERS:
        raise Declined("its bounds are not single integers")
    found, least, count = check(generator, on_host).dtype, int(first), int(stop) - int(first) + endpoint
    if found.kind == "b" or not found.isnative or count == 1:
        raise Declined("it draws booleans, swaps bytes, or has one value to choose from")
    bits = 64 if count > 1 << 32 else min(32, 8 * found.itemsize)
    if is_masked := is_legacy or count == 1 << 64:
        mask = (1 << (count - 1).bit_length()) - 1
        operands, kept = (mask, count - 1), count / (mask + 1)
    else:
        operands, kept = (count, (1 << bits) % count), 1 - (1 << bits) % count / (1 << bits)
    distribution = Distribution(
        on_host,
        found,
        samplers.integers,
        options=(bits, found.itemsize, is_masked),
        parameters=(least % (1 << 64), *operands),
        values_per_word=kept * 64 / bits,
        leftover="has_uint32" if bits < 64 else "",
    )
    result = drawing.draw(generator, distribution, shape, device)
    note_bounds(result, least, least + count - 1)
    return result


@method(Generator, "integers")
def integers(
    generator: Any, /, low: Any, high: Any = None, size: Any = None, dtype: Any = numpy.int64, endpoint: Any = False
) -> Array:
    if endpoint.__class__ is not bool:
        raise Declined("its `endpoint` is not a bool")
    return _bounded(generator, low, high, size, dtype, endpoint)


@method(RandomState, "randint")
def randint(generator: Any, /, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Array:
    return _bounded(generator, low, high, size, dtype, False)


@method(Generator, "choice")
@method(RandomState, "choice")
def choice(generator: Any, /, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Array:
    shape, device = place(size)
    population = None if a.__class__ in INTEGERS else as_array(a)
    if replace is not True or (population is not None and population.ndim != 1):
        raise Declined("it is without replacement, or its population is not a vector")
    count = int(a) if population is None else population.size
    if not 1 < count < 1 << 63:
        raise Declined("its population has one member, or too many")
    if p is None:
        chosen = _bounded(generator, 0, count, shape, numpy.int64, False)
    else:
        weights = values.peek(as_array(p))
        if count > math.prod(shape):
            raise Declined("it has more probabilities to check and add up on the host than values to draw")
        native = RandomState.choice if isinstance(generator, RandomState) else Generator.choice
        check(generator, lambda spare, size: native(spare, count, size, True, weights))
        totals = weights.astype(float).cumsum()
        fractions = continuous.standard("uniform", generator, shape, device)
        chosen = function_for(numpy.searchsorted)(totals / totals[-1], fractions, "right")
        note_bounds(chosen, 0, count - 1)
    return chosen if population is None else population[chosen]
