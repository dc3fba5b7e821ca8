"""Concatenation, rolls, padding and repeats, which are index arithmetic inside whatever reads them."""

import functools
import math
from typing import Any

import numpy

from numweld.arrays.core import layouts, reading, values
from numweld.arrays.core.array import INTEGERS, SCALARS, Array, layout_of, relaid, stand_in
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout, LoopOrder, Shape
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.recording import Recipe
from numweld.arrays.dispatch import library, policy, reduction
from numweld.arrays.dispatch.reduction import axes_of
from numweld.arrays.dispatch.registry import both, implements
from numweld.arrays.functions import selecting
from numweld.arrays.functions.reductions import into
from numweld.graph.library import Routine
from numweld.graph.node import Node, filled, op
from numweld.runtime.device import DType

_JOIN = Routine("concatenate", lambda xp, out, *pieces: xp.concatenate(pieces[:-1], pieces[-1], out))


@implements(numpy.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if arrays.__class__ not in (list, tuple) or not arrays or isinstance(axis, tuple):
        raise Declined("it is not given a list of arrays and one axis")
    if out is not None and dtype is not None:
        raise Declined("it is given both `out` and `dtype`")
    pieces = [as_array(piece) for piece in arrays]
    device = policy.device_for(pieces, sum(piece.size for piece in pieces))
    is_fused = policy.fuses_concatenation([piece for piece in pieces if piece.size])
    if axis is None:
        pieces, axis = [piece.ravel() for piece in pieces], 0
    if not isinstance(axis, (int, numpy.integer)) or isinstance(axis, bool) or casting.__class__ is not str:
        raise Declined("its axis or its casting rule is unusual")
    layout = _joined(tuple(map(layout_of, pieces)), axis, dtype if dtype is None else fusable(dtype), casting)
    dtype = layout.dtype
    pieces = [piece for piece in pieces if piece.size]
    if not is_fused:
        typed, reason = [piece.astype(dtype, copy=False) for piece in pieces], "it joins many pieces"
        return into(out, library.record(_JOIN, device, layout, *typed, options=(int(axis),), reason=reason))

    def make(*pieces: Array) -> Node:
        node, start = Node(op("empty", dtype, layout.size)), 0
        for piece in pieces:
            node = _with_piece(node, layout, piece, start * layout.strides[axis])
            start += piece.shape[axis]
        return node

    return into(out, values.build(device, layout, make, *pieces))


@functools.lru_cache(1 << 8)
def _joined(pieces: tuple[Layout, ...], axis: int, dtype: DType | None, casting: Any) -> Layout:
    samples = [piece.sample() for piece in dict.fromkeys(pieces)]
    sample = ask_numpy(numpy.concatenate, samples, axis, dtype=dtype, casting=casting)
    fusable(sample.dtype)
    axis %= sample.ndim
    (before, after), *others = {(piece.shape[:axis], piece.shape[axis + 1 :]) for piece in pieces}
    if others:
        raise Declined("the pieces' shapes do not fit")
    return layouts.like(sample, (*before, sum(piece.shape[axis] for piece in pieces), *after))


@implements(numpy.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if arrays.__class__ not in (list, tuple):
        raise Declined("it is not given a list of arrays")
    pieces = [as_array(piece) for piece in arrays]
    if len({piece.shape for piece in pieces}) != 1 or axis is None or isinstance(axis, tuple):
        raise Declined("the pieces have several shapes, or its axis is unusual")
    key = (*[slice(None)] * axes_of(axis, pieces[0].ndim + 1)[0], None)
    return concatenate([piece[key] for piece in pieces], len(key) - 1, out, dtype=dtype, casting=casting)


def _with_piece(whole: Node, layout: Layout, piece: Array, offset: int) -> Node:
    """`whole`, of the dense `layout`, with `piece` put `offset` bytes into it."""
    loops = LoopOrder(piece.shape, layouts.order_of(layout))
    access = layouts.access(layouts.layout(piece.shape, layout.strides, layout.dtype, True), loops)
    region = access.shape, access.strides, offset // layout.dtype.itemsize
    return Node(
        op("update", layout.dtype, layout.size, region), (whole, reading.read_along(piece, loops, layout.dtype))
    )


@functools.lru_cache(1 << 10)
def _wrapped(source: Layout, layout: Layout | None, shifts: Shape) -> Recipe:
    """`source` repeated without end and moved by `shifts`, as an array of `layout`, by default one like it."""
    layout = layout or layouts.dense(source.shape, source.dtype, source.order)
    axes: list[list[int]] = []
    for axis in layout.order:
        extent, period, shift = layout.shape[axis], source.shape[axis], shifts[axis] % source.shape[axis]
        if axes and extent == period and not shift:  # it moves as one with the axis before it
            axes[-1] = [number * extent for number in axes[-1]]
        else:
            axes.append([extent, period, shift])
    wrap = op("wrap", layout.dtype, layout.size, tuple(zip(*axes, strict=True)))
    return Recipe(wrap, layout, [layouts.access(source, LoopOrder(source.shape, layout.order))])


@functools.lru_cache(1 << 10, typed=True)
def _shifts(ndim: int, shift: Any, axis: Any) -> Shape:
    pairs = ask_numpy(numpy.broadcast, shift, axis)
    if pairs.ndim > 1:
        raise Declined("its shifts have several axes")
    shifts = [0] * ndim
    for by, along in pairs:
        if not isinstance(by, numpy.integer) or not isinstance(along, numpy.integer):
            raise Declined("a shift or an axis is not an integer")
        shifts[axes_of(int(along), ndim)[0]] += int(by)
    return tuple(shifts)


@implements(numpy.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    x = as_array(a)
    if not x.ndim:
        raise Declined("the array has no axes")
    device = policy.device_for([x], x.size)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    try:
        shifts = _shifts(x.ndim, shift, axis)
    except TypeError:  # a list or an array cannot be a key
        shifts = _shifts.__wrapped__(x.ndim, shift, axis)
    return values.follow(_wrapped, x, device, None, shifts)


@implements(numpy.pad, expands=True)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Array:
    x, widths = as_array(array), ask_numpy(numpy.asarray, pad_width)
    if widths.dtype.kind != "i" or not x.ndim or not x.size or (constant_values is not None and mode != "constant"):
        raise Declined("its widths are not integers, or the array is empty")
    pairs = ask_numpy(numpy.broadcast_to, widths, (x.ndim, 2)).tolist()
    if min(map(min, pairs)) < 0:
        raise Declined("a width is negative")
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, pairs, strict=True))
    device = policy.device_for([x], math.prod(shape))
    fortran = stand_in(x).flags.fnc
    layout = layouts.dense(shape, x.dtype, tuple(range(x.ndim))[:: -1 if fortran else 1])
    if mode == "wrap":
        return values.follow(_wrapped, x, device, layout, tuple(before for before, _ in pairs))
    if mode in ("edge", "reflect", "symmetric"):
        for axis, pair in enumerate(pairs):
            x = _extended(x, axis, pair, mode)
        return values.copied(x, layout, device)
    if mode != "constant" or (constant_values is not None and constant_values.__class__ not in SCALARS):
        raise Declined("its mode or its constant has no fused form")
    value = ask_numpy(numpy.pad, numpy.zeros(1, x.dtype), 1, constant_values=constant_values or 0)[0]
    offset = sum(before * stride for (before, _), stride in zip(pairs, layout.strides, strict=True))
    return values.build(
        device, layout, lambda x: _with_piece(filled(value, x.dtype, layout.size), layout, x, offset), x
    )


def _extended(x: Array, axis: int, widths: Shape, how: str) -> Array:
    """`x` padded on one axis with its own edges or their reflections."""
    skip = how == "reflect"
    if how != "edge" and max(widths) + skip > x.shape[axis]:
        raise Declined("the padding is wider than the array")

    def along(y: Array, *bounds: int | None) -> Array:
        return y[(*[slice(None)] * axis, slice(*bounds))]

    def outside(y: Array, width: int) -> Array:
        """What lies beyond the start of `y`, nearest first."""
        if how == "edge":
            return numpy.broadcast_to(along(y, 1), (*y.shape[:axis], width, *y.shape[axis + 1 :]))  # type: ignore[return-value]
        return along(y, skip, skip + width)

    before = along(outside(x, widths[0]), None, None, -1)
    return concatenate([before, x, outside(along(x, None, None, -1), widths[1])], axis)


@implements(*both("repeat"), expands=True)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    x = as_array(a)
    if isinstance(repeats, Array) and repeats.size > 1:
        return selecting.repeat_each(x, repeats, axis)
    if repeats.__class__ not in INTEGERS or repeats < 1 or not x.ndim or isinstance(axis, tuple):
        raise Declined("its count is not one positive integer")
    device = policy.device_for([x], x.size * int(repeats))
    x, axis = (x.ravel(), 0) if axis is None else (x, reduction.axes_of(axis, x.ndim)[0])
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    spread = layouts.dense((*before, extent, int(repeats), *after), x.dtype)
    repeated = values.copied(x[(*[slice(None)] * (axis + 1), None)], spread, device)
    return relaid(repeated, layouts.dense((*before, extent * int(repeats), *after), x.dtype))
