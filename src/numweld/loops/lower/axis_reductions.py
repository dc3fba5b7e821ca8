"""Reductions along some axes of a small array, with the additions in the order that NumPy makes them."""

from dataclasses import replace
from typing import Any

import numpy

from numweld.loops.lower import arithmetic, casts, creation, inner_loops, reductions, temporaries, ufuncs, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import KIND, SINGLE, Elements, Group, Known, Scalar, Value, View
from numweld.loops.lower.variables import load_scalar, store_scalar

_UFUNCS = {"sum": "add", "mean": "add", "max": "maximum", "min": "minimum", "any": "logical_or", "all": "logical_and"}
NAMES = frozenset(_UFUNCS)
_FIRST, _WHOLE = views.Slice(None, casts.constant(1), None), views.Slice(None, None, None)


def reduce(out: Emitter, name: str, x: Elements, axis: Value, keeps_axes: bool) -> Value | None:
    """None for a reduction that is left to a call of NumPy."""
    given: list[Any] = [getattr(item, "constant", None) for item in (axis.items if isinstance(axis, Group) else [axis])]
    count, kind = len(x.axes), KIND[x.element]
    if not all(type(number) is int and -count <= number < count for number in given):
        return None
    axes = {number % count for number in given}
    if len(axes) != len(given) or not 0 < len(axes) < count or kind == "c" or (name == "mean" and kind != "f"):
        return None
    is_rounded = name in ("sum", "mean") and kind == "f"
    if is_rounded and (x.axes[-1] == SINGLE or (count - 1 in axes and len(axes) > 1)):
        return None
    result = arithmetic.supported(arithmetic.ask(getattr(numpy, name), numpy.ones((1, 1), x.element), 0).dtype.type)
    x = temporaries.in_memory(out, x)
    temporaries.guard_order(out, x)
    out.guard(out.compare("ne", temporaries.spend(out, x), 0))
    # The totals have an axis of one element in place of each that is reduced, so they broadcast against `x`.
    first = views.subscript(out, x, [_FIRST if number in axes else _WHOLE for number in range(count)])
    start = casts.constant(result(name == "all"))
    if name in ("min", "max"):
        totals = temporaries.computed(out, first)
    else:
        temporaries.assign(out, totals := temporaries.allocate(out, first, result), start, is_new=True)
    if is_rounded:
        out.guard(out.compare("ne", x.shape[-1], 1))  # or NumPy would add in pairs along another axis
    if is_rounded and count - 1 in axes:
        _add_rows(out, x, totals)
    else:
        _accumulate(out, _UFUNCS[name], x, totals)
    key = [casts.constant(0) if number in axes and not keeps_axes else _WHOLE for number in range(count)]
    kept = views.subscript(out, totals, key)
    if name != "mean":
        return replace(kept, identity="1")
    length = Scalar(numpy.intp, out.product(tuple(x.shape[number] for number in axes)))
    return temporaries.computed(out, creation.elements(ufuncs.apply(out, numpy.divide, [kept, length])), result)


def _accumulate(out: Emitter, ufunc: str, x: View, totals: View) -> None:
    with out.elementwise(), temporaries.each_index(out, x, [x] * (totals.axes[-1] != SINGLE)) as indices:
        place = views.address(out, totals, indices)
        element = casts.convert(out, temporaries.element_at(out, x, indices), totals.element)
        total = arithmetic.apply_ufunc(out, ufunc, [load_scalar(out, totals.element, place), element])
        store_scalar(out, out.checked(casts.scalar(total or Known(None))), place)


def _add_rows(out: Emitter, x: View, totals: View) -> None:
    out.guard(out.compare("ule", x.shape[-1], reductions.BUFFER))
    with temporaries.each_index(out, totals) as indices:
        total, row = (totals.element, views.address(out, totals, indices)), (x.element, views.address(out, x, indices))
        inner_loops.call(out, numpy.add, [total, row, total], [x.shape[-1]], [0, x.strides[-1], 0])
    out.guard_no_errors()
