"""Compiles the user's code with its loops' sites and its routes, and keeps the way back to the plain code."""

import ast
import copyreg
import functools
import importlib.util
import io
import marshal
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numweld
from numweld import garbage, loops
from numweld._native import Guard, Route
from numweld.embedding import Constants, Tree, compile_with_marks, portable
from numweld.loops import main_loops
from numweld.loops.sites import Site
from numweld.scripts.routing import Router, copied

_WORTH_CACHING = 1000  # bytes of source; rewriting takes about 10 ms for each thousand
_plain_code: dict[tuple[str, str, int, int], CodeType] = {}


def compiled(source: str | bytes | Tree, file: str, mode: str = "exec", flags: int = 0) -> CodeType:
    """As `compile`."""
    return _linked(*_rewritten(source, file, mode, flags))


def compiled_module(source: str | bytes, file: str) -> CodeType:
    """As `compiled`, by way of the disk cache."""
    if isinstance(source, str) or len(source) < _WORTH_CACHING:
        return compiled(source, file)
    from numweld.codegen import cache

    key = _rewriter(), f"{file!r} {importlib.util.source_hash(source).hex()} {len(source)}"
    if (stored := cache.read(*key)) is not None:
        codes, constants = pickle.loads(stored)
        plain, marked = marshal.loads(codes)
        return _linked(plain, marked, constants)
    plain, marked, constants = _rewritten(source, file, "exec", 0)
    pickler = pickle.Pickler(written := io.BytesIO())
    pickler.dispatch_table = _EXACTLY
    pickler.dump((marshal.dumps((plain, marked)), constants))
    cache.write(*key, written.getvalue())
    return _linked(plain, marked, constants)


def plain_code(code: CodeType) -> CodeType:
    """The code of a function as Python itself would have compiled it."""
    return _plain_code.get(_key(code), code)


def _rewritten(source: str | bytes | Tree, file: str, mode: str, flags: int) -> tuple[CodeType, CodeType, Constants]:
    """The plain code is compiled first, which gives Python's own errors and warnings."""
    plain, constants = compile(source, file, mode, flags, dont_inherit=True), Constants()
    try:
        with garbage.uncollected():
            tree: Any = copied(source) if isinstance(source, ast.AST) else _parsed(source, file, mode, flags)
            if not isinstance(tree, ast.Expression):
                tree = loops.instrument(tree, constants, file, _with_routes)
            return plain, compile_with_marks(_with_routes(tree, constants), file, flags), constants
    except (RecursionError, SyntaxError):  # it is nested almost as deeply as Python allows, so it runs as it is
        return plain, plain, Constants()


def _with_routes(tree: Tree, constants: Constants) -> Tree:
    return Router(constants).route(tree)


def _parsed(source: str | bytes, file: str, mode: str, flags: int) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return compile(source, file, mode, flags | ast.PyCF_ONLY_AST, dont_inherit=True)


def _linked(plain: CodeType, marked: CodeType, constants: Constants) -> CodeType:
    _plain_code.update({_key(part): part for part in _parts(plain)})
    return constants.linked(marked)


def _key(code: CodeType) -> tuple[str, str, int, int]:
    """Two lambdas may share a line, so the column where one first does anything is part of it."""
    places = code.co_positions() if code.co_name == "<lambda>" else ()
    first = min((column for _, _, column, end in places if column and end != column), default=0)
    return code.co_filename, code.co_qualname, code.co_firstlineno, first


def _parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts(constant)


@functools.cache
def _rewriter() -> str:
    """It changes with Python, and with the files that do the rewriting."""
    modules = [__name__, Router.__module__, Constants.__module__, Site.__module__, loops.instrument.__module__]
    modules.append(main_loops.__name__)
    stamps = [os.stat(str(sys.modules[name].__file__)).st_mtime_ns for name in modules]
    return f"{numweld.__file__} {stamps} {sys.version} {sys.flags.optimize}"


_EXACTLY: dict[type, Any] = {
    Guard: lambda guard: (Guard, ()),
    Route: lambda route: (Route, (route.guard,) if route.guard else ()),
    Site: lambda site: (Site, (site.source, site.position, site.outer, site.is_main)),
}
# In a function that is pickled by value, the routes never end their trial. Without numweld, the plain code runs.
_PASS_ON = "dict.fromkeys(['__call__', 'operand', 'override', 'result', 'to_numpy', 'type'], lambda *given: given[-1])"
copyreg.pickle(Guard, lambda guard: portable((bool, (1,)), "None"))
copyreg.pickle(Route, lambda route: portable((Route, ()), f"type('Route', (), {_PASS_ON})()"))
