"""The syntax trees of the user's code, kept as they were written, and the tree of any given function."""

import ast
import functools
import importlib.util
import linecache
import os
import pickle
import warnings
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from numweld.embedding import Constants
from numweld.loops import syntax

Rewrite = Callable[[Any, Constants], Any]
Position = tuple[int, int]

_instrumented: dict[str, list["Source"]] = {}


class Source:
    """One module, cell or function. Pickling is the quickest deep copy, and few trees are ever unpickled."""

    def __init__(self, pickled: bytes, file: str, rewrite: Rewrite | None) -> None:
        self._pickled, self.file, self.rewrite = pickled, file, rewrite
        self.sites: dict[Position, Any] = {}
        known = _instrumented.setdefault(file, [])
        if all(other._pickled != pickled for other in known):
            known.append(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self._pickled, self.file, self.rewrite)

    @functools.cached_property
    def digest(self) -> str:
        return importlib.util.source_hash(self._pickled).hex()

    @functools.cached_property
    def tree(self) -> ast.AST:
        return pickle.loads(self._pickled)

    @functools.cached_property
    def loops(self) -> dict[Position, syntax.Loop]:
        return {position_of(node): node for node in ast.walk(self.tree) if isinstance(node, syntax.Loop)}


def position_of(node: ast.stmt) -> Position:
    return node.lineno, node.col_offset


def definition_of(code: CodeType) -> syntax.Function | None:
    """None unless it is certain: a file may have been edited or loaded again since the function was made."""
    trees = [source.tree for source in _instrumented.get(code.co_filename, ())]
    found = [node for tree in trees for node in _definitions(tree, code)]
    if not found or code.co_filename == "<string>":
        return definition_on_disk(code)
    return found[0] if len(found) == 1 or len(set(map(ast.dump, found))) == 1 else None


def definition_on_disk(code: CodeType) -> syntax.Function | None:
    """The definition in the function's file, if that still compiles to the same code."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    tree, codes = _parsed(text, code.co_filename)
    found = list(_definitions(tree, code))
    is_same = any(_essence(other) == _essence(code) for other in codes if other.co_name == code.co_name)
    return found[0] if len(found) == 1 and is_same else None


@functools.lru_cache(16)
def _parsed(text: str, file: str) -> tuple[ast.AST, list[CodeType]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            # A notebook compiles each statement of a cell by itself, which gives slightly different code.
            parts = [tree, *(ast.Module([node], []) for node in tree.body if not os.path.isfile(file))]
            return tree, [code for part in parts for code in codes_in(compile(part, file, "exec", dont_inherit=True))]
    except (SyntaxError, ValueError):
        return ast.Module([], []), []


def codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from codes_in(constant)


def _essence(code: CodeType) -> tuple[Any, ...]:
    constants = [_essence(x) if isinstance(x, CodeType) else repr(x) for x in code.co_consts]
    return code.co_firstlineno, code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants


def _definitions(tree: ast.AST, code: CodeType) -> Iterator[syntax.Function]:
    for node in _functions_in(tree):
        if isinstance(node, ast.Lambda):
            name, line = "<lambda>", node.lineno
        else:
            name, line = node.name, min(part.lineno for part in (node, *node.decorator_list))
        if (name, line) == (code.co_name, code.co_firstlineno):
            yield node


@functools.lru_cache(16)
def _functions_in(tree: ast.AST) -> list[syntax.Function]:
    return [node for node in ast.walk(tree) if isinstance(node, syntax.Function)]
