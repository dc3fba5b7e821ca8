"""Record one elementwise operation. What NumPy decides about it is asked once, and kept as a recipe."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from numweld.arrays import forms, sharing, values
from numweld.arrays.array import Array, Declined, form_of, over
from numweld.arrays.forms import Form, Shape, Way
from numweld.fusion import pending
from numweld.fusion.pending import tape
from numweld.fusion.storage import Storage
from numweld.graph import formulas
from numweld.graph.node import FUSABLE, Node, Op, op
from numweld.runtime.device import Device, DType
from numweld.runtime.selection import current
from numweld.runtime.sites import user_site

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


class Recipe(NamedTuple):
    op: Op
    form: Form  # of the result
    ways: tuple[Any, ...]  # for each operand: a Way, or what converts a scalar


def apply(rule: Rule, inputs: Sequence[Any], out: Array | None = None) -> Array:
    operands = [x if x.__class__ in SCALARS else values.as_array(x) for x in inputs]
    arrays = [x for x in (*operands, out) if isinstance(x, Array)]
    shape = broadcast(*[x.shape for x in arrays])
    if out is not None and (shape != out.shape or not form_of(out).writeable):
        raise Declined
    if not shape and out is None:
        raise Declined
    size = math.prod(shape)
    device = values.device_for(arrays, size)
    with pending.lock:
        operands = [_on_device(x, device, shape, size) if isinstance(x, Array) else x for x in operands]
        keys = tuple([x._form if isinstance(x, Array) else x.__class__ for x in operands])
        if out is None:
            return record(_recipe(rule, keys, shape, None), operands, device)
        if values.is_at_home(out, device) and forms.way(out._form, forms.walk_of(out._form)).is_one_to_one():
            node = _node(_recipe(rule, keys, shape, out._form), operands, device)
            values.store(out, node if node.op.dtype is out.dtype else values.cast(node, out.dtype))
        elif sharing.can_lend(out):
            model = form_of(out)
            recipe = _recipe(rule, keys, shape, forms.dense(shape, model.dtype, forms.order_of(model)))
            numpy.copyto(sharing.mirror(out), values.peek(record(recipe, operands, device)), "unsafe")
        else:
            raise Declined
        return out


def record(recipe: Recipe, operands: Sequence[Any], device: Device) -> Array:
    """The warm path. Its arrays must be at home on `device`."""
    with pending.lock:
        storage = Storage(device)
        pending.attach(storage, _node(recipe, operands, device), user_site(3))
    return over(storage, recipe.form)


def _node(recipe: Recipe, operands: Sequence[Any], device: Device) -> Node:
    stream = current.streams.get(device) or device.default_stream
    if tape.stream is not stream or len(tape.sites) >= tape.cut:
        pending.begin(stream)
    args = []
    for way, x in zip(recipe.ways, operands):  # noqa: B905
        if way.__class__ is Way:
            storage = x._storage
            node = storage.node
            if way.flat and node and node.op.size == way.size and node.op.dtype is way.dtype and not storage.export:
                args.append(node)
            else:
                args.append(values.read(x, way))
        else:
            try:
                args.append(way(x))
            except OverflowError:
                raise Declined from None
    return Node(recipe.op, tuple(args))


@functools.lru_cache(1 << 10)
def broadcast(*shapes: Shape) -> Shape:
    return values.rehearse(numpy.broadcast_shapes, *shapes)


def _on_device(x: Array, device: Device, shape: Shape, size: int) -> Any:
    if x.size == 1 and (size > 1 or not x.ndim) and x.ndim < max(len(shape), 1) and sharing.is_on_host(x):
        return sharing.mirror(x).flat[0]  # a kernel argument needs no upload
    return values.bring(x, device, size)


def _recipe(rule: Rule, keys: tuple[Any, ...], shape: Shape, out: Form | None) -> Recipe:
    key = keys if out is None else (*keys, out)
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
    return Recipe(op(rule.formula, dtype, form.size, dtypes), form, tuple(ways))


def _converter(source: type, dtype: DType, size: int) -> Callable[[Any], Any]:
    if dtype.char == "d" and source in (float, int, numpy.float64):
        return float
    if source in (bool, int, float, complex):
        return lambda value: values.number(dtype.type(value), dtype, size)
    return lambda value: values.number(value.astype(dtype), dtype, size)
