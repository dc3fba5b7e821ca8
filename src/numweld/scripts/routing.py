"""Rewrites the user's code so that each value which may pass to a library goes by a route; see `native/routes.c`.

    f(x)     route(f)(x)        a[k] = x    route(a)[k] = x             return x    return route.result(x)
    a - x    route(a) - x       a.b = x     route(a).b = x              type(x)     route.type(type(x))
    a[x]     route(a)[x]        a += x      a += route.operand(a, x)

Each piece of code that runs whole is kept twice, with its routes and without, and a guard chooses between the two.
"""

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from numweld._native import Guard, Route
from numweld.embedding import Constants
from numweld.loops.syntax import LOOPING_EXPRESSIONS

_Node = TypeVar("_Node", bound=ast.AST)

_SIMPLE_STATEMENTS = ast.Expr, ast.Assign, ast.AugAssign, ast.Return, ast.Delete
_DISPLAYS = ast.List, ast.Tuple, ast.Dict, ast.Set, *LOOPING_EXPRESSIONS
_NEVER_ROUTED = "annotation", "returns", "pattern", "type_params"
_OVERRIDES = "__array_ufunc__", "__array_function__"
_MOST_NESTED = 3  # pieces within pieces; each level doubles the code


class Router:
    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._piece: _Piece | None = None
        self._function = ""
        self._counters = frozenset[str]()  # the variables of the loops over a range that enclose this code

    def route(self, node: _Node) -> _Node:
        """The tree with its routes. It is changed in place."""
        if isinstance(node, getattr(ast, "TypeAlias", ())):
            return node
        outer = self._function, self._counters
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            self._function, self._counters = getattr(node, "name", ""), frozenset()
        elif isinstance(node, (ast.For, *LOOPING_EXPRESSIONS)):
            self._counters = _counters_in(node, self._counters)
        add_route = self._own_route(node)  # decided before its parts change
        for name, value in ast.iter_fields(node):
            if name in _NEVER_ROUTED:
                continue
            if isinstance(value, ast.AST):
                setattr(node, name, self._part(value, _may_not_run(node, name, 0), isinstance(node, ast.Lambda)))
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, name, self._block(value))
            elif isinstance(value, list):
                value[:] = [self._part(item, _may_not_run(node, name, k)) for k, item in enumerate(value)]
        routed = add_route() if add_route and not (self._piece and self._piece.guard is None) else None
        self._function, self._counters = outer
        return routed or node

    def _part(self, node: Any, may_not_run: bool, is_result: bool = False) -> Any:
        if not isinstance(node, ast.AST):
            return node
        if not _is_value(node) or (self._piece and not may_not_run):
            return self.route(node)
        if isinstance(node, ast.Name | ast.Constant) and not is_result:
            return node

        def route(value: Any) -> Any:
            needs_route = is_result and self._piece and self._piece.guard and not self._is_no_array(value)
            return self._call("result", self.route(value)) if needs_route else self.route(value)

        test, routed, plain = self._guarded(node, route)
        return routed if test is None else ast.copy_location(ast.IfExp(test, routed, plain), node)

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        piece: list[ast.stmt] = []
        for statement in [*statements, None]:
            is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            if isinstance(statement, _SIMPLE_STATEMENTS) and not is_docstring:
                piece.append(statement)
                continue
            test, routed, plain = self._guarded(piece, lambda copies: [self.route(each) for each in copies])
            block += routed if test is None else [_at_start_of(piece[0], ast.If(test, routed, plain))]
            block += [] if statement is None else [self.route(statement)]
            piece = []
        return block

    def _guarded(self, code: Any, route: Callable[[Any], Any]) -> tuple[ast.expr | None, Any, Any]:
        """The test of a new guard, the code with its routes, and the code without. There is no test if one will do."""
        outer = self._piece
        piece = self._piece = _Piece(Guard(), outer.depth + 1 if outer else 0)
        is_kept_twice = piece.depth < _MOST_NESTED
        routed, test, plain = route(copied(code) if is_kept_twice else code), None, None
        if piece.has_routes and is_kept_twice:
            self._piece = _Piece(None, piece.depth)
            test, plain = (
                ast.Compare(self._constants.node(piece.guard), [ast.IsNot()], [ast.Constant(None)]),
                route(code),
            )
        self._piece = outer
        return test, routed, plain

    def _own_route(self, node: Any) -> Callable[[], Any] | None:
        """What gives the node its route, if it needs one. It changes the node, or returns another in its place."""
        match node:
            case (
                ast.Call(func=ast.Name(id="type"), args=[_], keywords=[])
                | ast.Attribute(attr="__class__", ctx=ast.Load())
            ):
                return lambda: self._call("type", node)
            case ast.Call(func=ast.Attribute(attr="resize"), args=[_], keywords=[]):
                return None  # an array's own counts references, and since Python 3.14 a route would add one too many
            case ast.Call(func=callee) if not isinstance(getattr(callee, "value", callee), ast.Constant):
                given = [*node.args, *(keyword.value for keyword in node.keywords)]
                return None if all(map(self._is_no_array, given)) else self._around([node], "func")
            case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
                return None
            case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
                is_plain = isinstance(left, _DISPLAYS) or self._is_no_array(left) or self._is_no_array(right)
                return None if is_plain else self._around([node], "left")
            case ast.Subscript(ctx=ast.Load()) | ast.AugAssign(target=ast.Subscript()):
                item: Any = getattr(node, "target", node)
                return None if self._is_no_array(item.slice) else self._around([item], "value")
            case ast.Assign():
                stores = [x for x in _leaves(node.targets) if isinstance(x, ast.Subscript | ast.Attribute)]
                if self._is_no_array(node.value):
                    stores = [x for x in stores if isinstance(x, ast.Subscript) and not self._is_no_array(x.slice)]
                return self._around(stores, "value")
            case ast.AugAssign(target=ast.Name(id=name)) if not self._is_no_array(node.value):
                return lambda: setattr(node, "value", self._call("operand", ast.Name(name, ast.Load()), node.value))
            case ast.Return(value=ast.expr() as value) if not self._is_no_array(value):
                method = "to_numpy" if self._function == "__array__" else "result"  # whoever called NumPy, NumPy asks
                return lambda: setattr(node, "value", self._call(method, vars(node)["value"]))
            case ast.FunctionDef() | ast.ClassDef():
                return lambda: self._route_decorators(node)
        return None

    def _around(self, nodes: list[Any], field: str) -> Callable[[], None]:
        def add() -> None:
            for node in nodes:
                setattr(node, field, self._call(None, getattr(node, field)))

        return add

    def _route_decorators(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        node.decorator_list[:] = [self._call(None, decorator) for decorator in node.decorator_list]
        if node.name in _OVERRIDES:
            override = ast.Attribute(self._constants.node(Route()), "override", ast.Load())
            node.decorator_list.append(_at_start_of(node, override))

    def _call(self, method: str | None, *args: ast.expr) -> ast.expr:
        """A call of a new route. `type` and `to_numpy` count no runs, so their guards stay."""
        if self._piece:
            self._piece.has_routes = True
        callee = self._constants.node(Route(self._piece.guard) if self._piece and self._piece.guard else Route())
        callee = callee if method is None else ast.Attribute(callee, method, ast.Load())
        return ast.copy_location(ast.Call(callee, list(args), []), args[-1])

    def _is_no_array(self, node: ast.AST) -> bool:
        """Whether its form shows that it neither is nor holds an array or a function."""
        match node:
            case ast.Constant() | ast.JoinedStr() | ast.Slice() | ast.Call(func=ast.Name(id="len")):
                return True
            case ast.Name(id=name):
                return name in self._counters
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return all(map(self._is_no_array, parts))
            case ast.UnaryOp(operand=operand):
                return self._is_no_array(operand)
        return isinstance(node, ast.BinOp) and self._is_no_array(node.right) and self._is_no_array(node.left)


class _Piece:
    """The copy of a piece of code that is being made. It has no `guard` if it is the copy without routes."""

    def __init__(self, guard: Guard | None, depth: int) -> None:
        self.guard, self.depth, self.has_routes = guard, depth, False


def _is_value(node: ast.AST) -> bool:
    """Whether a conditional expression can take its place."""
    parts = node.elts if isinstance(node, ast.Tuple) else [node]
    is_syntax = any(isinstance(part, ast.Starred | ast.Slice | ast.FormattedValue | ast.JoinedStr) for part in parts)
    return isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not is_syntax


def _may_not_run(node: ast.AST, field: str, place: int) -> bool:
    """Whether that part of an expression may run many times or never, so that it needs a guard of its own."""
    if isinstance(node, ast.BoolOp | ast.Compare):
        return place > 0
    return isinstance(node, (ast.IfExp, ast.Lambda, ast.comprehension, *LOOPING_EXPRESSIONS)) and field != "test"


def _counters_in(loop: Any, outer: frozenset[str]) -> frozenset[str]:
    """`outer`, with the variables that this loop takes from `range` and sets in no other way."""
    stored = [x.id for x in ast.walk(loop) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    counters = set(outer).difference(stored)
    for each in getattr(loop, "generators", [loop]):
        match each.target, each.iter:
            case ast.Name(id=name), ast.Call(func=ast.Name(id="range")) if stored.count(name) == 1:
                counters.add(name)
    return frozenset(counters)


def _leaves(targets: list[ast.expr]) -> list[ast.expr]:
    return [x for each in targets for x in (_leaves(each.elts) if isinstance(each, ast.Tuple | ast.List) else [each])]


def _at_start_of(statement: ast.stmt, node: _Node) -> _Node:
    """Places `node` on the statement's first line, so that tracers see no line that they would not have."""
    if hasattr(statement, "lineno"):  # or else it is one that a loop's site has added, and has its parent's place
        vars(node).update(lineno=statement.lineno, end_lineno=statement.lineno)
        vars(node).update(col_offset=statement.col_offset, end_col_offset=statement.col_offset)
    return node


def copied(node: Any) -> Any:
    """As `copy.deepcopy` of a tree, and several times as quick."""
    if node.__class__ is list:
        return [copied(item) for item in node]
    if not isinstance(node, ast.AST) or not node._fields:
        return node
    made = node.__class__.__new__(node.__class__)
    vars(made).update({name: copied(value) for name, value in vars(node).items()})
    return made
