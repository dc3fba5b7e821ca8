"""Has the user's modules, test files and notebook cells compiled by `rewriting.py`, whoever loads them."""

import ast
import codeop  # noqa: F401  (it and `runpy` are loaded now, to be given our `compile`)
import importlib.machinery
import runpy  # noqa: F401
import sys
from contextlib import ExitStack
from importlib._bootstrap import _call_with_frames_removed  # type: ignore[import-not-found,attr-defined,unused-ignore]
from types import CodeType
from typing import Any

from numweld.scripts.rewriting import compiled, compiled_module
from numweld.scripts.user_code import UserCode

_PYTEST = "_pytest.assertion.rewrite"
# These compile the user's files themselves. Each is given our `compile`, as a global that hides the built-in one.
_RUNNERS = "runpy", "codeop", "coverage.execfile", _PYTEST


class Rewriter(ExitStack):
    """Compiles the user's modules, until it is closed. Their cached bytecode is neither read nor written."""

    def __init__(self, own: UserCode) -> None:
        super().__init__()
        self._own, self._waiting = own, set(_RUNNERS)
        loader: Any = importlib.machinery.SourceFileLoader
        get_code = loader.get_code

        def get_users_code(source: Any, name: str) -> CodeType | None:
            self._join_runners()
            if own.includes({"__name__": name, "__file__": (file := source.get_filename(name))}):
                return _call_with_frames_removed(compiled_module, source.get_data(file), file)
            return get_code(source, name)

        self._replace(loader, "get_code", get_users_code)
        self._join_runners()

    def _join_runners(self) -> None:
        for name in [name for name in self._waiting if _is_loaded(name)]:
            self._waiting.discard(name)
            self._replace(sys.modules[name], "compile", self._compile_cell if name == "codeop" else self._compile)
            if name == _PYTEST:
                self._replace(sys.modules[name], "_read_pyc", lambda *args: None)
                self._replace(sys.modules[name], "_write_pyc", lambda *args: False)

    def _compile(self, source: Any, file: str, mode: str, *args: Any, **kwargs: Any) -> Any:
        is_users = self._own.includes({"__name__": "", "__file__": file})
        return compiled(source, file, mode) if is_users else compile(source, file, mode, *args, **kwargs)

    def _compile_cell(self, source: Any, file: str, mode: str, flags: int = 0, *args: Any, **kwargs: Any) -> Any:
        """IPython compiles trees. Text is only being tried, to see whether a statement is complete."""
        if isinstance(source, ast.AST) and not flags & ast.PyCF_ONLY_AST:
            return compiled(source, file, mode, flags)  # type: ignore[arg-type]
        return compile(source, file, mode, flags, *args, **kwargs)

    def _replace(self, owner: object, name: str, value: object) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)


def _is_loaded(name: str) -> bool:
    return name in sys.modules and not getattr(sys.modules[name].__spec__, "_initializing", False)
