"""`compile_loops`, which instruments one function of a program that is not run by `numweld run`."""

import __future__

import ast
import copy
import functools
import itertools
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from numweld.embedding import Constants
from numweld.loops import sources
from numweld.loops.instrumenting import instrument

F = TypeVar("F", bound=Callable[..., Any])


def compile_loops(function: F) -> F:
    """Run the hot `for` and `while` loops of `function` as machine code, with the same results.

    The functions that those loops call need no decorator. A function whose source cannot be found, or whose loops
    are instrumented already, is returned as it is.
    """
    if not isinstance(function, FunctionType):
        raise TypeError(
            f"compile_loops expects a Python function, and got a {type(function).__name__}. "
            "Put it directly above the def, below any other decorator."
        )
    old = function.__code__
    definition = sources.definition_on_disk(old)
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return cast(F, function)
    constants = Constants()
    tree = instrument(_in_its_scopes(copy.deepcopy(definition), function), constants, old.co_filename)
    module = constants.compile(tree, old.co_filename, old.co_flags & __future__.annotations.compiler_flag)
    place = old.co_name, old.co_firstlineno
    code = next(code for code in sources.codes_in(module) if (code.co_name, code.co_firstlineno) == place)
    cells = dict(zip(old.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in code.co_freevars)
    new = FunctionType(code.replace(co_qualname=old.co_qualname), function.__globals__, None, None, closure)
    new.__defaults__, new.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    functools.update_wrapper(new, function)
    del new.__wrapped__  # type: ignore[attr-defined]
    return cast(F, new)


def _in_its_scopes(definition: ast.stmt, function: FunctionType) -> ast.Module:
    """The definition inside a function that has its free variables, and a class that mangles its private names."""
    code = function.__code__
    scopes = code.co_qualname.split(".")
    classes = [name for name, inner in itertools.pairwise(scopes) if "<locals>" not in (name, inner)]
    text = f"def _({', '.join(code.co_freevars)}):\n class {classes[-1] if classes else '_'}: pass"
    module: Any = ast.parse(text)
    module.body[0].body[0].body = [definition]
    return module
