"""The user's functions for a library that compiles them from their bytecode and globals, as Numba does.

It must find no routes in the one, and NumPy's own names in the other. So it gets a twin of the function.
"""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from numweld.scripts.rewriting import plain_code

COMPILERS = ("numba",)
Convert = Callable[[Any], Any]


def for_compiler(value: Any, convert: Convert) -> Any:
    """A function's twin, a class with twins for its methods, or else `value`. `convert` gives NumPy's form."""
    if isinstance(value, FunctionType) and (code := plain_code(value.__code__)) is not value.__code__:
        cells = tuple(_converted_cell(cell, convert) for cell in value.__closure__ or ())
        twin = FunctionType(code, _Globals(value.__globals__, convert), None, convert(value.__defaults__), cells)
        for name in (
            "__module__",
            "__name__",
            "__qualname__",
            "__doc__",
            "__annotations__",
            "__kwdefaults__",
            "__dict__",
        ):
            setattr(twin, name, getattr(value, name))
        return twin
    if isinstance(value, staticmethod):
        return staticmethod(for_compiler(value.__func__, convert))
    if isinstance(value, property):
        return property(*[for_compiler(part, convert) for part in (value.fget, value.fset, value.fdel)])
    for name, member in list(vars(value).items()) if type(value) is type else ():
        is_method = isinstance(member, FunctionType | staticmethod | property)
        if is_method and (twin := for_compiler(member, convert)) is not member:
            setattr(value, name, twin)
    return value


class _Globals(dict[str, Any]):
    """A module's globals as a compiler must see them. It may look long after it was given the function."""

    def __init__(self, names: dict[str, Any], convert: Convert) -> None:
        super().__init__({name: value for name, value in names.items() if name.startswith("__")})
        self._names, self._convert = names, convert

    def __missing__(self, name: str) -> Any:
        return self._convert(self._names[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def _converted_cell(cell: CellType, convert: Convert) -> CellType:
    try:
        value = cell.cell_contents
    except ValueError:  # it is set later, as a recursive function's own name is
        return cell
    return cell if (converted := convert(value)) is value else CellType(converted)
