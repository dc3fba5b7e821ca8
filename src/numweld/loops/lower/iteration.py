"""What a `for` loop can run over, as a length and an item at each position: see `loops/sequences.py`."""

from collections.abc import Sequence

from numweld.loops.lower import casts, temporaries, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import Formula, Group, Scalar, Unsupported, Value, View, described
from numweld.loops.lower.variables import Join

_FARTHEST = 1 << 61  # in a range, so that its arithmetic cannot overflow
_TYPICAL = 16  # iterations, where nothing more is known
_ZERO, _ONE = casts.constant(0), casts.constant(1)


def _integer(out: Emitter, value: Value) -> Scalar:
    return Scalar(int, casts.index(out, value), casts.scalar(value).constant)


def make_range(out: Emitter, first: Value, stop: Value | None = None, step: Value = _ONE, /) -> Value:
    given = (_ZERO, first, step) if stop is None else (first, stop, step)
    bounds = tuple(_integer(out, x) for x in given)
    out.guard(out.compare("ne", bounds[2].register, 0))
    return Group("range", bounds)


def make_zip(out: Emitter, first: Value, /, *others: Value, strict: Value | None = None) -> Value:
    parts = tuple(temporaries.settled(out, part) for part in (first, *others))
    lengths = [length(out, part) for part in parts]
    if strict is not None:
        are_equal = out.all_of(*(out.compare("eq", count, lengths[0]) for count in lengths))
        out.guard(out.any_of(out.negation(casts.truth(out, casts.scalar(strict))), are_equal))
    return Group("zip", parts)


def make_enumerate(out: Emitter, items: Value, /, start: Value = _ZERO) -> Value:
    length(out, items := temporaries.settled(out, items))
    return Group("enumerate", (items, _integer(out, start)))


def make_reversed(out: Emitter, items: Value, /) -> Value:
    if isinstance(items, Group) and items.kind not in ("tuple", "list", "range"):
        raise Unsupported("it reverses an iterator")
    length(out, items := temporaries.settled(out, items))
    return Group("reversed", (items,))


def length(out: Emitter, items: Value) -> str:
    if isinstance(items, View):
        return items.shape[0]
    if not isinstance(items, Group):
        raise Unsupported(f"it iterates over {described(items)}")
    if items.kind in ("tuple", "list"):
        return str(len(items.items))
    if items.kind == "range":
        return _length_of_range(out, *map(casts.scalar, items.items))
    if items.kind == "enumerate":
        casts.guard_between(out, casts.scalar(items.items[1]), -_FARTHEST, _FARTHEST)
    count = length(out, items.items[0])
    for other in items.items[1:] if items.kind == "zip" else ():
        count = out.extreme("smin", count, length(out, other))
    return count


def likely_length(out: Emitter, items: Value | None) -> int:
    if isinstance(items, Group) and items.kind == "range":
        start, stop, step = (out.guess(casts.scalar(bound).register) for bound in items.items)
        return max(_TYPICAL, (stop - start) // (step or 1))
    return max(_TYPICAL, items.sizes[0]) if isinstance(items, View) else _TYPICAL


def _length_of_range(out: Emitter, *bounds: Scalar) -> str:
    for bound in bounds:
        casts.guard_between(out, bound, -_FARTHEST, _FARTHEST)
    start, stop, step = (bound.register for bound in bounds)
    distance = out.select(out.compare("sgt", step, 0), out.op("sub", stop, start), out.op("sub", start, stop))
    pace = out.magnitude(step)
    return out.op("udiv", out.op("add", out.extreme("smax", distance, 0), out.op("sub", pace, 1)), pace)


def item(out: Emitter, items: Value, place: str) -> Value:
    """The place must exist."""
    if isinstance(items, View):
        return views.item(out, items, place)
    assert isinstance(items, Group)
    first = items.items[0] if items.items else _ZERO
    match items.kind:
        case "range":
            start, _, step = (casts.scalar(bound).register for bound in items.items)
            return Scalar(int, out.op("add nsw", start, out.op("mul nsw", place, step)))
        case "enumerate":
            number = Scalar(int, out.op("add nsw", place, casts.scalar(items.items[1]).register))
            return Group("tuple", (number, item(out, first, place)))
        case "zip":
            return Group("tuple", tuple(item(out, part, place) for part in items.items))
        case "reversed":
            return item(out, first, out.op("sub", out.op("sub", length(out, first), 1), place))
    join = Join(out)
    for own_place, value in enumerate(items.items[1:], 1):
        with out.unless(out.compare("ne", place, own_place), is_likely=False):
            join.add(value)
    join.add(first)
    return join.value()


def unpacked(out: Emitter, items: Value, count: int | None = None) -> Sequence[Value]:
    """As `a, b = items`."""
    if isinstance(items, Group) and items.kind in ("tuple", "list") and count in (None, len(items.items)):
        return items.items
    if count is None or not isinstance(items, View | Formula):
        raise Unsupported(f"it cannot unpack {described(items)}")
    array = temporaries.in_memory(out, items)
    out.guard(out.compare("eq", array.shape[0], count))
    return [views.item(out, array, str(place)) for place in range(count)]
