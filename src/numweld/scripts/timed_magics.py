"""Makes `%time` and `%timeit` true: the work that the timed code records is run before the clock stops."""

import ast
import builtins
import functools
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from numweld.control.waiting import synchronize
from numweld.lazy import pending
from numweld.lazy.tape import tape

# `%timeit` runs its statement millions of times if it is quick, so where there is no array work this adds one test.
_AFTER_EACH_TURN = "if _numweld_tape.owners: _numweld_finish()"


def _finish(value: Any = None) -> Any:
    synchronize()
    return value


class _Finishing:
    """An IPython AST transformer. The value of a last expression is still the magic's result."""

    def __init__(self, is_repeated: bool) -> None:
        self._is_repeated = is_repeated

    def visit(self, module: ast.Module) -> ast.Module:
        last = module.body[-1] if module.body else None
        if isinstance(last, ast.Expr) and not self._is_repeated:
            last.value = ast.copy_location(ast.Call(ast.Name("_numweld_finish", ast.Load()), [last.value], []), last)
        else:
            module.body += ast.parse(_AFTER_EACH_TURN if self._is_repeated else "if _numweld_finish(): pass").body
        return module


def _timing(shell: Any, magic: Callable[..., Any], is_repeated: bool) -> Callable[..., Any]:
    @functools.wraps(magic)
    def timed(*args: Any, **kwargs: Any) -> Any:
        synchronize()  # earlier cells' work is not this one's
        clock = timeit.default_timer
        with ExitStack() as undo:
            undo.enter_context(pending.keeping_unread())
            undo.enter_context(patch.multiple(builtins, create=True, _numweld_tape=tape, _numweld_finish=_finish))
            undo.enter_context(patch.object(timeit, "default_timer", lambda: _finish() or clock()))
            shell.ast_transformers.append(transformer := _Finishing(is_repeated))
            undo.callback(shell.ast_transformers.remove, transformer)
            return magic(*args, **kwargs)

    return timed


def replace_magics(shell: Any) -> ExitStack:
    """Closing the result puts IPython's own back."""
    undo = ExitStack()
    for name in ("time", "timeit"):
        for kind in ("line", "cell"):
            magic = shell.find_magic(name, kind)
            shell.register_magic_function(_timing(shell, magic, name == "timeit"), kind, name)
            undo.callback(shell.register_magic_function, magic, kind, name)
    return undo
