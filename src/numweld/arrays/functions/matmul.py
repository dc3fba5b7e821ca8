"""Matrix and vector products: a fused sum where memory sets the speed, and the library's where arithmetic does."""

import functools
import math
from typing import Any, NamedTuple

import numpy

from numweld.arrays.core import layouts, residency
from numweld.arrays.core.array import Array, is_wrapper, layout_of, recipe_key
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout, Shape
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.recording import Recipe, record
from numweld.arrays.dispatch import library, policy, reduction
from numweld.arrays.dispatch.contraction import record_sum, sum_of_products, sum_over
from numweld.arrays.dispatch.elementwise import broadcast
from numweld.arrays.dispatch.registry import GPU_FUSED, LIBRARY, both, function_for, implements
from numweld.arrays.functions.reductions import into
from numweld.arrays.indexing.assignment import assign
from numweld.graph.library import Axes, LibraryCall, Routine
from numweld.graph.node import FUSABLE
from numweld.runtime.device import Device

_MOST_RECIPES = 256
recipes: dict[tuple[Any, ...], Recipe | None] = {}  # by the operands' layouts


def _multiply_on_cuda(xp: Any, out: Any, a: Any, b: Any) -> None:
    """CuPy's `dot` costs far less Python than its `matmul`."""
    xp.dot(a, b, out) if a.ndim == b.ndim == 2 else xp.matmul(a, b, out=out)


def _axes(call: LibraryCall) -> list[Axes]:
    """The stacked axes are numbered from the right."""
    a, b = (len(x.shape) for x in call.operands)
    rows, columns = ("rows",) * (a > 1), ("columns",) * (b > 1)
    result = (*range(2 - max(a, b), 0), *rows, *columns)
    return [result, (*range(2 - a, 0), *rows, "inner"), (*range(2 - b, 0), "inner", *columns)]


_MATMUL = Routine("matmul", lambda xp, out, a, b: xp.matmul(a, b, out=out), _multiply_on_cuda, axes=_axes)


class _Product(NamedTuple):
    shape: Shape
    sample: Any
    volume: int  # multiplications
    largest: int  # elements in the largest operand or the result
    reason: str | None  # for the library to have it
    summed: int  # the place of the summed axis, once the operands are `_aligned`


@functools.lru_cache(1 << 8)
def _product_of(a: Layout, b: Layout) -> _Product:
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(2, len(b.shape))] or not a.size or not b.size:
        raise Declined("an operand is empty or has no axes, or their inner lengths differ")
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    sample = numpy.asarray(ask_numpy(numpy.matmul, a.sample(), b.sample()))
    volume, largest = math.prod(shape) * a.shape[-1], max(a.size, b.size, math.prod(shape))
    reason = policy.why_a_library_multiplies(fusable(sample.dtype), volume, largest, max(*a.shape[-2:], *b.shape[-2:]))
    return _Product(shape, sample, volume, largest, reason, len(shape) - (len(b.shape) > 1))


@functools.lru_cache(1 << 8)
def _aligned(a: Layout, b: Layout) -> tuple[Layout, ...]:
    """Layouts that broadcast to (..., rows, inner, columns), without the axis that a vector lacks."""
    left, right = a.shape_only(), b.shape_only()
    if right.ndim > 1:
        left, right = left[..., None], right[..., None, :, :] if left.ndim > 1 else right
    ndim = max(left.ndim, right.ndim)
    return tuple(layouts.layout_of(x[(None,) * (ndim - x.ndim)]) for x in (left, right))


def _learn_recipe(a: Array, b: Array, device: Device) -> None:
    """Where a product needs no cast and no copy, the next one on these layouts is recorded in one step."""
    if is_wrapper(a) or is_wrapper(b) or (key := recipe_key((a, b))) in recipes:
        return
    shape, sample, volume, largest, reason, summed = _product_of(*key)
    layout, known = layouts.like(sample, shape), None
    if reason is None:
        plan = sum_over(_aligned(*key), (summed,), layout.dtype)
        is_flat = layouts.access(plan.layout, layouts.loop_order_of(layout)).flat
        is_small = a.ndim == b.ndim == 2 and policy.is_small(layout.size, device)
        # The layouts alone do not settle whether BLAS gets these.
        may_go_to_numpy = device.is_host and (a.ndim + b.ndim == 3 or policy.sums_down_columns(a, b) or is_small)
        if (shape or config.like_cupy) and is_flat and not may_go_to_numpy:
            then = functools.partial(reduction.folded, "dot", runs=plan.runs, dtype=layout.dtype)
            known = Recipe(plan.multiply, layout, plan.accesses, then, largest)
    elif a.dtype == b.dtype == layout.dtype and layout is layouts.dense(shape, layout.dtype):
        known = library.recipe(_MATMUL, device, layout, *key, work=volume, reason=reason)
    if len(recipes) >= _MOST_RECIPES:
        recipes.clear()
    recipes[key] = known


def _leave_to_numpy(a: Array, b: Array, device: Device | None) -> None:
    if device is not None and (refusal := policy.why_numpy_multiplies(a, b, device)):
        raise Declined(refusal)


@implements(numpy.matmul, runs=LIBRARY, scalars=True)
def matmul(x1: Any, x2: Any, /, out: Any = None) -> Any:
    if (
        out is None
        and (known := recipes.get(recipe_key((x1, x2))))
        and (found := record(known, (x1, x2), None, None)) is not None
    ):
        return found
    a, b = as_array(x1), as_array(x2)
    is_large_by_vector = a.ndim + b.ndim == 3 and max(a.size, b.size) >= config.small
    if out is None and is_large_by_vector and residency.is_in_host_memory(a if a.ndim == 1 else b):
        _leave_to_numpy(a, b, residency.device_of([a, b]))  # before a new shape is worked out, which takes longer
    out = out[0] if out.__class__ is tuple and len(out) == 1 else out
    shape, sample, volume, largest, reason, summed = _product_of(layout_of(a), layout_of(b))
    device, dtype = policy.device_for([a, b], largest), FUSABLE[sample.dtype]
    if out is not None and not (
        isinstance(out, Array) and out.shape == shape and numpy.can_cast(dtype, out.dtype, "same_kind")
    ):
        raise Declined("`out` is not an array of ours that can take the result")
    if reason is None:
        _leave_to_numpy(a, b, device)
    else:
        policy.require_gpu_or_large_result(math.prod(shape), device)
    if out is None:
        _learn_recipe(a, b, device)
    if reason is None:
        result = record_sum([a, b], _aligned, (summed,), dtype, device)
    else:
        a, b = (x if x.dtype == dtype else x.astype(dtype) for x in (a, b))
        result = library.record(_MATMUL, device, layouts.dense(shape, dtype), a, b, work=volume, reason=reason)
    if out is None:
        return library.arranged(result, sample)
    assign(out, result)
    return out


@implements(*both("dot"), runs=LIBRARY, scalars=True, multiplies=True)
def dot(a: Any, b: Any, /, out: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim or not a.size or not b.size:
        raise Declined("an operand is empty or has no axes")
    if out is not None:
        if not (isinstance(out, Array) and out.ndim and out.flags.c_contiguous):
            raise Declined("`out` is not a C-ordered array of ours")
        return into(out, dot(a, b))
    if b.ndim <= 2:
        result = matmul(a, b)
        return result.astype(result.dtype, "C", copy=False)
    axis = b.ndim - 2
    return matmul(a, b.transpose(axis, *range(axis), axis + 1).reshape(b.shape[axis], -1)).reshape(
        *a.shape[:-1], *b.shape[:axis], b.shape[-1]
    )


@implements(numpy.inner, runs=LIBRARY, scalars=True)
def inner(a: Any, b: Any, /) -> Any:
    b = as_array(b)
    return dot(a, b.swapaxes(-1, -2) if b.ndim > 1 else b)


@implements(numpy.vdot, scalars=True)
def vdot(a: Any, b: Any, /) -> Any:
    return matmul(as_array(a).ravel().conj(), as_array(b).ravel())


@implements(numpy.vecdot, scalars=True)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b = as_array(x1), as_array(x2)
    if axis != -1 or not a.ndim or a.shape[-1:] != b.shape[-1:]:
        raise Declined("its axis is not the last, or the lengths differ")
    result = sum_of_products([a.conj(), b], (-1,), numpy.result_type(a.dtype, b.dtype))
    return library.arranged(
        result, numpy.asarray(ask_numpy(numpy.vecdot, layout_of(a).sample(), layout_of(b).sample()))
    )


def _register_with_vector(name: str) -> None:
    @implements(native := getattr(numpy, name, None), runs=GPU_FUSED)  # they came with NumPy 2.2
    def with_vector(x1: Any, x2: Any, /) -> Any:
        a, b = as_array(x1), as_array(x2)
        sample = ask_numpy(native, layout_of(a).sample(), layout_of(b).sample())  # type: ignore[arg-type]
        product = matmul(a, b[..., None])[..., 0] if name == "matvec" else matmul(a.conj()[..., None, :], b)[..., 0, :]
        return library.arranged(product, sample)


_register_with_vector("matvec")
_register_with_vector("vecmat")


def _register_sliding(name: str, default: str) -> None:
    @implements(getattr(numpy, name), runs=GPU_FUSED)
    def sliding(a: Any, v: Any, mode: Any = default) -> Any:
        x, weights = as_array(a), as_array(v)
        if x.ndim != 1 or weights.ndim != 1 or not 0 < weights.size <= x.size or mode not in ("full", "same", "valid"):
            raise Declined("it is not given a vector, a shorter one and a named mode")
        policy.device_for([x, weights], x.size)
        reach = weights.size - 1
        margins = {"full": (reach, reach), "same": (weights.size // 2, reach // 2), "valid": (0, 0)}[mode]
        if any(margins) and weights.dtype.kind in "fc" and not numpy.isfinite(weights).all():
            raise Declined("a weight is not finite, and would turn the padding into NaN")
        padded = function_for(numpy.pad)(x, margins) if any(margins) else x
        windows = function_for(numpy.lib.stride_tricks.sliding_window_view)(padded, weights.size)
        weights = weights[::-1] if name == "convolve" else weights.conj()
        return sum_of_products([windows, weights], (1,), numpy.result_type(x.dtype, weights.dtype))


_register_sliding("convolve", "full")
_register_sliding("correlate", "valid")
