"""What a library is given in place of our arrays and functions: NumPy's own, over the same memory."""

import copy
import sys
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

from numweld._native import Front, holds_ours
from numweld.scripts.rewriting import plain_code

# These compile a function from its bytecode and its globals, so they must find NumPy's names there, and no routes.
_COMPILERS = ("numba",)


def cross(target: object, arguments: list[Any]) -> Callable[[Any], Any] | None:
    """Put the arguments for `target` in NumPy's form. The answer, if any, must be called with the call's result.

    With no target, they are given away for good.
    """
    module = getattr(target, "__module__", None) if callable(target) else None
    exchange = _Exchange(target is not None, str(module).partition(".")[0] in _COMPILERS)
    arguments[:] = map(exchange.theirs, arguments)
    return exchange.finisher()


class _Exchange:
    """Lists and dicts are changed in place for the length of the call, since the library may add to them."""

    def __init__(self, in_place: bool, is_for_compiler: bool = False) -> None:
        self._in_place, self._is_for_compiler = in_place, is_for_compiler
        self._given: dict[int, Any] = {}  # by the id of ours
        self._ours: dict[int, Any] = {}  # by the id of what was given
        self._changed: list[Any] = []

    def theirs(self, value: Any) -> Any:
        if id(value) not in self._given:
            self._given[id(value)] = value  # a container may hold itself
            given = self._given[id(value)] = self._converted(value)
            self._ours[id(given)] = value
        return self._given[id(value)]

    def _converted(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, ModuleType):
            return value._numpys() if kind is type(sys.modules["numweld"]) else value
        if self._is_for_compiler and kind is FunctionType:
            return _for_compiler(value)
        if self._is_for_compiler and kind is type and value.__module__ != "builtins":
            _compile_methods(value)
        if not holds_ours(value):
            return value
        if issubclass(kind, Front):
            return value.__wrapped__
        if issubclass(kind, tuple):
            make = getattr(kind, "_make", tuple if kind is tuple else None)
            return make(map(self.theirs, value)) if make else value
        if issubclass(kind, list | dict):
            container = value if self._in_place else copy.copy(value)
            self._changed.append(container)
            return _with_items(container, self.theirs)
        from numweld.arrays.dispatch import interop  # loaded by now, since there is an array

        return sys.modules["numpy"].ndarray if issubclass(kind, type) else interop.exported(value)

    def finisher(self) -> Callable[[Any], Any] | None:
        changed, given, ours = self._changed, self._given, self._ours
        counts = [*map(sys.getrefcount, changed)]

        def restored(value: Any) -> Any:
            return ours.get(id(value), value) if not callable(value) else value

        def finish(result: Any) -> Any:
            # What the library has kept, it may read later, so that stays in NumPy's form.
            for place, is_kept in enumerate(list(map(int.__gt__, map(sys.getrefcount, changed), counts))):
                if not is_kept:
                    _with_items(changed[place], lambda item: ours.get(id(item), item))
            result = restored(result)
            given.clear()
            return result

        return finish


def _with_items(container: Any, change: Callable[[Any], Any]) -> Any:
    base: Any = dict if isinstance(container, dict) else list
    for key, item in list(dict.items(container) if base is dict else enumerate(list.__iter__(container))):
        if (changed := change(item)) is not item:
            base.__setitem__(container, key, changed)
    return container


class _Globals(dict[str, Any]):
    """A module's globals as a compiler must see them. It may look long after it was given the function."""

    def __init__(self, names: dict[str, Any]) -> None:
        super().__init__({name: value for name, value in names.items() if name.startswith("__")})
        self._names = names

    def __missing__(self, name: str) -> Any:
        return _Exchange(in_place=False).theirs(self._names[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def _for_compiler(function: FunctionType) -> FunctionType:
    code, convert = plain_code(function.__code__), _Exchange(in_place=False).theirs
    if code is function.__code__:
        return function
    cells = tuple(_cell_for_compiler(cell, convert) for cell in function.__closure__ or ())
    twin = FunctionType(code, _Globals(function.__globals__), function.__name__, convert(function.__defaults__), cells)
    for name in ("__module__", "__qualname__", "__doc__", "__annotations__", "__kwdefaults__", "__dict__"):
        setattr(twin, name, getattr(function, name))
    return twin


def _cell_for_compiler(cell: CellType, convert: Callable[[Any], Any]) -> CellType:
    try:
        value = cell.cell_contents
    except ValueError:  # it is set later, as a recursive function's own name is
        return cell
    return cell if (converted := convert(value)) is value else CellType(converted)


def _compile_methods(kind: type) -> None:
    for name, member in list(vars(kind).items()):
        if isinstance(member, FunctionType):
            setattr(kind, name, _for_compiler(member))
        elif isinstance(member, staticmethod):
            setattr(kind, name, staticmethod(_for_compiler(member.__func__)))  # type: ignore[arg-type]
        elif isinstance(member, property):
            parts: Any = [part and _for_compiler(part) for part in (member.fget, member.fset, member.fdel)]  # type: ignore[arg-type]
            setattr(kind, name, property(*parts))
