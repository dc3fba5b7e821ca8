"""Gives each loop in a syntax tree a `Site`, through which it is timed and, once hot, run as machine code.

    for x in (site.enter(items) if site.on else items):     while not (site.on and site.turn()) and test:
        ...                                                     ...
    else:
        if site.outcomes and site.has_outcome():  # the compiled loop left by break, return or an exception
            ...
        else:
            the loop's own else clause

A short innermost loop is kept as it was too, in the `else` of `if site.on`, so a site that has given up costs one
attribute read for each run.
"""

import ast
import pickle
from collections.abc import Callable
from typing import Any, TypeVar

from numweld.embedding import Constants
from numweld.loops import main_loops, sequences, syntax
from numweld.loops.sites import Site
from numweld.loops.sources import Rewrite, Source, position_of

Tree = TypeVar("Tree", ast.Module, ast.Interactive)

_SIMPLE = ast.Assign, ast.AugAssign, ast.Expr, ast.Return
_WRITTEN_ONCE = ast.For, ast.While, ast.Global, ast.Nonlocal, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
_TIGHT = 10  # lines
_DEEPEST = 12  # Python allows 20 nested blocks, and ours need a few


def instrument(tree: Tree, constants: Constants, file: str, rewrite: Rewrite | None = None) -> Tree:
    """Instrument the loops of `tree` in place.

    When compiled code hands an iteration back, its remaining statements are compiled afresh as Python.
    `rewrite(tree, constants)` is applied to them, and must be picklable.
    """
    try:
        source, mains = Source(pickle.dumps(tree), file, rewrite), main_loops.find(tree)
    except RecursionError:  # an expression of hundreds of terms
        return tree
    Instrumenter(source, constants, echoes=isinstance(tree, ast.Interactive)).block(tree.body)
    for position in mains & source.sites.keys():
        source.sites[position].is_main = True
    return tree


class Instrumenter:
    def __init__(self, source: Source, constants: Constants, echoes: bool = False) -> None:
        self._source, self._constants = source, constants
        self._echoes = echoes  # whether top-level expression statements print their values
        self._functions: list[ast.FunctionDef | ast.AsyncFunctionDef] = []
        self._shared: dict[ast.AST, set[str]] = {}

    def block(self, body: list[Any], depth: int = 0, outer: Site | None = None, in_class: bool = False) -> None:
        for place, node in enumerate(body):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._functions.append(node)
                self.block(node.body)
                self._functions.pop()
            elif isinstance(node, ast.ClassDef):
                self.block(node.body, in_class=True)
            elif isinstance(node, syntax.Loop) and not in_class and self._suits(node, depth):
                plain = _copied(node) if _is_tight(node) else None
                site = self._loop(node, depth, outer)
                if plain:
                    is_on = ast.Attribute(self._constants.node(site), "on", ast.Load())
                    body[place] = _placed(ast.If(is_on, [node], [plain]), node)
            elif not isinstance(node, _SIMPLE):
                inner = depth + (0 if isinstance(node, ast.If) else 2 if isinstance(node, ast.Try) else 1)
                for field in "body", "handlers", "cases", "orelse", "finalbody":
                    self.block(getattr(node, field, []), inner + len(getattr(node, "items", ())), outer, in_class)

    def _suits(self, loop: syntax.Loop, depth: int) -> bool:
        if self._echoes and not self._functions and any(isinstance(node, ast.Expr) for node in ast.walk(loop)):
            return False
        return depth <= _DEEPEST and not getattr(loop, "is_scaffolding", False)

    def _loop(self, loop: syntax.Loop, depth: int, outer: Site | None) -> Site:
        position = position_of(loop)
        site = self._source.sites.get(position) or Site(self._source, position, outer)
        self._source.sites[position] = site
        closure = self._closure(loop)
        returns = _own_returns(loop.body)
        self.block(loop.body, depth + 1, site)
        self.block(loop.orelse, depth, outer)

        def member(name: str) -> ast.expr:
            return ast.Attribute(self._constants.node(site), name, ast.Load())

        def call(name: str, *args: ast.expr) -> ast.expr:
            return ast.Call(member(name), list(args), [])

        if isinstance(loop, ast.For):
            watched = call("enter", _described(_copied(loop.iter), member), *closure)
            loop.iter = _placed(ast.IfExp(member("on"), watched, loop.iter), loop.iter)
        else:
            has_run = ast.BoolOp(ast.And(), [member("on"), call("turn", *closure)])
            loop.test = _placed(ast.BoolOp(ast.And(), [ast.UnaryOp(ast.Not(), has_run), loop.test]), loop.test)
        leave: list[ast.stmt] = [ast.Pass()]
        if any(node.value for node in returns):
            leave = [ast.Return(call("result"))]
        elif returns:  # an asynchronous generator may not return a value, even None
            leave = [ast.Expr(call("result")), ast.Return(None)]
        finish = ast.If(call("finish"), leave, [])
        mend = ast.ExceptHandler(None, None, [ast.Expr(call("mend")), ast.Raise(None, None)])
        has_outcome = ast.BoolOp(ast.And(), [member("outcomes"), call("has_outcome")])
        hook = _placed(ast.If(has_outcome, [ast.Try([finish], [mend], [], [])], []), loop)
        hook.orelse, loop.orelse = loop.orelse, [hook]
        return site

    def _closure(self, loop: syntax.Loop) -> list[ast.expr]:
        """A lambda that names the loop's closure variables, since a frame does not show its cells."""
        if not self._functions:
            return []
        function = self._functions[-1]
        if function not in self._shared:
            self._shared[function] = syntax.shared_names(function, len(self._functions) > 1)
        shared = self._shared[function] and self._shared[function] & syntax.names(syntax.repeated_part(loop))
        cells: list[ast.expr] = [ast.Name(name, ast.Load()) for name in sorted(shared)]
        return (
            [ast.Lambda(ast.arguments([], [], None, [], [], None, []), ast.Tuple(cells, ast.Load()))] if cells else []
        )


def _described(iterable: ast.expr, member: Callable[[str], ast.expr]) -> ast.expr:
    """`zip(a, b)` becomes a call that keeps `a` and `b` in sight. An iterator would hide them."""
    match iterable:
        case ast.Call(ast.Name(name), args, keywords) if name in sequences.COMBINERS:
            return ast.Call(member("describe"), [iterable.func, *[_described(arg, member) for arg in args]], keywords)
    return iterable


def _copied(node: Any) -> Any:
    return pickle.loads(pickle.dumps(node))  # several times as quick as `deepcopy`


def _is_tight(loop: syntax.Loop) -> bool:
    """Whether it is short enough for two attribute reads to matter, and can be written twice."""
    if (loop.end_lineno or loop.lineno) - loop.lineno > _TIGHT:
        return False
    return not any(isinstance(node, _WRITTEN_ONCE) for node in syntax.walk([*loop.body, *loop.orelse]))


def _own_returns(nodes: list[Any]) -> list[ast.Return]:
    found = [node for node in nodes if isinstance(node, ast.Return)]
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            for field in "body", "handlers", "cases", "orelse", "finalbody":
                found += _own_returns(getattr(node, field, []))
    return found


def _placed(new: Any, old: ast.stmt | ast.expr) -> Any:
    """Put a new node where `old` is, or at its start if that is a whole statement. Its parts inherit the place."""
    ast.copy_location(new, old)
    if isinstance(old, ast.stmt):
        new.end_lineno, new.end_col_offset = old.lineno, old.col_offset
    return new
