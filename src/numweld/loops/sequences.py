"""The iterables that a loop can leave and take up again at any position: ranges, arrays and their combinations."""

import builtins
import sys
from collections.abc import Iterable, Iterator
from typing import Any

COMBINERS = "enumerate", "zip", "reversed"
_BUILTINS = {name: getattr(builtins, name) for name in COMBINERS}


class Combined:
    """`enumerate`, `zip` or `reversed` of sequences, from the position `start` on. "rest" is one sequence as it is."""

    __slots__ = ("kind", "parts", "start")

    def __init__(self, kind: str, parts: tuple[Any, ...], start: int = 0) -> None:
        self.kind, self.parts, self.start = kind, parts, start

    def __iter__(self) -> Iterator[Any]:
        return iter(items_from(self, self.start))


def describe(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """`function(*args, **keywords)`, as a `Combined` if it is one."""
    if function is _BUILTINS["enumerate"] and args and length_of(args[0]) is not None:
        first = [*args[1:], *keywords.values()] or [0]
        if len(first) == 1 and type(first[0]) is int and set(keywords) <= {"start"}:
            return Combined("enumerate", (args[0], first[0]))
    elif function is _BUILTINS["zip"] and args and set(keywords) <= {"strict"}:
        lengths = set(map(length_of, args))
        if None not in lengths and (len(lengths) == 1 or keywords.get("strict", False) is False):
            return Combined("zip", args)
    elif function is _BUILTINS["reversed"] and len(args) == 1 and not keywords and _is_sequence(args[0]):
        return Combined("reversed", args)
    return function(*(iter(arg) if type(arg) is Combined else arg for arg in args), **keywords)


def whole(items: Any) -> Any:
    return items.parts[0] if type(items) is Combined and items.kind == "rest" else items


def length_of(items: Any) -> int | None:
    """None for any other iterable."""
    kind = type(items)
    if kind is Combined:
        return min(length_of(part) or 0 for part in items.parts if type(part) is not int)
    if kind is range or kind is tuple or is_array(items):
        try:
            return len(items)
        except (OverflowError, TypeError):  # an endless range, or an array with no axes
            return None
    return None


def items_from(items: Any, start: int) -> Iterable[Any]:
    if type(items) is range or type(items) is tuple:
        return items[start:]
    if type(items) is not Combined:
        return map(items.__getitem__, range(start, len(items))) if start else items
    first = items.parts[0]
    if items.kind == "enumerate":
        return enumerate(items_from(first, start), items.parts[1] + start)
    if items.kind == "zip":
        return zip(*(items_from(part, start) for part in items.parts), strict=False)
    if items.kind == "reversed":
        return map(first.__getitem__, range(len(first) - 1 - start, -1, -1))
    return items_from(first, start)


def _is_sequence(items: Any) -> bool:
    return type(items) is not Combined and length_of(items) is not None


def is_array(items: Any) -> bool:
    """NumPy's or numweld's, but of no other subclass. It imports neither."""
    numpy, ours = sys.modules.get("numpy"), sys.modules.get("numweld.arrays.core.array")
    return type(items) is getattr(numpy, "ndarray", None) or issubclass(type(items), getattr(ours, "Array", ()))
