"""Means, variances and deviations. Each is a dozen operations, so it is built as nodes, with no arrays in between."""

import functools
import math
from typing import Any

import numpy

from numweld import thresholds
from numweld.arrays.core import layouts, reading, values
from numweld.arrays.core.array import Array, layout_of
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout, Shape
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.selections import Selected, selected
from numweld.arrays.dispatch import policy, reduction
from numweld.arrays.dispatch.registry import both, implements
from numweld.arrays.functions.reductions import UNSET, into
from numweld.arrays.indexing.assignment import where
from numweld.fusion import moves
from numweld.graph.node import FUSABLE, Node, Op, cast, number, op
from numweld.runtime.device import DType

_SAMPLED = 16
_BOOL, _HALF, _SINGLE, _DOUBLE = (FUSABLE[numpy.dtype(code)] for code in "?efd")


@implements(*both("mean"), scalars=True, on_mask=lambda mask: numpy.float64(numpy.count_nonzero(mask) / mask.size))
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    is_whole = axis is None and dtype is None and out is None and keepdims in (False, UNSET)
    if is_whole and (state := selected(a)) and state.values.dtype.char in "fd" and not config.like_cupy:
        return _mean_of_selection(state)
    x = as_array(a)
    device = policy.device_for([x], x.size)
    axes, layout = _result(numpy.mean, x, axis, dtype, keepdims)
    wide = _SINGLE if dtype is None and layout.dtype is _HALF else layout.dtype

    def make(x: Array) -> Node:
        loops, runs = reduction.runs_of(layout_of(x), axes, layout)
        return _as(_average(reading.read_along(x, loops), runs, wide, x.size // layout.size), layout.dtype)

    return into(out, values.build(device, layout, make, x))


def _mean_of_selection(state: Selected) -> Any:
    """`x[mask].mean()`, from a sum and a count, with no compaction."""
    x, mask = state.values, state.mask[(..., *[None] * (state.values.ndim - state.mask.ndim))]
    sums = [reduction.reduce(numpy.add, y, None) for y in (where(mask, x, x.dtype.type(0)), mask)]
    values.compute(sums)
    total, rows = (values.peek(y)[()] for y in sums)
    if not rows:
        raise Declined("it is the mean of no elements")
    return x.dtype.type(total / (rows * (x.size // mask.size)))


def _register(name: str) -> None:
    @implements(*both(name), scalars=True)
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        correction: Any = UNSET,
        mean: Any = UNSET,
    ) -> Any:
        x = as_array(a)
        device = policy.device_for([x], x.size)
        if (correction is not UNSET and ddof != 0) or (dtype is not None and x.dtype.kind == "c"):
            raise Declined("it has both `ddof` and `correction`, or a dtype for complex values")
        axes, layout = _result(numpy.var, x, axis, dtype, keepdims)
        lost = ddof if correction is UNSET else correction
        if type(lost) not in (int, float) or not lost < x.size // layout.size:
            raise Declined("`ddof` is not a number below the count")

        given = [] if mean is UNSET or mean is None else [as_array(mean)]
        kept = reduction.reduced_shape(x.shape, axes, True)
        if any((centre.shape, centre.dtype, x.dtype) != (kept, layout.dtype, layout.dtype) for centre in given):
            raise Declined("its `mean` has another shape or dtype than the array's own would")

        def make(x: Array, *given: Array) -> Node:
            loops, runs = reduction.runs_of(layout_of(x), axes, layout)
            node = reading.read_along(x, loops)
            if given:
                gap = _apply("subtract", layout.dtype, node, reading.read_along(given[0], loops))
                variance = _average(_squared(gap), runs, layout.dtype, x.size // layout.size - lost)
            else:
                variance = _variance(node, runs, layout, lost)
            return _apply("sqrt", layout.dtype, variance) if name == "std" else variance

        return into(out, values.build(device, layout, make, x, *given))


_register("var")
_register("std")


def _result(native: Any, x: Array, axis: Any, dtype: Any, keepdims: Any) -> tuple[Shape, Layout]:
    axes, keepdims = reduction.axes_of(axis, x.ndim), False if keepdims is UNSET else keepdims
    dtype = dtype if dtype is None else fusable(dtype)
    if not axes or keepdims.__class__ is not bool:
        raise Declined("it has no axis to reduce, or `keepdims` is not a boolean")
    if dtype is not None and dtype.kind != ("c" if x.dtype.kind == "c" else "f"):
        raise Declined("its dtype is of another kind than the array")
    return axes, _layout(native, layout_of(x), axes, dtype, keepdims)


@functools.lru_cache(1 << 10)
def _layout(native: Any, source: Layout, axes: Shape, dtype: DType | None, keepdims: bool) -> Layout:
    sample = numpy.asarray(ask_numpy(native, source.sample(), axes, dtype, keepdims=keepdims))
    return layouts.like(sample, reduction.reduced_shape(source.shape, axes, keepdims))


def _variance(x: Node, runs: reduction.Runs, layout: Layout, lost: float) -> Node:
    dtype, own, count = layout.dtype, x.op.dtype, x.op.size // layout.size
    longest = max((extent for is_folded, extent in runs if is_folded), default=1)
    if own is not dtype or dtype is _HALF or count < thresholds.ONE_PASS_VARIANCE or longest < _SAMPLED:
        centre = _average(x, runs, own if own.kind == "c" else dtype, count)
        gap = _apply("subtract", numpy.result_type(own, dtype), x, Node(_spread(runs, centre.op.dtype), (centre,)))
        return _average(_squared(gap), runs, dtype, count - lost)
    # One pass, about the mean of part of the data. That is close enough for a correction to lose no accuracy.
    view, fewer = _sample(runs, runs.index((True, longest)), dtype)
    centre = _average(Node(view, (x,)), fewer, dtype, view.size // layout.size)
    gap = _apply("subtract", dtype, x, Node(_spread(runs, dtype), (centre,)))
    spread, drift = _average(_squared(gap), runs, dtype, count - lost), _average(gap, runs, dtype, count)
    excess = _apply("multiply", dtype, _squared(drift), dtype.type(count / (count - lost)))
    corrected = _apply("maximum", dtype, _apply("subtract", dtype, spread, excess), 0.0)
    tests = [Node(op(name, _BOOL, layout.size, (dtype,)), (y,)) for name, y in (("isinf", spread), ("isfinite", drift))]
    overflowed = _apply("logical_and", _BOOL, *tests)
    return Node(op("where", dtype, layout.size, (_BOOL, dtype, dtype)), (overflowed, spread, corrected))


def _average(x: Node, runs: reduction.Runs, dtype: DType, count: float) -> Node:
    """The sum over `count`. NumPy divides in float64 and rounds to the sum's dtype."""
    total = reduction.folded("add", _as(x, dtype), runs, dtype)
    is_exact = dtype is _SINGLE and float(numpy.float32(count)) == count  # then rounding twice changes nothing
    wide = dtype if is_exact else FUSABLE[numpy.promote_types(dtype, _DOUBLE)]
    return _as(_apply("divide", wide, total, number(wide.type(count), wide, total.op.size)), dtype)


def _squared(x: Node) -> Node:
    dtype = x.op.dtype
    if dtype.kind != "c":
        return _apply("multiply", dtype, x, x)
    real = FUSABLE[numpy.dtype(dtype.char.lower())]
    return _apply(
        "add", real, *[_squared(Node(op(half, real, x.op.size, (dtype,)), (x,))) for half in ("real", "imag")]
    )


def _apply(name: str, dtype: DType, first: Node, *others: Any) -> Node:
    return Node(op(name, dtype, first.op.size, (FUSABLE[dtype],) * (1 + len(others))), (first, *others))


def _as(x: Node, dtype: DType) -> Node:
    return x if x.op.dtype is dtype else cast(x, dtype)


@functools.lru_cache(1 << 8)
def _spread(runs: reduction.Runs, dtype: DType) -> Op:
    """The view that repeats a result along the axes that were folded."""
    kept = [1 if is_folded else extent for is_folded, extent in runs]
    strides = [0 if is_folded else math.prod(kept[k + 1 :]) for k, (is_folded, _) in enumerate(runs)]
    extents = [extent for _, extent in runs]
    return op("view", dtype, math.prod(extents), moves.region(extents, strides, 0))


@functools.lru_cache(1 << 8)
def _sample(runs: reduction.Runs, place: int, dtype: DType) -> tuple[Op, reduction.Runs]:
    """The view of the start of one run, and the runs that it has."""
    fewer = tuple(
        (is_folded, extent // _SAMPLED if k == place else extent) for k, (is_folded, extent) in enumerate(runs)
    )
    strides = [math.prod(extent for _, extent in runs[k + 1 :]) for k in range(len(runs))]
    extents = [extent for _, extent in fewer]
    return op("view", dtype, math.prod(extents), moves.region(extents, strides, 0)), fewer
