"""Compiles a syntax tree that holds live objects as constants, so that rewritten code adds no name to any namespace."""

import ast
import pickle
import warnings
from collections.abc import Callable
from types import CodeType
from typing import Any

from numweld._native import Guard

Tree = ast.Module | ast.Interactive | ast.Expression
_MARK = "\0numweld constant "


class Constants:
    """The objects that one tree refers to. They must be hashable, and picklable for functions that are pickled."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}

    def node(self, value: object) -> ast.expr:
        """An expression that gives `value`. The compiler takes it for true, so test an attribute, or its identity."""
        mark = f"{_MARK}{len(self._objects)}"
        self._objects[mark] = value
        return ast.Constant(mark)

    def compile(self, tree: Tree, file: str, flags: int = 0) -> CodeType:
        return self.linked(compile_with_marks(tree, file, flags))

    def linked(self, constant: Any) -> Any:
        """Code with the objects in place of their marks."""
        if isinstance(constant, CodeType):
            code = constant.replace(co_consts=tuple(map(self.linked, constant.co_consts)))
            for guard in filter(Guard.__instancecheck__, code.co_consts):
                guard.tables.append(code.co_consts)
            return code
        if constant.__class__ is tuple:
            return tuple(map(self.linked, constant))
        return self._objects.get(constant, constant) if constant.__class__ is str else constant


def compile_with_marks(tree: Tree, file: str, flags: int = 0) -> CodeType:
    mode = {ast.Module: "exec", ast.Interactive: "single", ast.Expression: "eval"}[type(tree)]
    _locate(tree, {"lineno": 1, "col_offset": 0})
    with warnings.catch_warnings(action="ignore"):  # to the compiler, the marks are strings that are being called
        return compile(tree, file, mode, flags, dont_inherit=True)


def portable(remake: tuple[Callable[..., Any], tuple[Any, ...]], inert: str) -> tuple[Any, ...]:
    """How to pickle an embedded object, so that a function which is pickled by value opens where numweld is not.

    In a process that has imported numweld it is made again by `remake`. In any other it is the expression `inert`.
    """
    remade = "(call := __import__('pickle').loads(data))[0](*call[1])"
    return eval, (f"{remade} if 'numweld' in __import__('sys').modules else {inert}", {"data": pickle.dumps(remake)})


def _locate(node: ast.AST, place: dict[str, Any]) -> None:
    """Give each new node its parent's place. `ast.fix_missing_locations` would spoil those that have only a start."""
    if hasattr(node, "lineno"):
        place = {name: getattr(node, name, None) for name in node._attributes}
    elif node._attributes:
        vars(node).update(place)
    for child in ast.iter_child_nodes(node):
        _locate(child, place)
