"""`roll`, `diff` and the joining of small arrays, along any axis that is written as a number."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy

from numweld.loops.lower import arithmetic, casts, temporaries, ufuncs, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import KIND, STRIDED, Formula, Group, Known, Scalar, Unsupported, Value, View

_WHOLE = views.Slice(None, None, None)
_ZERO, _ONE, _LAST = map(casts.constant, (0, 1, -1))


def _stored(out: Emitter, x: Value) -> View:
    """NumPy lays these results out like their operands, and only C's order is compiled."""
    if not isinstance(x, View | Formula):
        raise Unsupported("it is not an array")
    temporaries.small_count(out, x)
    temporaries.guard_order(out, x)
    return temporaries.in_memory(out, x)


def _number(axis: Value, count: int) -> int:
    if not isinstance(axis, Scalar) or type(axis.constant) is not int or not -count <= axis.constant < count:
        raise Unsupported("its axis is not a fixed one")
    return axis.constant % count


def _part(out: Emitter, x: View, axis: int, start: str | None, stop: str | None) -> View:
    bounds = [None if bound is None else Scalar(int, bound) for bound in (start, stop)]
    return views.subscript(out, x, [*[_WHOLE] * axis, views.Slice(bounds[0], bounds[1], None)])


def _copy_into(out: Emitter, target: View, source: View) -> None:
    """Both have one shape, and the target is new."""
    temporaries.spend(out, source)
    temporaries.fill(out, target, source)


def _roll(out: Emitter, a: Value, shift: Value, axis: Value | None = None) -> Value:
    x = _stored(out, a)
    number = _number(axis or (_ZERO if len(x.axes) == 1 else Known(None)), len(x.axes))
    extent = x.shape[number]
    places = arithmetic.apply_operator(out, "remainder", Scalar(int, casts.index(out, shift)), Scalar(int, extent))
    kept, result = out.op("sub", extent, places.register), temporaries.allocate(out, x, x.element)
    _copy_into(out, _part(out, result, number, places.register, None), _part(out, x, number, None, kept))
    _copy_into(out, _part(out, result, number, None, places.register), _part(out, x, number, kept, None))
    return result


def _diff(out: Emitter, a: Value, /, *, axis: Value = _LAST) -> Value:
    x = _stored(out, a)
    number = _number(axis, len(x.axes))
    later, earlier = _part(out, x, number, "1", None), _part(out, x, number, None, "-1")
    return ufuncs.apply(out, numpy.not_equal if KIND[x.element] == "b" else numpy.subtract, [later, earlier])


def _pieces(out: Emitter, arrays: Value) -> list[View]:
    if not isinstance(arrays, Group) or arrays.kind not in ("tuple", "list") or not arrays.items:
        raise Unsupported("it is not a few arrays")
    pieces = [_stored(out, x) for x in arrays.items]
    if len({len(x.axes) for x in pieces}) > 1:
        raise Unsupported("the arrays differ in their axes")
    return pieces


def _joined(out: Emitter, pieces: Sequence[View], axis: int) -> View:
    first, ends = pieces[0], ["0"]
    element = arithmetic.supported(numpy.concatenate([ufuncs.sample(x) for x in pieces]).dtype.type)
    for x in pieces:
        ends.append(out.op("add", ends[-1], x.shape[axis]))
        for number, extents in enumerate(zip(x.shape, first.shape, strict=True)):
            out.guard("true" if number == axis else out.compare("eq", *extents))

    def along(items: Sequence[Any], item: Any) -> tuple[Any, ...]:
        return *items[:axis], item, *items[axis + 1 :]

    kind = first.type._replace(axes="".join(along(first.axes, STRIDED)))
    sizes = along(first.sizes, sum(x.sizes[axis] for x in pieces))
    whole = replace(first, type=kind, shape=along(first.shape, ends[-1]), sizes=sizes)
    result = temporaries.allocate(out, whole, element)
    for x, start, stop in zip(pieces, ends, ends[1:], strict=False):
        source = x if x.element is element else temporaries.computed(out, x, element, is_scratch=True)
        _copy_into(out, _part(out, result, axis, start, stop), source)
    return result


def _concatenate(out: Emitter, arrays: Value, /, axis: Value = _ZERO) -> Value:
    pieces = _pieces(out, arrays)
    return _joined(out, pieces, _number(axis, len(pieces[0].axes)))


def stack(out: Emitter, arrays: Value, axis: Value = _ZERO) -> Value:
    pieces = _pieces(out, arrays)
    number = _number(axis, len(pieces[0].axes) + 1)
    return _joined(out, [views.subscript(out, x, [*[_WHOLE] * number, Known(None)]) for x in pieces], number)


def _by_axes(for_rows: tuple[Callable[..., Value], Scalar], axis: Scalar) -> Callable[..., Value]:
    """One that joins rows in its own way, and concatenates arrays with more axes along `axis`."""

    def lower(out: Emitter, arrays: Value, /) -> Value:
        function, along = for_rows if len(_pieces(out, arrays)[0].axes) == 1 else (_concatenate, axis)
        return function(out, arrays, along)

    return lower


# Each takes the emitter and then the call's arguments. What it refuses is left to a call of NumPy.
TABLE: dict[Any, Callable[..., Value]] = {
    numpy.roll: _roll,
    numpy.diff: _diff,
    numpy.concatenate: _concatenate,
    numpy.stack: stack,
    numpy.hstack: _by_axes((_concatenate, _ZERO), _ONE),
    numpy.vstack: _by_axes((stack, _ZERO), _ZERO),
    numpy.column_stack: _by_axes((stack, _ONE), _ONE),
}
