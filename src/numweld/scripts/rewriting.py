"""Compiles the user's modules, scripts and cells with their routes, and keeps the way back to the plain code."""

import ast
import codeop  # noqa: F401  (loaded now, to be given our `compile`)
import copyreg
import importlib.machinery
import runpy  # noqa: F401
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from types import CodeType
from typing import Any

from numweld._native import Guard, Route
from numweld.embedding import Constants
from numweld.scripts.routing import Router, copied
from numweld.scripts.user_code import UserCode

Tree = ast.Module | ast.Interactive | ast.Expression
_PYTEST = "_pytest.assertion.rewrite"
# These compile the user's files themselves. Each is given our `compile`, as a global that hides the built-in one.
_RUNNERS = "runpy", "codeop", "coverage.execfile", _PYTEST
_PLAIN_CODE: dict[tuple[str, str, int, int], CodeType] = {}


def compiled(source: str | bytes | Tree, file: str, mode: str = "exec", flags: int = 0) -> CodeType:
    """As `compile`. The plain code is compiled too, which gives Python's own errors and warnings."""
    plain = compile(source, file, mode, flags, dont_inherit=True)
    tree: Any = copied(source) if isinstance(source, ast.AST) else _parsed(source, file, mode, flags)
    constants = Constants()
    try:
        code = constants.compile(Router(constants, _translate_override).route(tree), file, flags)
    except RecursionError:  # an expression of hundreds of terms; libraries still get real arrays as they ask for them
        return plain
    for part in _parts(code):
        for guard in filter(Guard.__instancecheck__, part.co_consts):
            guard.tables.append(part.co_consts)
    _PLAIN_CODE.update({_key(part): part for part in _parts(plain)})
    return code


def plain_code(code: CodeType) -> CodeType:
    """The code of a function as Python itself would have compiled it."""
    return _PLAIN_CODE.get(_key(code), code)


def _key(code: CodeType) -> tuple[str, str, int, int]:
    """Two lambdas may share a line, so the column where the code first does anything is part of it."""
    columns = (column for _, _, column, end in code.co_positions() if column and end != column)
    return (
        code.co_filename,
        code.co_qualname,
        code.co_firstlineno,
        min(columns, default=0) * (code.co_name == "<lambda>"),
    )


def _parsed(source: str | bytes, file: str, mode: str, flags: int) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return compile(source, file, mode, flags | ast.PyCF_ONLY_AST, dont_inherit=True)


def _parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts(constant)


def _translate_override(method: Any) -> Any:
    return importlib.import_module("numweld.arrays.api.overrides").given_ours(method)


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
                return compiled(source.get_data(file), file)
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


# A function that is pickled by value has its routes where they are in use. Anywhere else it runs as plain code, and
# needs no numweld, so its pickle names none.
_IS_IN_USE = f"{__name__!r} in (modules := __import__('sys').modules)"
_PASS_ON = "dict.fromkeys(['__call__', 'operand', 'result', 'to_numpy', 'type'], lambda self, *values: values[-1])"
_ROUTE = f"modules['numweld._native'].Route() if {_IS_IN_USE} else type('Route', (), {_PASS_ON})()"
copyreg.pickle(Route, lambda route: (eval, (_ROUTE, {})))
copyreg.pickle(Guard, lambda guard: (eval, (f"True if {_IS_IN_USE} else None", {})))
