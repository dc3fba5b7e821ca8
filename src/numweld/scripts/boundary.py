"""What a library is given in place of our arrays and functions: NumPy's own, over the same memory."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import numweld
from numweld._native import Front, holds_ours
from numweld.scripts.compilers import COMPILERS, for_compiler


def cross(
    target: object, arguments: list[Any], function: Any = None, keywords: tuple[str, ...] | None = None
) -> Callable[[Any], Any] | tuple[Any]:
    """Put the arguments for `target` in NumPy's form. The answer must be called with the call's result.

    With no target, they are given away for good. `function` is the target or an operator on it, and the last arguments
    are for `keywords`. If numweld makes the call itself, the answer is a tuple of the result.
    """
    if function is not None and "scipy" in sys.modules and holds_ours(arguments):
        from numweld.arrays.scipy import calls  # only now, since it loads the arrays

        if (answer := calls.on_gpu(function, arguments, keywords or ())) is not None:
            return answer
    module = getattr(target, "__module__", None) if callable(target) else None
    exchange = _Exchange(in_place=target is not None)
    if str(module).partition(".")[0] in COMPILERS:
        arguments[:] = [for_compiler(value, _in_numpys_form) for value in arguments]
    arguments[:] = map(exchange.theirs if target is None else exchange.argument, arguments)
    return exchange.finisher()


class _Exchange:
    """Lists and dicts are changed in place for the length of the call, since the library may add to them."""

    def __init__(self, in_place: bool) -> None:
        self._in_place = in_place
        self._given: dict[int, Any] = {}  # by the id of ours
        self._ours: dict[int, Any] = {}  # by the id of what was given
        self._changed: list[Any] = []

    def argument(self, value: Any) -> Any:
        """As `theirs`, with NumPy's own function, class or module for one of ours."""
        if isinstance(value, Front):
            return value.__wrapped__  # type: ignore[attr-defined]
        if type(value) is type(numweld):
            return value._numpys()
        is_our_class = isinstance(value, type) and value.__module__ == "numweld"
        return getattr(sys.modules["numpy"], value.__name__, value) if is_our_class else self.theirs(value)

    def theirs(self, value: Any) -> Any:
        if id(value) not in self._given:
            self._given[id(value)] = value  # a container may hold itself
            given = self._given[id(value)] = self._converted(value)
            self._ours[id(given)] = value
        return self._given[id(value)]

    def _converted(self, value: Any) -> Any:
        kind = type(value)
        if not holds_ours(value):
            return value
        if issubclass(kind, tuple):
            make = getattr(kind, "_make", tuple if kind is tuple else None)
            return make(map(self.theirs, value)) if make else value
        if issubclass(kind, list | dict):
            container = value if self._in_place else copy.copy(value)
            self._changed.append(container)
            return _with_items(container, self.theirs)
        from numweld.arrays.dispatch import interop  # loaded by now, since there is an array

        return interop.exported(value)

    def finisher(self) -> Callable[[Any], Any]:
        counts = [*map(sys.getrefcount, self._changed)]

        def finish(result: Any) -> Any:
            # What the library has kept, it may read later, so that stays in NumPy's form.
            for place, is_kept in enumerate([*map(int.__gt__, map(sys.getrefcount, self._changed), counts)]):
                if not is_kept:
                    _with_items(self._changed[place], self._restored)
            return self._restored(result)

        return finish

    def _restored(self, value: Any) -> Any:
        return self._ours.get(id(value), value)


def _with_items(container: Any, change: Callable[[Any], Any]) -> Any:
    base: Any = dict if isinstance(container, dict) else list
    for key, item in list(dict.items(container) if base is dict else enumerate(list.__iter__(container))):
        if (changed := change(item)) is not item:
            base.__setitem__(container, key, changed)
    return container


def _in_numpys_form(value: Any) -> Any:
    return _Exchange(in_place=False).argument(value)
