"""Indexing a small array with a mask or with arrays of indices."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy

from numweld._native import MOVE_MASKED
from numweld.loops.lower import casts, python_calls, temporaries, ufuncs, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import KIND, SIZE, STRIDED, Elements, Formula, Group, Scalar, Unsupported, Value, View
from numweld.loops.lower.variables import store_scalar


def _is_mask(x: View, key: Sequence[Any]) -> bool:
    mask = key[0]
    return len(key) == 1 and isinstance(mask, View) and mask.element is numpy.bool_ and len(mask.axes) == len(x.axes)


def _is_indices(x: View, key: Sequence[Any]) -> bool:
    return len(key) == len(x.axes) == 1 and isinstance(key[0], View) and KIND[key[0].element] in "iu"


def read(out: Emitter, x: View, key: Sequence[Any]) -> Value:
    if _is_mask(x, key):
        return _compressed(out, x, key[0])
    if len(key) == 1 and isinstance(key[0], View) and key[0].element is numpy.bool_ and len(key[0].axes) == 1:
        out.guard(out.compare("eq", key[0].shape[0], x.shape[0]))
        numbers = Formula(numpy.intp, key[0].axes, key[0].shape, key[0].sizes, lambda at: Scalar(numpy.intp, at[0]), ())
        return _gathered(out, x, [_compressed(out, numbers, key[0])])
    if len(key) <= len(x.axes) and all(isinstance(part, View) and KIND[part.element] in "iu" for part in key):
        return _gathered(out, x, key)
    if any(isinstance(part, views.Slice) for part in key):
        raise Unsupported("it indexes with an array and a slice at once")
    return python_calls.call(out, operator.getitem, [x, Group("tuple", tuple(key))], {})


def write(out: Emitter, x: View, key: Sequence[Any], value: Value) -> None:
    """The writes go to a copy, which then replaces `x`. So a bad index or a wrong length finds `x` unchanged."""
    value = temporaries.settled(out, value)
    if not isinstance(value, Scalar | View) or (isinstance(value, View) and len(value.axes) > 1):
        raise Unsupported("through an array, only a number or a row is assigned")
    if isinstance(value, Scalar):
        value = out.checked(casts.convert(out, value, x.element))
    else:
        out.guard(temporaries.are_apart(out, value, x))  # NumPy does not always copy a value that overlaps its target
        value = value if value.element is x.element else temporaries.computed(out, value, x.element)
    if _is_mask(x, key):
        changed = _expanded(out, x, key[0], value)
    elif _is_indices(x, key) and len(key[0].axes) == 1:
        changed = _scattered(out, x, key[0], value)
    else:
        raise Unsupported("it assigns through several arrays of indices, or through one with several axes")
    out.guard(temporaries.are_apart(out, key[0], x))
    temporaries.assign(out, x, changed)


def _count_selected(out: Emitter, x: Elements, mask: View) -> str:
    out.guard(out.all_of(*(out.compare("eq", a, b) for a, b in zip(mask.shape, x.shape, strict=True))))
    out.store(0, count := out.local("i64"))
    temporaries.spend(out, mask)
    with temporaries.each_index(out, mask, [mask]) as indices:
        is_selected = temporaries.element_at(out, mask, indices).register
        out.store(out.op("add", out.load(count), out.select(is_selected, 1, 0)), count)
    return out.load(count)


def _compressed(out: Emitter, x: Elements, mask: View) -> View:
    row = replace(mask, type=mask.type._replace(axes=STRIDED), shape=(_count_selected(out, x, mask),), sizes=(1,))
    result = temporaries.allocate(out, row, x.element)
    with _each_selected(out, x, mask, result, unpacks=False) as (indices, place):
        store_scalar(out, temporaries.element_at(out, x, indices), views.address(out, result, [place]))
    return result


def _expanded(out: Emitter, x: View, mask: View, value: Scalar | View) -> View | Formula:
    count = _count_selected(out, x, mask)
    if isinstance(value, Scalar):
        return ufuncs.where(out, mask, value, x)
    out.guard(out.compare("eq", count, value.shape[0]))
    copy = temporaries.computed(out, x)
    with _each_selected(out, copy, mask, value, unpacks=True) as (indices, place):
        store_scalar(out, temporaries.element_at(out, value, [place]), views.address(out, copy, indices))
    return copy


@contextmanager
def _each_selected(
    out: Emitter, full: Elements, mask: View, packed: View, unpacks: bool
) -> Iterator[tuple[list[str], str]]:
    """The body copies one element, given its indices and its place in `packed`. `native/masks.c` does dense arrays."""
    is_dense = "false"
    if isinstance(full, View):
        is_dense = out.all_of(*(views.is_contiguous(out, y) for y in (full, mask, packed)))
        with out.unless(out.negation(is_dense), is_likely=False):
            sizes = f"i64 {out.product(mask.shape)}, i64 {packed.shape[0]}, i64 {SIZE[full.element]}"
            arguments = f"i64 {int(unpacks)}, ptr {mask.data}, {sizes}, ptr {full.data}, ptr {packed.data}"
            out.do(f"call void {out.address('move_masked', MOVE_MASKED)}({arguments})")
    out.store(0, place := out.local("i64"))
    with out.unless(is_dense), temporaries.each_index(out, mask) as indices:
        is_selected = temporaries.element_at(out, mask, indices).register
        with out.unless(out.negation(is_selected), is_likely=False):
            yield indices, (at := out.load(place))
            out.store(out.op("add", at, 1), place)


def _scattered(out: Emitter, x: View, places: View, value: Scalar | View) -> View:
    if isinstance(value, View):
        out.guard(out.compare("eq", places.shape[0], value.shape[0]))
    copy = temporaries.computed(out, x)
    with out.counting(temporaries.spend(out, places)) as number:
        place = views.position(out, casts.index(out, temporaries.element_at(out, places, [number])), x.shape[0])
        store_scalar(out, temporaries.element_at(out, value, [number]), views.address(out, copy, [place]))
    return copy


def _gathered(out: Emitter, x: View, places: Sequence[View]) -> View:
    """Arrays of indices for the first axes. The other axes are taken whole."""
    count = len(places)
    if len(x.axes) > 1:  # Python may count this as large work, and the tiers' counts must not depend on the clock
        temporaries.small_count(out, x)
    out.guard(out.compare("ne", out.product(x.shape), 0))
    temporaries.guard_order(out, *places, *([x] if count < len(x.axes) else []))
    outer = temporaries.broadcast(out, places, x.element, lambda given: given[0])

    def gather(indices: Sequence[str]) -> Scalar:
        given = [casts.index(out, temporaries.element_at(out, part, indices[: len(outer.axes)])) for part in places]
        found = [views.position(out, index, extent) for index, extent in zip(given, x.shape, strict=False)]
        inside = [out.select(out.compare("ult", at, extent), at, 0) for at, extent in zip(found, x.shape, strict=False)]
        return temporaries.element_at(out, x, [*inside, *indices[len(outer.axes) :]])

    layout = outer.axes + x.axes[count:], outer.shape + x.shape[count:], outer.sizes + x.sizes[count:]
    return temporaries.computed(out, Formula(x.element, *layout, gather, ()))
