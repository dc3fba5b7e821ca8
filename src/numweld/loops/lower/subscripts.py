"""`x[key]` and `x[key] = value`, for arrays, tuples, and dictionaries of settings."""

from typing import Any, NamedTuple

from numweld.loops.lower import casts, creation, iteration, selections, temporaries, ufuncs, views
from numweld.loops.lower.builtin_calls import each_type
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.scopes import Scope
from numweld.loops.lower.values import Formula, Group, Known, Scalar, Unsupported, Value, View, described


class Key(NamedTuple):
    parts: list[Any]  # values and slices
    is_tuple: bool

    @property
    def has_array(self) -> bool:
        return any(isinstance(part, View | Formula) for part in self.parts)


def read(scope: Scope, owner: Value, key: Key) -> Value:
    out = scope.out

    def lower(x: Value) -> Value:
        if isinstance(x, View):
            return selections.read(out, x, key.parts) if key.has_array else views.loaded(out, located(out, x, key))
        part = None if key.is_tuple else key.parts[0]
        if isinstance(x, Group) and x.kind in ("tuple", "list") and isinstance(part, Scalar):
            return _item(out, x, part)
        name = part.value if isinstance(part, Known) else None
        if isinstance(x, Known) and x.reference and type(x.value) is dict and type(name) is str:
            return scope.inputs.value((*x.reference, ("item", name)))
        raise Unsupported(f"it indexes {described(x)}")

    return each_type(out, lower, owner)


def _item(out: Emitter, items: Group, index: Scalar) -> Value:
    place, count = casts.index(out, index), len(items.items)
    if index.constant is not None and -count <= index.constant < count:
        return items.items[index.constant]
    return iteration.item(out, items, views.position(out, place, str(count)))


def located(out: Emitter, owner: Value, key: Key) -> View:
    """The element or the slice that a basic key stands for."""
    if not isinstance(owner, View):
        raise Unsupported(f"it assigns to an item of {described(owner)}")
    for part in key.parts:
        if isinstance(part, Known) and part.value is not None and part.value is not ...:
            raise Unsupported(f"it uses {described(part)} as an index")
    return views.subscript(out, owner, key.parts)


def write(out: Emitter, owner: Value, key: Key, value: Value) -> None:
    def lower(x: Value, new: Value) -> Value:
        if isinstance(x, View) and key.has_array:
            selections.write(out, x, key.parts, new)
        else:
            target = located(out, x, key)
            if isinstance(new, Group):  # NumPy converts each item as it would convert one element
                new = creation.array(out, new, Known(target.element))
            temporaries.assign(out, target, ufuncs.operand(new))
        return Known(None)

    each_type(out, lower, owner, value)
