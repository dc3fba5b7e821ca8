"""Record a reduction or a scan over any axes, with the dtype and memory order that NumPy would give it."""

import functools
import itertools
import math
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from numweld.arrays.core import layouts, reading, values
from numweld.arrays.core.array import Array, layout_of
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout, LoopOrder, Shape
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.recording import Recipe
from numweld.arrays.dispatch import library, policy
from numweld.codegen.targets import backend_for
from numweld.graph import formulas
from numweld.graph.library import Routine
from numweld.graph.node import Node, Op, op
from numweld.runtime.device import Device, DType

REDUCIBLE = frozenset(
    [numpy.add, numpy.multiply, numpy.maximum, numpy.minimum, numpy.logical_and, numpy.logical_or, numpy.logical_xor,
     numpy.bitwise_and, numpy.bitwise_or, numpy.bitwise_xor, numpy.fmax, numpy.fmin]
)  # fmt: skip

# An array's axes in loop order, with neighbours merged: whether each is folded, and its extent.
Runs = tuple[tuple[bool, int], ...]


def axes_of(axis: Any, ndim: int) -> Shape:
    if axis is None:
        return tuple(range(ndim))
    if axis.__class__ is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    if isinstance(axis, list) or any(isinstance(k, bool) for k in (axis if isinstance(axis, tuple) else [axis])):
        raise Declined("an axis is not an integer")
    return ask_numpy(normalize_axis_tuple, axis, ndim)


def reduce(ufunc: Any, x: Array, axis: Any, dtype: Any = None, keepdims: Any = False) -> Array:
    """`ufunc.reduce`, except that a result with no axes is an array, and still pending."""
    device, axes = policy.device_for([x], x.size), axes_of(axis, x.ndim)
    if ufunc not in REDUCIBLE or not axes or keepdims.__class__ is not bool:
        raise Declined("it has no fused reduction, or no axis to reduce")
    return values.follow(_recipe, x, device, ufunc, axes, None if dtype is None else fusable(dtype), keepdims)


def search(name: str, x: Array, axis: Any, keepdims: Any) -> Array:
    """argmax or argmin."""
    device, axes = policy.device_for([x], x.size), axes_of(axis, x.ndim)
    if isinstance(axis, tuple) or not axes:
        raise Declined("it needs exactly one axis")
    layout = layouts.dense(reduced_shape(x.shape, axes, bool(keepdims)), numpy.dtype(numpy.intp))
    found = values.follow(_folding, x, device, name, axes, layout, x.dtype, axis is None)
    note_bounds(found, 0, math.prod(x.shape[k] for k in axes) - 1)
    return found


def scan(ufunc: Any, x: Array, axis: Any, dtype: Any = None) -> Array:
    """`ufunc.accumulate` along one axis."""
    device, axes = policy.device_for([x], x.size), axes_of(axis, x.ndim)
    if ufunc not in (numpy.add, numpy.multiply, numpy.maximum, numpy.minimum) or len(axes) != 1:
        raise Declined("it has no fused scan, or not exactly one axis")
    sample = ask_numpy(ufunc.accumulate, layout_of(x).sample(), axes[0], dtype)
    if fusable(sample.dtype).char == "e" and ufunc in (numpy.add, numpy.multiply):
        raise Declined("NumPy rounds a float16 total at every step, which no other order reproduces")
    layout = layouts.like(sample, x.shape)
    loops = layouts.loop_order_of(layout)
    extents, place = [x.shape[k] for k in loops.order], loops.order.index(axes[0])
    detail = f"cumulative_{ufunc.__name__}", math.prod(extents[:place]), extents[place], math.prod(extents[place + 1 :])
    is_plain_sum = ufunc is numpy.add and layout_of(x).strides == layout.strides and x.dtype == layout.dtype
    if is_plain_sum and (reason := policy.why_one_pass_sums(x, device, *detail[1:])):
        return library.record(_CUMSUM, device, layout, x, options=(device, *detail[1:]), reason=reason)

    def make(x: Array) -> Node:
        source = reading.read_along(x, loops, layout.dtype)
        return source if detail[2] == 1 else Node(op("scan", layout.dtype, layout.size, detail), (source,))

    return values.build(device, layout, make, x)


def _in_one_pass(xp: Any, out: Any, x: Any, device: Device, *extents: int) -> None:
    backend_for(device).cumsum(out, x, *extents)


_CUMSUM = Routine("cumsum", _in_one_pass)


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    return tuple(1 if k in axes else n for k, n in enumerate(shape) if keepdims or k not in axes)


@functools.lru_cache(1 << 10)
def _recipe(source: Layout, ufunc: Any, axes: Shape, dtype: DType | None, keepdims: bool) -> Recipe:
    sample = numpy.asarray(ask_numpy(ufunc.reduce, source.sample(), axes, dtype, keepdims=keepdims))
    dtype = fusable(sample.dtype)
    if not formulas.has_formula(ufunc.__name__, (dtype,) * 2) or (source.dtype.kind == "c" and dtype.kind not in "cb"):
        raise Declined("there is no formula for this reduction and these dtypes")
    return _folding(
        source, ufunc.__name__, axes, layouts.like(sample, reduced_shape(source.shape, axes, keepdims)), dtype
    )


@functools.lru_cache(1 << 10)
def _folding(source: Layout, name: str, axes: Shape, layout: Layout, dtype: DType, in_c_order: bool = False) -> Recipe:
    """The elements are cast to `dtype` first."""
    loops, runs = runs_of(source, axes, layout, in_c_order)
    casts = [] if source.dtype == dtype else [op("copy", dtype, source.size, (dtype,))]
    first, *rest = *casts, *_steps(name, runs, layout.dtype)
    return Recipe(
        first, layout, [layouts.access(source, loops)], functools.partial(_after, rest) if rest else None, source.size
    )


def folded(name: str, node: Node, runs: Runs, dtype: DType) -> Node:
    return _after(_steps(name, runs, dtype), node)


def _after(steps: list[Op], node: Node) -> Node:
    for step in steps:
        node = Node(step, (node,))
    return node


@functools.lru_cache(1 << 10)
def runs_of(source: Layout, axes: Shape, result: Layout, in_c_order: bool = False) -> tuple[LoopOrder, Runs]:
    """A loop order through the source's memory that leaves the result in its own order, and the runs along it."""
    shape = source.shape
    order = [k for k in (range(len(shape)) if in_c_order else layouts.order_of(source)) if shape[k] > 1]
    kept = [k for k in range(len(shape)) if k not in axes or len(result.shape) == len(shape)]
    wanted = iter(kept[k] for k in layouts.order_of(result) if result.shape[k] > 1)
    order = [k if k in axes else next(wanted) for k in order]
    groups = itertools.groupby(order, axes.__contains__)
    return LoopOrder(shape, tuple(order)), tuple(
        (is_folded, math.prod(shape[k] for k in run)) for is_folded, run in groups
    )


@functools.lru_cache(1 << 10)
def _steps(name: str, runs: Runs, dtype: DType) -> list[Op]:
    """One reduction for each folded run, the innermost first."""
    folds, inner = [], 1
    for place, (is_folded, length) in reversed(list(enumerate(runs))):
        if is_folded:
            folds.append((math.prod(n for _, n in runs[:place]), length, inner))
        else:
            inner *= length
    folds = folds or [(inner, 1, 1)]
    # Partial sums of float16 are kept wide, as NumPy's are.
    between = numpy.dtype("float32") if dtype.char == "e" else dtype
    return [op("reduce", dtype if fold is folds[-1] else between, fold[0] * fold[2], (name, *fold)) for fold in folds]
