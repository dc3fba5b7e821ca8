"""Record a sum of products, such as a dot product or a narrow matrix product, as a fused reduction."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from numweld.arrays.core import layouts, reading, values
from numweld.arrays.core.array import Array, layout_of
from numweld.arrays.core.declined import fusable
from numweld.arrays.core.layouts import Access, Layout, Shape
from numweld.arrays.dispatch import policy, reduction
from numweld.arrays.dispatch.elementwise import broadcast
from numweld.fusion.moves import TINY
from numweld.graph.node import FUSABLE, Node, Op, cast, op
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.runtime.device import Device, DType

_HALF, _SINGLE = (FUSABLE[numpy.dtype(code)] for code in "ef")


class Sum(NamedTuple):
    """A sum of products over factors of known layouts."""

    accesses: tuple[Access, ...]
    multiply: Op
    runs: reduction.Runs
    layout: Layout  # of the result, in the memory order of the largest factor


@functools.lru_cache(1 << 8)
def sum_over(factors: tuple[Layout, ...], axes: Shape, dtype: DType) -> Sum:
    """The factors have equally many axes. The loops run along the largest, with the axes that it lacks innermost."""
    shape, largest = broadcast(*[x.shape for x in factors]), max(factors, key=lambda x: x.size)
    order = sorted(largest.order, key=lambda k: (largest.shape[k] == 1 or not largest.strides[k]) and shape[k] <= TINY)
    kept = [k for k in range(len(shape)) if k not in axes]
    layout = layouts.dense(tuple(shape[k] for k in kept), dtype, tuple(kept.index(k) for k in order if k in kept))
    loops, runs = reduction.runs_of(layouts.dense(shape, dtype, tuple(order)), axes, layout)
    wide = _SINGLE if dtype is _HALF else dtype
    multiply = op("multiply", wide, math.prod(shape), (wide, wide))
    return Sum(tuple(layouts.access(x, loops) for x in factors), multiply, runs, layout)


def record_sum(factors: list[Array], aligned: Callable[..., Any], axes: Shape, dtype: DType, device: Device) -> Array:
    """`aligned` gives the factors' layouts equally many axes. The products are nodes, and are never stored."""
    with lock:
        pending.look_if_due()
        factors = [values.bring(x, device, 0) for x in factors]
        plan = sum_over(aligned(*map(layout_of, factors)), axes, dtype)

        def make() -> Node:
            product, *others = map(reading.read, factors, plan.accesses)
            for factor in others:
                product = Node(plan.multiply, (product, factor))
            if not axes:
                return product if product.op.dtype is dtype else cast(product, dtype)
            if product.op.dtype is not plan.multiply.dtype:
                product = cast(product, plan.multiply.dtype)
            return reduction.folded("dot", product, plan.runs, dtype)

        return values.build(device, plan.layout, make)


def sum_of_products(factors: list[Array], axes: Shape, dtype: DType) -> Array:
    """The factors' broadcast product, summed over `axes`."""
    shape = broadcast(*[x.shape for x in factors])
    device = policy.device_for(factors, math.prod(shape))
    factors = [x[(*[None] * (len(shape) - x.ndim), ...)] for x in factors]
    return record_sum(factors, lambda *own: own, tuple(k % len(shape) for k in axes), fusable(dtype), device)
