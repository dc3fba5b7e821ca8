"""Means, variances and deviations. Each is a dozen operations, so it is built as nodes, with no arrays in between."""

import functools
import math
from typing import Any

import numpy

from numweld.arrays import folding, forms, values
from numweld.arrays.array import Array, Declined, form_of
from numweld.arrays.dispatch import both, implements
from numweld.arrays.forms import Form, Shape
from numweld.arrays.statistics import UNSET, into
from numweld.fusion import moves
from numweld.graph.node import FUSABLE, Node, Op, op
from numweld.runtime.device import DType

_ONE_PASS_FROM = 4096  # a shorter row stays in registers from one pass to the next
_SAMPLED = 16
_BOOL, _HALF, _SINGLE, _DOUBLE = (FUSABLE[numpy.dtype(code)] for code in "?efd")


@implements(*both("mean"), scalars=True)
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    x = values.as_array(a)
    device = values.device_for([x], x.size)
    axes, form = _result(numpy.mean, x, axis, dtype, keepdims)
    wide = _SINGLE if dtype is None and form.dtype is _HALF else form.dtype

    def make(x: Array) -> Node:
        walk, runs = folding.runs_of(x._form, axes, form)
        return _as(_average(values.read_along(x, walk), runs, wide, x.size // form.size), form.dtype)

    return into(out, values.build(device, form, make, x))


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
    ) -> Any:
        x = values.as_array(a)
        device = values.device_for([x], x.size)
        if (correction is not UNSET and ddof != 0) or (dtype is not None and x.dtype.kind == "c"):
            raise Declined
        axes, form = _result(numpy.var, x, axis, dtype, keepdims)
        lost = ddof if correction is UNSET else correction
        if type(lost) not in (int, float) or not lost < x.size // form.size:
            raise Declined

        def make(x: Array) -> Node:
            walk, runs = folding.runs_of(x._form, axes, form)
            variance = _variance(values.read_along(x, walk), runs, form, lost)
            return _apply("sqrt", form.dtype, variance) if name == "std" else variance

        return into(out, values.build(device, form, make, x))


_register("var")
_register("std")


def _result(native: Any, x: Array, axis: Any, dtype: Any, keepdims: Any) -> tuple[Shape, Form]:
    axes, keepdims = folding.axes_of(axis, x.ndim), False if keepdims is UNSET else keepdims
    dtype = dtype if dtype is None else values.fusable(dtype)
    if not axes or keepdims.__class__ is not bool:
        raise Declined
    if dtype is not None and dtype.kind != ("c" if x.dtype.kind == "c" else "f"):
        raise Declined
    return axes, _form(native, form_of(x), axes, dtype, keepdims)


@functools.lru_cache(1 << 10)
def _form(native: Any, source: Form, axes: Shape, dtype: DType | None, keepdims: bool) -> Form:
    model = numpy.asarray(values.rehearse(native, source.miniature(), axes, dtype, keepdims=keepdims))
    return forms.like(model, folding.reduced_shape(source.shape, axes, keepdims))


def _variance(x: Node, runs: folding.Runs, form: Form, lost: float) -> Node:
    dtype, own, count = form.dtype, x.op.dtype, x.op.size // form.size
    longest = max((extent for is_folded, extent in runs if is_folded), default=1)
    if own is not dtype or dtype is _HALF or count < _ONE_PASS_FROM or longest < _SAMPLED:
        centre = _average(x, runs, own if own.kind == "c" else dtype, count)
        gap = _apply("subtract", numpy.result_type(own, dtype), x, Node(_spread(runs, centre.op.dtype), (centre,)))
        return _average(_squared(gap), runs, dtype, count - lost)
    # The mean of a sample is near enough the mean that one pass, corrected for the difference, loses no accuracy.
    view, fewer = _sample(runs, runs.index((True, longest)), dtype)
    centre = _average(Node(view, (x,)), fewer, dtype, view.size // form.size)
    gap = _apply("subtract", dtype, x, Node(_spread(runs, dtype), (centre,)))
    spread, drift = _average(_squared(gap), runs, dtype, count - lost), _average(gap, runs, dtype, count)
    excess = _apply("multiply", dtype, _squared(drift), dtype.type(count / (count - lost)))
    corrected = _apply("maximum", dtype, _apply("subtract", dtype, spread, excess), 0.0)
    tests = [Node(op(name, _BOOL, form.size, (dtype,)), (y,)) for name, y in (("isinf", spread), ("isfinite", drift))]
    overflowed = _apply("logical_and", _BOOL, *tests)
    return Node(op("where", dtype, form.size, (_BOOL, dtype, dtype)), (overflowed, spread, corrected))


def _average(x: Node, runs: folding.Runs, dtype: DType, count: float) -> Node:
    """The sum over `count`. NumPy divides in float64 and rounds to the sum's dtype."""
    total = folding.folded("add", _as(x, dtype), runs, dtype)
    is_exact = dtype is _SINGLE and float(numpy.float32(count)) == count  # then rounding twice changes nothing
    wide = dtype if is_exact else FUSABLE[numpy.promote_types(dtype, _DOUBLE)]
    return _as(_apply("divide", wide, total, values.number(wide.type(count), wide, total.op.size)), dtype)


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
    return x if x.op.dtype is dtype else values.cast(x, dtype)


@functools.lru_cache(1 << 8)
def _spread(runs: folding.Runs, dtype: DType) -> Op:
    """The view that repeats a result along the axes that were folded."""
    kept = [1 if is_folded else extent for is_folded, extent in runs]
    strides = [0 if is_folded else math.prod(kept[k + 1 :]) for k, (is_folded, _) in enumerate(runs)]
    extents = [extent for _, extent in runs]
    return op("view", dtype, math.prod(extents), moves.region(extents, strides, 0))


@functools.lru_cache(1 << 8)
def _sample(runs: folding.Runs, place: int, dtype: DType) -> tuple[Op, folding.Runs]:
    """The view of the start of one run, and the runs that it has."""
    fewer = tuple(
        (is_folded, extent // _SAMPLED if k == place else extent) for k, (is_folded, extent) in enumerate(runs)
    )
    strides = [math.prod(extent for _, extent in runs[k + 1 :]) for k in range(len(runs))]
    extents = [extent for _, extent in fewer]
    return op("view", dtype, math.prod(extents), moves.region(extents, strides, 0)), fewer
