"""Makes `import numpy` mean numweld in the user's own code. `sys.modules` is left alone, so libraries keep NumPy."""

import builtins
import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numweld
from numweld.scripts.user_code import UserCode

# `warnings` passes over frames whose file is named like this, so a module's warning still names its importer.
_MACHINERY = "<numweld importlib._bootstrap>"


class Redirect:
    """Patches the import machinery on construction, until `undo()`."""

    def __init__(self, folder: str) -> None:
        self._own: UserCode | None = UserCode(folder)
        self._replaced = builtins.__import__, importlib.import_module
        self._hooks = self._import_statement(builtins.__import__), self._import_module(importlib.import_module)
        for hook in self._hooks:
            hook.__code__ = hook.__code__.replace(co_filename=_MACHINERY)
        builtins.__import__, importlib.import_module = self._hooks

    def undo(self) -> None:
        """Restore the originals. If other code has wrapped our hooks since, they stay in place as pass-throughs."""
        self._own = None
        if (builtins.__import__, importlib.import_module) == self._hooks:
            builtins.__import__, importlib.import_module = self._replaced

    def _import_statement(self, original: Any) -> Callable[..., Any]:
        @functools.wraps(original)
        def hook(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            try:
                module = original(name, globals, locals, fromlist, level)
            except BaseException as error:
                _leave_out_hook(error)
                raise
            if level or not name.startswith("numpy"):
                return module
            return self._as_seen_from(globals or sys._getframe(1).f_globals, module)

        return hook

    def _import_module(self, original: Any) -> Callable[..., Any]:
        @functools.wraps(original)
        def hook(name: str, package: str | None = None) -> Any:
            try:
                module = original(name, package)
            except BaseException as error:
                _leave_out_hook(error)
                raise
            return self._as_seen_from(sys._getframe(1).f_globals, module)

        return hook

    def _as_seen_from(self, namespace: Any, module: Any) -> Any:
        """The module to give this importer. NumPy's is always imported first, for its errors and for C callers."""
        package, *inner = str(getattr(module, "__name__", "")).split(".")
        if package != "numpy" or self._own is None or not self._own.includes(namespace):
            return module
        ours: Any = numweld
        for part in inner:
            ours = getattr(ours, part, None)
        return ours if isinstance(ours, ModuleType) else module


def _leave_out_hook(error: BaseException) -> None:
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
