"""Lets Python finish an iteration that machine code has left, from the statement at which it stopped.

Python cannot jump into a running frame. So the rest of the iteration becomes a function with the frame's name, file,
lines, globals and cells. It is given the other variables, and hands them back however it ends.
"""

import ast
import copy
import sys
from types import CodeType, FunctionType
from typing import Any

from numweld.embedding import Constants
from numweld.loops import sources, syntax
from numweld.loops.frames import UNBOUND, Frame
from numweld.loops.instrumenting import Instrumenter
from numweld.loops.sites import Outcome

_GOES_ON, _BREAKS = object(), object()
_RESULTS = ".results"  # no name of the user's starts with a dot


def rest_name(loop: ast.stmt) -> str:
    """The variable that holds the items which an inner `for` loop has yet to take."""
    return f".rest{loop.lineno}.{loop.col_offset}"


def enclosing(root: syntax.Loop, node: ast.stmt) -> list[tuple[ast.stmt, list[ast.stmt]]]:
    """The statements from `root` down to the parent of `node`, each with its block that leads there."""
    paths: list[list[tuple[ast.stmt, list[ast.stmt]]]] = [[(root, root.body)]]
    while node not in (path := paths.pop())[-1][1]:
        for inner in path[-1][1]:
            if isinstance(inner, ast.If | syntax.Loop):
                paths += [[*path, (inner, inner.body)], [*path, (inner, inner.orelse)]]
    return path


class Continuation:
    """The rest of an iteration of `root` from `node`; or from its next turn, if it is a loop that `has_begun`."""

    def __init__(
        self, source: sources.Source, root: syntax.Loop, node: ast.stmt, has_begun: bool, frame: Frame
    ) -> None:
        self.loops: list[ast.For] = []  # those that are under way
        first = self._later_turns(node) if has_begun else node
        rest: list[ast.stmt] = [first]
        for parent, block in reversed(enclosing(root, node)):
            rest += block[block.index(node) + 1 :]
            if parent is not root and isinstance(parent, syntax.Loop) and block is parent.body:
                rest = [_once(rest, [self._later_turns(parent)])]
            node = parent
        self._names = [name for name in frame.locals if not name.startswith(".")]
        self._original = frame.code
        self._code = self._compiled(source, root, copy.deepcopy(rest), frame)

    def _later_turns(self, loop: ast.stmt) -> ast.stmt:
        if not isinstance(loop, ast.For):
            return loop
        self.loops.append(loop)
        items = ast.copy_location(ast.Name(rest_name(loop), ast.Load()), loop.iter)
        return ast.copy_location(ast.For(loop.target, items, loop.body, loop.orelse, None), loop)

    def _compiled(self, source: sources.Source, root: syntax.Loop, rest: list[ast.stmt], frame: Frame) -> CodeType:
        constants = Constants()
        for node in syntax.walk(rest):
            if isinstance(node, ast.AnnAssign):
                node.simple = 0  # or Python would refuse to make its target nonlocal
        shared = _bound_names(rest) - set(self._names) - set(frame.cells)
        body: list[ast.stmt] = [ast.Global(sorted(shared))] if shared else []
        body += [ast.Nonlocal(list(frame.cells))] if frame.cells else []
        for name in self._names:
            is_unbound = ast.Compare(ast.Name(name, ast.Load()), [ast.Is()], [constants.node(UNBOUND)])
            body.append(ast.If(is_unbound, [ast.Delete([ast.Name(name, ast.Del())])], []))
        turn = [_once(rest, [ast.Return(constants.node(_GOES_ON))]), ast.Return(constants.node(_BREAKS))]
        hand_back = ast.Call(constants.node(_hand_back), [ast.Name(_RESULTS, ast.Load())], [])
        body.append(ast.Try(turn, [], [], [ast.Expr(hand_back)]))
        tree: Any = ast.parse(f"def outer({', '.join(frame.cells)}):\n def inner(): pass")
        inner = tree.body[0].body[0]
        inner.name = ".inner"
        inner.args.args = [ast.arg(name) for name in (_RESULTS, *self._names, *map(rest_name, self.loops))]
        inner.body = body
        inner.lineno = inner.end_lineno = root.lineno
        inner.col_offset = inner.end_col_offset = 0
        Instrumenter(source, constants).block(ast.fix_missing_locations(tree).body)
        module = constants.compile(source.rewrite(tree, constants) if source.rewrite else tree, source.file)
        code = next(code for code in sources.codes_in(module) if code.co_name == inner.name)
        return code.replace(co_name=self._original.co_name, co_qualname=self._original.co_qualname)

    def run(self, frame: Frame, rests: list[Any]) -> Outcome | None:
        """None if the loop goes on."""
        cells = tuple(frame.cells[name] for name in self._code.co_freevars)
        results: dict[str, Any] = {}
        try:
            function = FunctionType(self._code, frame.globals, None, None, cells)
            value = function(results, *map(frame.locals.get, self._names), *rests)
        finally:
            frame.write({name: results[name] for name in self._names if name in results})
            results.clear()
        return None if value is _GOES_ON else Outcome("break") if value is _BREAKS else Outcome("return", value)


def _hand_back(results: dict[str, Any]) -> None:
    results.update(sys._getframe(1).f_locals)


def _once(body: list[ast.stmt], unless_broken: list[ast.stmt]) -> ast.stmt:
    """A loop of one turn, in which `break` and `continue` mean what they did in the user's loop."""
    one_item = ast.Tuple([ast.Tuple([], ast.Load())], ast.Load())
    loop = ast.For(ast.Tuple([], ast.Store()), one_item, body, unless_broken, None)
    loop.is_scaffolding = True  # type: ignore[attr-defined]
    return loop


def _bound_names(body: list[ast.stmt]) -> set[str]:
    found = syntax.assigned(body)
    for node in syntax.walk(body):
        if isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchAs | ast.MatchStar | ast.MatchMapping):
            found.add((node.rest if isinstance(node, ast.MatchMapping) else node.name) or "")
    return found - {""}
