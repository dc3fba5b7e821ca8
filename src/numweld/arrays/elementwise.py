"""Record one elementwise operation. What NumPy decides about it is asked once, and kept as a recipe."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from numweld.arrays import forms, sharing, values
from numweld.arrays.array import Array, Declined, form_of, ndarray
from numweld.arrays.forms import Form, Shape
from numweld.arrays.recording import Recipe, record
from numweld.fusion import pending
from numweld.graph import formulas
from numweld.graph.node import FUSABLE, op
from numweld.runtime.device import Device, DType

SCALARS = frozenset[type]([bool, int, float, complex, numpy.longlong, numpy.ulonglong, *(x.type for x in FUSABLE)])
_MOST_RECIPES = 1024

# Given the operands' miniatures and the result's dtype: the dtypes that the operands are cast to.
Loop = Callable[[Sequence[Any], DType], Sequence[DType]]


class Rule:
    """`formula` does on the device what `native` does in NumPy. It is given the first `arity` operands, or all."""

    __slots__ = ("arity", "formula", "loop", "native", "recipes")

    def __init__(self, formula: str, native: Callable[..., Any], loop: Loop, arity: int | None = None) -> None:
        self.formula = formula
        self.native = native
        self.loop = loop
        self.arity = arity
        self.recipes: dict[tuple[Any, ...], Recipe] = {}  # by each operand's form or scalar type, then the output's


def apply(rule: Rule, inputs: Sequence[Any], out: Array | None = None) -> Array:
    key = [x._form if x.__class__ is ndarray else x.__class__ for x in inputs]
    if out is not None:
        key.append(out._form)
    recipe = rule.recipes.get(tuple(key))
    if recipe is not None and (out is not None or recipe.lead is not None):
        result = record(recipe, inputs, out)
        if result is not None:
            return result
    return _apply_anywhere(rule, inputs, out)


def _apply_anywhere(rule: Rule, inputs: Sequence[Any], out: Array | None) -> Array:
    operands = [x if x.__class__ in SCALARS else values.as_array(x) for x in inputs]
    arrays = [x for x in (*operands, out) if isinstance(x, Array)]
    shape = broadcast(*[x.shape for x in arrays])
    if not shape if out is None else shape != out.shape or not form_of(out).writeable:
        raise Declined
    size = math.prod(shape)
    device = values.device_for(arrays, size)
    with pending.lock:
        operands = [_on_device(x, device, shape, size) if isinstance(x, Array) else x for x in operands]
        keys = tuple([x._form if isinstance(x, Array) else x.__class__ for x in operands])
        if out is None:
            return record(_recipe(rule, keys, shape, None), operands, None, device)
        if values.is_at_home(out, device) and out._form.own_way().is_one_to_one():
            return record(_recipe(rule, keys, shape, out._form), operands, out, device)
        if not sharing.can_lend(out):
            raise Declined
        recipe = _recipe(rule, keys, shape, forms.dense(shape, out.dtype, forms.order_of(out)))
        result = values.peek(record(recipe, operands, None, device))
        numpy.copyto(sharing.mirror(out), result, "unsafe")
        return out


@functools.lru_cache(1 << 10)
def broadcast(*shapes: Shape) -> Shape:
    return values.rehearse(numpy.broadcast_shapes, *shapes)


def _on_device(x: Array, device: Device, shape: Shape, size: int) -> Any:
    if x.size == 1 and (size > 1 or not x.ndim) and x.ndim < max(len(shape), 1) and sharing.is_on_host(x):
        return sharing.mirror(x).flat[0]  # a kernel argument needs no upload
    return values.bring(x, device, size)


def _recipe(rule: Rule, keys: tuple[Any, ...], shape: Shape, out: Form | None) -> Recipe:
    key: tuple[Any, ...] = keys if out is None else (*keys, out)
    if out is None and broadcast(*[own.shape for own in keys if isinstance(own, Form)]) != shape:
        key = (*key, shape)  # an array of one element has become a scalar
    found = rule.recipes.get(key)
    if found is None:
        if len(rule.recipes) >= _MOST_RECIPES:
            rule.recipes.clear()
        found = rule.recipes[key] = _new_recipe(rule, keys, shape, out)
    return found


def _new_recipe(rule: Rule, keys: tuple[Any, ...], shape: Shape, out: Form | None) -> Recipe:
    models = [key.miniature() if isinstance(key, Form) else key(1) for key in keys]
    result = numpy.asarray(values.rehearse(rule.native, *models))
    dtype = values.fusable(result.dtype)
    if out is not None:
        values.rehearse(rule.native, *models, out=numpy.empty([min(n, 2) for n in shape], out.dtype))
    dtypes = tuple(map(values.fusable, values.rehearse(rule.loop, models, dtype)))[: rule.arity]
    if not formulas.has_formula(rule.formula, dtypes):
        raise Declined
    form = forms.like(result, shape) if out is None else forms.dense(shape, dtype, forms.order_of(out))
    walk = forms.walk_of(out or form)
    ways = [
        forms.way(key, walk) if isinstance(key, Form) else _converter(key, own, form.size)
        for key, own in zip(keys, dtypes, strict=False)
    ]
    return Recipe(op(rule.formula, dtype, form.size, dtypes), form, ways)


def _converter(source: type, dtype: DType, size: int) -> Callable[[Any], Any] | None:
    """What turns a scalar into a node's operand, if anything must."""
    if source is dtype.type and dtype.kind != "c":
        return None
    if dtype.char == "d" and source in (float, int):
        return None if source is float else float
    if source in (bool, int, float) and dtype.kind != "c":
        return dtype.type
    if source in (bool, int, float, complex):
        return lambda value: values.number(dtype.type(value), dtype, size)
    return lambda value: values.number(value.astype(dtype), dtype, size)
