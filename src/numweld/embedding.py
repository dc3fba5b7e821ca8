"""Compiles a syntax tree that holds live objects as constants, so that rewritten code adds no name to any namespace."""

import ast
import warnings
from types import CodeType
from typing import Any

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

    def compile(self, tree: ast.Module | ast.Interactive | ast.Expression, file: str, flags: int = 0) -> CodeType:
        mode = {ast.Module: "exec", ast.Interactive: "single", ast.Expression: "eval"}[type(tree)]
        _locate(tree, {"lineno": 1, "col_offset": 0})
        with warnings.catch_warnings(action="ignore"):  # to the compiler, the marks are strings that are being called
            return self._linked(compile(tree, file, mode, flags, dont_inherit=True))

    def _linked(self, constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return constant.replace(co_consts=tuple(map(self._linked, constant.co_consts)))
        if constant.__class__ is tuple:
            return tuple(map(self._linked, constant))
        return self._objects.get(constant, constant) if constant.__class__ is str else constant


def _locate(node: ast.AST, place: dict[str, int]) -> None:
    """Give each new node its parent's place. `ast.fix_missing_locations` would spoil those that have only a start."""
    if hasattr(node, "lineno"):
        place = {name: getattr(node, name, None) for name in node._attributes}  # type: ignore[misc]
    elif node._attributes:
        vars(node).update(place)
    for child in ast.iter_child_nodes(node):
        _locate(child, place)
