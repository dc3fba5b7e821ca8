"""Rewrites the user's code so that each value which may pass to a library goes by a route; see `native/routes.c`.

    f(x)       route(f)(x)              a[k] = x    route(a)[k] = x        return x    return route.result(x)
    a - x      route(a) - x             a.b = x     route(a).b = x         type(x)     route.type(type(x))
    a[x]       route(a)[x]              a += x      a += route.operand(a, x)

A piece of code that always runs whole is kept twice, with its routes and without, and a guard chooses between them.
"""

import ast
from typing import Any, TypeVar

from numweld._native import Guard, Route
from numweld.embedding import Constants

_Node = TypeVar("_Node", bound=ast.AST)

_STRAIGHT_STATEMENTS = ast.Expr, ast.Assign, ast.AugAssign, ast.Return, ast.Delete
# Parts of these may run any number of times, or never, so each part needs a guard of its own.
_BRANCHING = ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_LITERALS = ast.Constant, ast.JoinedStr, ast.Slice, ast.Lambda
_BUILT_IN = *_LITERALS, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp
_NEVER_RUN = "annotation", "returns", "pattern", "type_params"
_OVERRIDES = "__array_ufunc__", "__array_function__"


def _is_literal(node: ast.AST) -> bool:
    """Whether it cannot be or hold an array."""
    if isinstance(node, ast.Tuple | ast.List):
        return all(map(_is_literal, node.elts))
    return isinstance(node, _LITERALS) or (isinstance(node, ast.UnaryOp) and _is_literal(node.operand))


def _is_embedded(node: ast.AST) -> bool:
    return isinstance(node.value if isinstance(node, ast.Attribute) else node, ast.Constant)


def _is_straight(node: ast.AST) -> bool:
    return not any(
        isinstance(part, _BRANCHING) or (isinstance(part, ast.Compare) and len(part.ops) > 1) for part in ast.walk(node)
    )


class Router:
    """`translate_override` is put on the user's `__array_ufunc__` and `__array_function__` as a decorator."""

    def __init__(self, constants: Constants, translate_override: Any) -> None:
        self._constants, self._translate_override = constants, translate_override
        self._guard: Guard | None = None  # of the piece that is being routed
        self._routes = 0
        self._function = ""

    def route(self, node: _Node) -> _Node:
        """The tree with its routes. It is changed in place."""
        outer = self._function
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            self._function = getattr(node, "name", "")
        for name, value in ast.iter_fields(node):
            if name in _NEVER_RUN or isinstance(node, getattr(ast, "TypeAlias", ())):
                continue
            if isinstance(node, ast.Lambda) and name == "body":
                node.body = self._expression(value, is_result=True)
            elif isinstance(value, ast.AST):
                setattr(node, name, self._part(value))
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, name, self._block(value))
            elif isinstance(value, list):
                value[:] = [self._part(item) if isinstance(item, ast.AST) else item for item in value]
        routed = self._with_route(node)
        self._function = outer
        return routed

    def _part(self, node: Any) -> Any:
        is_value = isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        can_be_chosen = is_value and not isinstance(node, ast.Starred | ast.Slice | ast.FormattedValue | ast.JoinedStr)
        return (
            self._expression(node) if can_be_chosen and not self._guard and not _has_slice(node) else self.route(node)
        )

    def _expression(self, node: ast.expr, is_result: bool = False) -> ast.expr:
        def routed(node: ast.expr) -> ast.expr:
            return self._result(self.route(node)) if is_result else self.route(node)

        if not _is_straight(node) or (isinstance(node, ast.Name | ast.Constant) and not is_result):
            return routed(node)
        test, with_routes = self._guarded(node, routed)
        return (
            node
            if test is None
            else ast.copy_location(ast.IfExp(ast.copy_location(test, node), with_routes, node), node)
        )

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        piece: list[ast.stmt] = []
        for statement in [*statements, None]:
            is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            if isinstance(statement, _STRAIGHT_STATEMENTS) and not is_docstring and _is_straight(statement):
                piece.append(statement)
                continue
            test, with_routes = self._guarded(piece, lambda copies: [self.route(each) for each in copies])
            if test is not None:
                piece = [_at_start_of(piece[0], ast.If(_at_start_of(piece[0], test), with_routes, piece))]
            block += piece if statement is None else [*piece, self.route(statement)]
            piece = []
        return block

    def _guarded(self, piece: Any, route: Any) -> tuple[ast.expr | None, Any]:
        """A test of a new guard, or None if the piece needs no route; and a copy of the piece with its routes."""
        before, self._guard = self._routes, (guard := Guard())
        with_routes, self._guard = route(copied(piece)), None
        if self._routes == before:
            return None, None
        return ast.Compare(self._constants.node(guard), [ast.IsNot()], [ast.Constant(None)]), with_routes

    def _with_route(self, node: Any) -> Any:
        """The node, whose parts have their routes, with its own."""
        match node:
            case ast.Call(func=ast.Name(id="type"), args=[_], keywords=[]):
                return self._call("type", node)
            case ast.Call(func=callee, args=args, keywords=keywords) if not _is_embedded(callee):
                if not all(
                    isinstance(x, ast.Constant) or (_is_literal(x) and not isinstance(x, ast.Lambda))
                    for x in [*args, *(keyword.value for keyword in keywords)]
                ):
                    node.func = self._call(None, callee)
            case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
                is_identity = isinstance(node, ast.Compare) and isinstance(
                    node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn
                )
                if not (is_identity or isinstance(left, _BUILT_IN) or _is_literal(left) or _is_literal(right)):
                    node.left = self._call(None, left)
            case ast.Subscript(value=value, slice=key, ctx=ast.Load()) if not _is_literal(key):
                node.value = value if isinstance(value, _BUILT_IN) else self._call(None, value)
            case ast.Assign(targets=targets, value=value):
                for target in _leaves(targets):
                    is_index = isinstance(target, ast.Subscript) and not _is_literal(target.slice)
                    if isinstance(target, ast.Subscript | ast.Attribute) and (is_index or not _is_literal(value)):
                        target.value = self._call(None, target.value)
            case ast.AugAssign(target=ast.Name(id=name), value=value) if not _is_literal(value):
                node.value = self._call("operand", ast.copy_location(ast.Name(name, ast.Load()), value), value)
            case ast.AugAssign(target=ast.Subscript(slice=key) as target) if not _is_literal(key):
                target.value = self._call(None, target.value)
            case ast.Return(value=ast.expr() as value):
                node.value = self._result(value)
            case ast.FunctionDef(decorator_list=decorators) | ast.ClassDef(decorator_list=decorators):
                decorators[:] = [self._call(None, decorator) for decorator in decorators]
                if node.name in _OVERRIDES:
                    decorators.append(_at_start_of(node, self._constants.node(self._translate_override)))
        return node

    def _result(self, value: ast.expr) -> ast.expr:
        if self._function == "__array__":  # NumPy calls it, whoever called NumPy
            return self._call("to_numpy", value)
        return value if _is_literal(value) else self._call("result", value)

    def _call(self, method: str | None, *args: ast.expr) -> ast.expr:
        """A call of a new route. `type` and `to_numpy` count no runs, so their guards stay."""
        self._routes += 1
        callee = self._constants.node(Route(self._guard) if self._guard else Route())
        callee = callee if method is None else ast.Attribute(callee, method, ast.Load())
        return ast.copy_location(ast.Call(callee, list(args), []), args[-1])


def _leaves(targets: list[ast.expr]) -> list[ast.expr]:
    return [x for each in targets for x in (_leaves(each.elts) if isinstance(each, ast.Tuple | ast.List) else [each])]


def _has_slice(node: ast.AST) -> bool:
    return isinstance(node, ast.Tuple) and any(isinstance(item, ast.Slice | ast.Starred) for item in node.elts)


def _at_start_of(statement: ast.stmt, node: _Node) -> _Node:
    """Places `node` on the statement's first line, so that tracers see no line that they would not have."""
    vars(node).update(lineno=statement.lineno, end_lineno=statement.lineno)
    vars(node).update(col_offset=statement.col_offset, end_col_offset=statement.col_offset)
    return node


def copied(node: Any) -> Any:
    """As `copy.deepcopy`, and several times as quick."""
    if node.__class__ is list:
        return [copied(item) for item in node]
    if not isinstance(node, ast.AST) or not node._fields:
        return node
    made = node.__class__.__new__(node.__class__)
    vars(made).update({name: copied(value) for name, value in vars(node).items()})
    return made
