"""Makes `import numpy`, or `import cupy`, mean numweld in the user's own code. `sys.modules` is left alone."""

import builtins
import functools
import importlib
import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numweld
from numweld._native import config
from numweld.scripts import tiering
from numweld.scripts.boundary import cross
from numweld.scripts.importing import Rewriter
from numweld.scripts.owners import owner_of
from numweld.scripts.project import NEVER_REDIRECTED, Project, find_project
from numweld.scripts.user_code import UserCode

# `warnings` passes over frames whose file is named like this, so a module's warning still names its importer.
_MACHINERY = "<numweld importlib._bootstrap>"


class Redirect:
    """Patches the import machinery on construction, until `undo()`.

    `project` may be any folder in it. With `cupy`, CuPy is redirected and NumPy is not. `main` is for `UserCode`.
    """

    def __init__(self, project: Project | str, *, cupy: bool = False, main: bool = True) -> None:
        self.own = UserCode(project if isinstance(project, Project) else find_project(project), main)
        self.left_alone: set[str] = set()  # the modules that asked for a redirected package, and got the real one
        self._packages: tuple[str, ...] = ("cupy", "cupyx") if cupy else ("numpy",)
        self._replaced = builtins.__import__, importlib.import_module
        self._hooks = self._import_statement(builtins.__import__), self._import_module(importlib.import_module)
        for hook in self._hooks:
            hook.__code__ = hook.__code__.replace(co_filename=_MACHINERY)
        builtins.__import__, importlib.import_module = self._hooks
        self._rewriter = None if cupy else Rewriter(self.own)  # CuPy's users expect a library to get a GPU array
        config.owner_of, config.cross = functools.partial(owner_of, self.own), cross
        config.override = lambda method: importlib.import_module("numweld.arrays.api.overrides").given_ours(method)

    def undo(self) -> None:
        """Restore the originals. If other code has wrapped our hooks since, they stay in place as pass-throughs."""
        self._packages = ()
        if self._rewriter is not None:
            self._rewriter.close()
        if (builtins.__import__, importlib.import_module) == self._hooks:
            builtins.__import__, importlib.import_module = self._replaced

    def _import_statement(self, original: Any) -> Callable[..., Any]:
        @functools.wraps(original)
        def hook(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
            # Compiled code passes an empty list, with the globals of whoever called it, and then reads `sys.modules`.
            is_ours = not level and fromlist != [] and self._applies(name, globals or sys._getframe(1).f_globals)
            try:
                if is_ours and name.startswith("cupy"):
                    module = _for_cupy(name, fromlist or ())
                    return module if fromlist else _for_cupy(name.partition(".")[0])
                module = original(name, globals, locals, fromlist, level)
            except BaseException as error:
                _leave_out_hook(error)
                raise
            return _for_numpy(module) if is_ours else module

        return hook

    def _import_module(self, original: Any) -> Callable[..., Any]:
        @functools.wraps(original)
        def hook(name: str, package: str | None = None) -> Any:
            whole = f"{package}{name}".rstrip(".") if str(name).startswith(".") else name
            is_ours = self._applies(whole, sys._getframe(1).f_globals)
            try:
                if is_ours and whole.startswith("cupy"):
                    return _for_cupy(whole)
                module = original(name, package)
            except BaseException as error:
                _leave_out_hook(error)
                raise
            return _for_numpy(module) if is_ours else module

        return hook

    def _applies(self, name: str, namespace: Any) -> bool:
        """Whether the code that has these globals gets ours when it imports `name`."""
        if (top := str(name).partition(".")[0]) in tiering.GPU_LIBRARIES and self.own.includes(namespace):
            tiering.keep_on_a_named_gpu()
        if top not in self._packages:
            return False
        if self.own.includes(namespace):
            return True
        importer = str(namespace.get("__name__", "builtins"))
        package = importer.partition(".")[0]
        is_news = importer not in self.left_alone and package not in NEVER_REDIRECTED
        if is_news and package not in sys.stdlib_module_names and not _is_for_numweld():
            self.left_alone.add(importer)
        return False


def _is_for_numweld() -> bool:
    """Whether the import under way is for numweld's own use, as CuPy's is."""
    names = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(name.startswith("numweld.") and name.rpartition(".")[0] != "numweld.scripts" for name in names)


def _for_numpy(module: ModuleType) -> ModuleType:
    """Ours for one of NumPy's modules. That is always imported first, for its errors and for C callers."""
    package, *inner = module.__name__.split(".")
    ours: Any = numweld
    for part in inner:
        ours = getattr(ours, part, None)
    return ours if package == "numpy" and isinstance(ours, ModuleType) else module


def _for_cupy(name: str, fromlist: Any = ()) -> ModuleType:
    """Ours for one of CuPy's modules, bound in its package as an import leaves it. CuPy itself may be absent."""
    package, _, last = name.rpartition(".")
    parent = _for_cupy(package) if package else None
    module = importlib.import_module("numweld.scripts.cupy_api").module_for(name)
    if parent is not None and not hasattr(parent, last):
        setattr(parent, last, module)
    for member in fromlist:
        if member != "*" and not hasattr(module, member):
            _for_cupy(f"{name}.{member}")
    return module


def _leave_out_hook(error: BaseException) -> None:
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
