"""Reads and writes the variables of the frame that a loop is running in."""

import ctypes
import inspect
import sys
from types import CellType, FrameType
from typing import Any

UNBOUND: Any = type("Unbound", (), {})()
_HAS_SNAPSHOTS = sys.version_info < (3, 13)  # before then, `f_locals` is a copy of a function's variables


class Frame:
    """`locals` is a copy of the function's plain variables. Cells and globals are read and written where they are."""

    def __init__(self, frame: FrameType, closure: Any, assigned: set[str]) -> None:
        self.assigned = assigned  # by the loop
        self._frame, self.code = frame, frame.f_code
        self.globals, self._builtins = frame.f_globals, frame.f_builtins
        self.cells: dict[str, CellType] = {}
        if closure is not None and closure.__closure__:
            self.cells = dict(zip(closure.__code__.co_freevars, closure.__closure__, strict=True))
        self.is_function = bool(self.code.co_flags & inspect.CO_OPTIMIZED)
        self.locals: dict[str, Any] = {}
        if self.is_function:
            found, cells = frame.f_locals, self.code.co_cellvars
            self.locals = {name: found.get(name, UNBOUND) for name in self.code.co_varnames if name not in cells}
            if _HAS_SNAPSHOTS:
                found.clear()  # or it would keep arrays alive

    def is_reachable(self, names: set[str]) -> bool:
        if not self.is_function:
            return self._frame.f_locals is self.globals and type(self.globals) is dict
        return names.intersection(self.code.co_cellvars + self.code.co_freevars) <= self.cells.keys()

    def read(self, name: str) -> Any:
        if name in self.locals:
            return self.locals[name]
        if name in self.cells:
            return contents(self.cells[name])
        found = self.globals.get(name, UNBOUND)
        return self._builtins.get(name, UNBOUND) if found is UNBOUND else found

    def write(self, values: dict[str, Any]) -> None:
        own = {}
        for name, value in values.items():
            if name in self.locals:
                own[name] = value
            elif name in self.cells:
                self.cells[name].cell_contents = value
            else:
                self.globals[name] = value
        if own:
            self.locals.update(own)
            found = self._frame.f_locals
            for name, value in own.items():
                found[name] = value
            if _HAS_SNAPSHOTS:
                ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self._frame), 0)
                found.clear()


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND
