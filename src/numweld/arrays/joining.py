"""Concatenation, rolls and padding, which are index arithmetic inside whatever reads them."""

import functools
import math
from typing import Any

import numpy

from numweld.arrays import forms, library, sharing, values
from numweld.arrays.array import Array, Declined, form_of, stand_in
from numweld.arrays.dispatch import implements
from numweld.arrays.elementwise import SCALARS
from numweld.arrays.folding import axes_of
from numweld.arrays.forms import Form, Shape, Walk
from numweld.arrays.recording import Recipe
from numweld.arrays.statistics import into
from numweld.graph.node import Node, op
from numweld.runtime.device import DType

_MOST_PIECES = 16  # every element of a fused concatenation is tested against each piece


@implements(numpy.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if arrays.__class__ not in (list, tuple) or not arrays or isinstance(axis, tuple):
        raise Declined
    pieces = [values.as_array(piece) for piece in arrays]
    device = values.device_for(pieces, sum(piece.size for piece in pieces))
    if len(pieces) > _MOST_PIECES and all(map(sharing.is_on_host, pieces)):
        raise Declined
    if axis is None:
        pieces, axis = [piece.ravel() for piece in pieces], 0
    if not isinstance(axis, (int, numpy.integer)) or isinstance(axis, bool) or casting.__class__ is not str:
        raise Declined
    model, form = _joined(tuple(map(form_of, pieces)), axis, dtype if dtype is None else values.fusable(dtype), casting)
    dtype = form.dtype
    pieces = [piece for piece in pieces if piece.size]
    if len(pieces) > _MOST_PIECES:
        joined = library.call(device, "join", *[piece.astype(dtype, copy=False) for piece in pieces], axis=axis)
        return into(out, library.arranged(joined, model))

    def make(*pieces: Array) -> Node:
        node, start = Node(op("empty", dtype, form.size)), 0
        for piece in pieces:
            node = _with_piece(node, form, piece, start * form.strides[axis])
            start += piece.shape[axis]
        return node

    return into(out, values.build(device, form, make, *pieces))


@functools.lru_cache(1 << 8)
def _joined(pieces: tuple[Form, ...], axis: int, dtype: DType | None, casting: Any) -> tuple[Any, Form]:
    """The miniature of a concatenation, and its form."""
    models = [piece.miniature() for piece in dict.fromkeys(pieces)]
    model = values.rehearse(numpy.concatenate, models, axis, dtype=dtype, casting=casting)
    values.fusable(model.dtype)
    axis %= model.ndim
    (before, after), *others = {(piece.shape[:axis], piece.shape[axis + 1 :]) for piece in pieces}
    if others:
        raise Declined
    return model, forms.like(model, (*before, sum(piece.shape[axis] for piece in pieces), *after))


@implements(numpy.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if arrays.__class__ not in (list, tuple):
        raise Declined
    pieces = [values.as_array(piece) for piece in arrays]
    if len({piece.shape for piece in pieces}) != 1 or axis is None or isinstance(axis, tuple):
        raise Declined
    key = (*[slice(None)] * axes_of(axis, pieces[0].ndim + 1)[0], None)
    return concatenate([piece[key] for piece in pieces], len(key) - 1, out, dtype=dtype, casting=casting)


def _with_piece(whole: Node, form: Form, piece: Array, offset: int) -> Node:
    """`whole`, of the dense `form`, with `piece` put `offset` bytes into it."""
    walk = Walk(piece.shape, forms.order_of(form))
    way = forms.way(forms.form(piece.shape, form.strides, form.dtype, True), walk)
    region = way.shape, way.strides, offset // form.dtype.itemsize
    return Node(op("update", form.dtype, form.size, region), (whole, values.read_along(piece, walk, form.dtype)))


@functools.lru_cache(1 << 10)
def _wrapped(source: Form, form: Form | None, shifts: Shape) -> Recipe:
    """`source` repeated without end and moved by `shifts`, as an array of `form`, by default one like it."""
    form = form or forms.dense(source.shape, source.dtype, source.order)
    axes: list[list[int]] = []
    for axis in form.order:
        extent, period, shift = form.shape[axis], source.shape[axis], shifts[axis] % source.shape[axis]
        if axes and extent == period and not shift:  # it moves as one with the axis before it
            axes[-1] = [number * extent for number in axes[-1]]
        else:
            axes.append([extent, period, shift])
    wrap = op("wrap", form.dtype, form.size, tuple(zip(*axes, strict=True)))
    return Recipe(wrap, form, [forms.way(source, Walk(source.shape, form.order))])


@functools.lru_cache(1 << 10, typed=True)
def _shifts(ndim: int, shift: Any, axis: Any) -> Shape:
    pairs = values.rehearse(numpy.broadcast, shift, axis)
    if pairs.ndim > 1:
        raise Declined
    shifts = [0] * ndim
    for by, along in pairs:
        if not isinstance(by, numpy.integer) or not isinstance(along, numpy.integer):
            raise Declined
        shifts[axes_of(int(along), ndim)[0]] += int(by)
    return tuple(shifts)


@implements(numpy.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    x = values.as_array(a)
    if not x.ndim:
        raise Declined
    device = values.device_for([x], x.size)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    try:
        shifts = _shifts(x.ndim, shift, axis)
    except TypeError:  # a list or an array cannot be a key
        shifts = _shifts.__wrapped__(x.ndim, shift, axis)
    return values.follow(_wrapped, x, device, None, shifts)


@implements(numpy.pad, expands=True)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Array:
    x, widths = values.as_array(array), values.rehearse(numpy.asarray, pad_width)
    if widths.dtype.kind != "i" or not x.ndim or not x.size or (constant_values is not None and mode != "constant"):
        raise Declined
    pairs = values.rehearse(numpy.broadcast_to, widths, (x.ndim, 2)).tolist()
    if min(map(min, pairs)) < 0:
        raise Declined
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, pairs, strict=True))
    device = values.device_for([x], math.prod(shape))
    fortran = stand_in(x).flags.fnc
    form = forms.dense(shape, x.dtype, tuple(range(x.ndim))[:: -1 if fortran else 1])
    if mode == "wrap":
        return values.follow(_wrapped, x, device, form, tuple(before for before, _ in pairs))
    if mode in ("edge", "reflect", "symmetric"):
        for axis, pair in enumerate(pairs):
            x = _extended(x, axis, pair, mode)
        return values.copied(x, form, device)
    if mode != "constant" or (constant_values is not None and constant_values.__class__ not in SCALARS):
        raise Declined
    value = values.rehearse(numpy.pad, numpy.zeros(1, x.dtype), 1, constant_values=constant_values or 0)[0]
    offset = sum(before * stride for (before, _), stride in zip(pairs, form.strides, strict=True))
    return values.build(
        device, form, lambda x: _with_piece(values.filled(value, x.dtype, form.size), form, x, offset), x
    )


def _extended(x: Array, axis: int, widths: Shape, how: str) -> Array:
    """`x` padded on one axis with its own edges or their reflections."""
    skip = how == "reflect"
    if how != "edge" and max(widths) + skip > x.shape[axis]:
        raise Declined

    def along(y: Array, *bounds: int | None) -> Array:
        return y[(*[slice(None)] * axis, slice(*bounds))]

    def outside(y: Array, width: int) -> Array:
        """What lies beyond the start of `y`, nearest first."""
        if how == "edge":
            return numpy.broadcast_to(along(y, 1), (*y.shape[:axis], width, *y.shape[axis + 1 :]))  # type: ignore[return-value]
        return along(y, skip, skip + width)

    before = along(outside(x, widths[0]), None, None, -1)
    return concatenate([before, x, outside(along(x, None, None, -1), widths[1])], axis)
