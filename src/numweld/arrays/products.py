"""Matrix products and contractions: the library's where there is much to multiply, else a fused product and sum."""

import functools
import math
import re
from typing import Any

import numpy

from numweld.arrays import folding, library, values, views
from numweld.arrays.array import Array, Declined, form_of
from numweld.arrays.assignment import assign
from numweld.arrays.dispatch import both, function_for, implements
from numweld.arrays.elementwise import broadcast
from numweld.arrays.forms import Form, Shape
from numweld.runtime.device import DType

_FUSED_UP_TO = 16  # products for each element of the largest operand or the result


def _sum_of_products(factors: list[Array], axes: tuple[int, ...], dtype: DType) -> Array:
    """It is always recorded, since the products are far too many to store."""
    size = math.prod(broadcast(*[x.shape for x in factors]))
    values.device_for(factors, size)
    wide = numpy.dtype("float32") if dtype.char == "e" else dtype
    product, *others = [x.astype(wide, copy=False) for x in factors]
    for factor in others:
        product = product * factor
    total = folding.reduce(numpy.add, product, axes, wide) if axes else product
    return total if wide == dtype else total.astype(dtype)


@functools.lru_cache(1 << 8)
def _product_of(a: Form, b: Form) -> tuple[Shape, Any]:
    """The shape of a matrix product, and its miniature."""
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(2, len(b.shape))] or not a.size or not b.size:
        raise Declined
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    return shape, numpy.asarray(values.rehearse(numpy.matmul, a.miniature(), b.miniature()))


@implements(numpy.matmul, kind="library", scalars=True)
def matmul(x1: Any, x2: Any, /, out: Any = None) -> Any:
    a, b = values.as_array(x1), values.as_array(x2)
    out = out[0] if out.__class__ is tuple and len(out) == 1 else out
    shape, model = _product_of(form_of(a), form_of(b))
    device = values.device_for([a, b], max(a.size, b.size, math.prod(shape)))
    dtype = values.fusable(model.dtype)
    if out is not None and not (
        isinstance(out, Array) and out.shape == shape and numpy.can_cast(dtype, out.dtype, "same_kind")
    ):
        raise Declined
    if dtype.kind in "fc" and shape:
        result = library.call(device, "matmul", *[x if x.dtype == dtype else x.astype(dtype) for x in (a, b)])
    elif b.ndim == 1:
        result = _sum_of_products([a, b], (-1,), dtype)
    else:  # no library is quick with integers
        result = _sum_of_products([a[..., None], b[..., None, :, :] if a.ndim > 1 else b], (-2,), dtype)
    if out is None:
        return library.arranged(result, model)
    assign(out, result)
    return out


@implements(*both("dot"), kind="library", scalars=True)
def dot(a: Any, b: Any, /, out: Any = None) -> Any:
    a, b = values.as_array(a), values.as_array(b)
    if out is not None or not a.ndim or not b.ndim or not a.size or not b.size:
        raise Declined
    if b.ndim <= 2:
        result = matmul(a, b)
        return result.astype(result.dtype, "C", copy=False)
    axis = b.ndim - 2
    return matmul(a, b.transpose(axis, *range(axis), axis + 1).reshape(b.shape[axis], -1)).reshape(
        *a.shape[:-1], *b.shape[:axis], b.shape[-1]
    )


@implements(numpy.inner, kind="library", scalars=True)
def inner(a: Any, b: Any, /) -> Any:
    b = values.as_array(b)
    return dot(a, b.swapaxes(-1, -2) if b.ndim > 1 else b)


@implements(numpy.vdot, scalars=True)
def vdot(a: Any, b: Any, /) -> Any:
    return matmul(values.as_array(a).ravel().conj(), values.as_array(b).ravel())


@implements(numpy.vecdot, scalars=True)
def vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    a, b = values.as_array(x1), values.as_array(x2)
    if axis != -1 or not a.ndim or a.shape[-1:] != b.shape[-1:]:
        raise Declined
    return _sum_of_products([a.conj(), b], (-1,), numpy.result_type(a.dtype, b.dtype))


@implements(numpy.einsum, kind="library", pure=False, scalars=True)
def einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    arrays = [values.as_array(x) for x in operands]
    if not isinstance(subscripts, str) or not all(x.size for x in arrays):
        raise Declined
    model = numpy.asarray(values.rehearse(numpy.einsum, subscripts, *[form_of(x).miniature() for x in arrays]))
    inputs, output = _labels(subscripts, arrays)
    extents: dict[str, int] = {}
    for labels, x in zip(inputs, arrays, strict=True):
        for label, n in zip(labels, x.shape, strict=True):
            if extents.get(label, 1) not in (1, n) and n != 1:
                raise Declined
            extents[label] = max(n, extents.get(label, 1))
    order = output + "".join(label for label in extents if label not in output)
    if len(arrays) == 1 and order == output:
        return views.through(arrays[0], lambda stand_in: numpy.einsum(subscripts, stand_in))
    dtype, volume = values.fusable(model.dtype), math.prod(extents.values())
    device = values.device_for(arrays, volume)
    largest = max(math.prod(extents[label] for label in output), *[x.size for x in arrays])
    if volume > _FUSED_UP_TO * largest and dtype.kind in "fc":
        typed = [x.astype(dtype, copy=False) for x in arrays]
        return library.arranged(
            library.call(device, "einsum", f"{','.join(inputs)}->{output}", *typed, optimize=True), model
        )
    factors = [_along(x, labels, order) for labels, x in zip(inputs, arrays, strict=True)]
    return library.arranged(_sum_of_products(factors, tuple(range(len(output), len(order))), dtype), model)


def _labels(subscripts: str, arrays: list[Array]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result, from subscripts that NumPy has accepted."""
    left, arrow, output = re.sub(r"\s", "", subscripts).partition("->")
    spare = "".join(letter for letter in "ZYXWVUTSRQPONMLKJIHGFEDCBA" if letter not in subscripts)
    inputs, most = [], 0
    for labels, x in zip(left.split(","), arrays, strict=True):
        count = x.ndim - len(labels.replace("...", ""))
        most = max(most, count)
        inputs.append(labels.replace("...", spare[:count][::-1]))
    if most > len(spare):
        raise Declined
    if not arrow:
        output = "..." + "".join(sorted(label for label in left if label.isalpha() and left.count(label) == 1))
    return inputs, output.replace("...", spare[:most][::-1])


def _along(x: Array, labels: str, order: str) -> Array:
    """A view of `x` with one axis for each label in `order`."""
    own = "".join(label for label in order if label in labels)
    x = views.through(x, lambda stand_in: numpy.einsum(f"{labels}->{own}", stand_in)) if labels else x
    return x[(*[slice(None) if label in own else None for label in order], ...)]


def _register_sliding(name: str, default: str) -> None:
    @implements(getattr(numpy, name), kind="library")
    def sliding(a: Any, v: Any, mode: Any = default) -> Any:
        x, weights = values.as_array(a), values.as_array(v)
        if x.ndim != 1 or weights.ndim != 1 or not 0 < weights.size <= x.size or mode not in ("full", "same", "valid"):
            raise Declined
        if not library.composes(values.device_for([x, weights], x.size)):
            raise Declined
        reach = weights.size - 1
        margins = {"full": (reach, reach), "same": (weights.size // 2, reach // 2), "valid": (0, 0)}[mode]
        if any(margins) and weights.dtype.kind in "fc" and not numpy.isfinite(weights).all():
            raise Declined  # they would turn the padding into NaN
        padded = function_for(numpy.pad)(x, margins) if any(margins) else x
        windows = function_for(numpy.lib.stride_tricks.sliding_window_view)(padded, weights.size)
        weights = weights[::-1] if name == "convolve" else weights.conj()
        return _sum_of_products([windows, weights], (1,), numpy.result_type(x.dtype, weights.dtype))


_register_sliding("convolve", "full")
_register_sliding("correlate", "valid")
