"""Record one elementwise operation. What NumPy decides about it is asked once, and kept as a recipe."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from numweld.arrays.core import layouts, residency, values
from numweld.arrays.core.array import INTEGERS, SCALARS, Array, is_wrapper, layout_of, recipe_key
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout, Shape
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.recording import Recipe, record
from numweld.arrays.dispatch import policy
from numweld.graph import formulas
from numweld.graph.node import number, op
from numweld.lazy import tiers
from numweld.lazy.lock import lock
from numweld.runtime.device import Device, DType

_MOST_RECIPES = 1024

# Given the operands' samples and the result's dtype: the dtypes that the operands are cast to.
Loop = Callable[[Sequence[Any], DType], Sequence[DType]]


class Rule:
    """`formula` does on the device what `native` does in NumPy. It is given the first `arity` operands, or all."""

    __slots__ = ("arity", "formula", "loop", "native", "recipes")

    def __init__(self, formula: str, native: Callable[..., Any], loop: Loop, arity: int | None = None) -> None:
        self.formula = formula
        self.native = native
        self.loop = loop
        self.arity = arity
        self.recipes: dict[tuple[Any, ...], Recipe] = {}  # by each operand's layout or scalar type, then the output's


def apply(rule: Rule, inputs: Sequence[Any], out: Array | None = None) -> Array:
    recipe = rule.recipes.get(recipe_key(inputs) if out is None else (*recipe_key(inputs), layout_of(out)))
    if recipe is not None and (recipe.lead is not None if out is None else not is_wrapper(out)):
        result = record(recipe, inputs, out, None)
        if result is not None:
            if config.is_tiered and recipe.size >= config.small:
                tiers.charge(tiers.DISPATCH / 2)
            return result
    try:
        return _apply_anywhere(rule, inputs, out)
    except OverflowError:
        raise Declined("a scalar does not fit the dtype of the operation") from None


def _apply_anywhere(rule: Rule, inputs: Sequence[Any], out: Array | None) -> Array:
    operands = [x if x.__class__ in SCALARS else as_array(x) for x in inputs]
    arrays = [x for x in (*operands, out) if isinstance(x, Array)]
    shape = broadcast(*[x.shape for x in arrays])
    if not (shape or config.like_cupy) if out is None else shape != out.shape or not layout_of(out).writeable:
        raise Declined("the result has no axes, or `out` is read-only or of another shape")
    size = math.prod(shape)
    device = policy.device_for(arrays, size)
    with lock:
        operands = [_on_device(x, device, shape, size) if isinstance(x, Array) else x for x in operands]
        keys = recipe_key(operands)
        if out is None:
            return record(_recipe(rule, keys, shape, None), operands, None, device)
        if residency.is_at_home(out, device) and layout_of(out).own_access().is_one_to_one():
            return record(_recipe(rule, keys, shape, layout_of(out)), operands, out, device)
        if not residency.can_lend(out):
            raise Declined("`out` overlaps itself, and is pinned to the GPU")
        recipe = _recipe(rule, keys, shape, layouts.dense(shape, out.dtype, layouts.order_of(out)))
        result = values.peek(record(recipe, operands, None, device))
        numpy.copyto(residency.lend(out), result, "unsafe")
        return out


@functools.lru_cache(1 << 10)
def broadcast(*shapes: Shape) -> Shape:
    return ask_numpy(numpy.broadcast_shapes, *shapes)


def _on_device(x: Array, device: Device, shape: Shape, size: int) -> Any:
    if x.size == 1 and (size > 1 or not x.ndim) and x.ndim < max(len(shape), 1) and residency.is_on_host(x):
        return residency.host_view(x).flat[0]  # a kernel argument needs no upload
    return values.bring(x, device, size)


def _recipe(rule: Rule, keys: tuple[Any, ...], shape: Shape, out: Layout | None) -> Recipe:
    key: tuple[Any, ...] = keys if out is None else (*keys, out)
    if out is None and broadcast(*[own.shape for own in keys if isinstance(own, Layout)]) != shape:
        key = (*key, shape)  # an array of one element has become a scalar
    found = rule.recipes.get(key)
    if found is None:
        if len(rule.recipes) >= _MOST_RECIPES:
            rule.recipes.clear()
        found = rule.recipes[key] = _new_recipe(rule, keys, shape, out)
        if found.size >= config.small:
            tiers.charge(tiers.RECIPE)
    return found


def _new_recipe(rule: Rule, keys: tuple[Any, ...], shape: Shape, out: Layout | None) -> Recipe:
    samples = [key.sample() if isinstance(key, Layout) else key(1) for key in keys]
    result = numpy.asarray(ask_numpy(rule.native, *samples))
    dtype = fusable(result.dtype)
    if out is not None:
        ask_numpy(rule.native, *samples, out=numpy.empty([min(n, 2) for n in shape], out.dtype))
    dtypes = tuple(map(fusable, ask_numpy(rule.loop, samples, dtype)))[: rule.arity]
    if not formulas.has_formula(rule.formula, dtypes):
        raise Declined("there is no formula for this function and these dtypes")
    layout = layouts.like(result, shape) if out is None else layouts.dense(shape, dtype, layouts.order_of(out))
    loops = layouts.loop_order_of(out or layout)
    accesses = [
        layouts.access(key, loops) if isinstance(key, Layout) else _converter(key, own, layout.size)
        for key, own in zip(keys, dtypes, strict=False)
    ]
    return Recipe(op(rule.formula, dtype, layout.size, dtypes), layout, accesses)


def _converter(source: type, dtype: DType, size: int) -> Callable[[Any], Any] | None:
    """What turns a scalar into a node's operand, if anything must."""
    if source is dtype.type and dtype.kind != "c":
        return None
    if dtype.char == "d" and (source is float or source in INTEGERS):
        return None if source is float else float
    if source in (bool, int, float) and dtype.kind != "c":
        return dtype.type
    if source in (bool, int, float, complex):
        return lambda value: number(dtype.type(value), dtype, size)
    return lambda value: number(value.astype(dtype), dtype, size)
