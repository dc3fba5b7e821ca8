"""Finds a script's main loops: those that are entered only once, and then run to their end.

The tiers take their length as a forecast. Any other loop may have been compiled into its caller, or given up, at a
time that the clock chose, and no bit of a result may depend on that.
"""

import ast
from collections import Counter
from collections.abc import Iterator

from numweld.loops.sources import Position, position_of
from numweld.loops.syntax import LOOPING_EXPRESSIONS

_REPEATED = ast.For, ast.AsyncFor, ast.While, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef


def find(module: ast.Module | ast.Interactive) -> set[Position]:
    functions = {x.name: x for x in module.body if isinstance(x, ast.FunctionDef) and not x.decorator_list}
    mentions = Counter(x.id for x in ast.walk(module) if isinstance(x, ast.Name) and x.id in functions)
    found, scopes = set(), list[ast.AST]([module])
    for scope in scopes:
        for node in _run_once(scope):
            if isinstance(node, ast.For) and not any(map(_leaves, node.body)):
                found.add(position_of(node))
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and mentions[node.func.id] == 1:
                scopes.append(functions[node.func.id])
    return found


def _run_once(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _REPEATED + LOOPING_EXPRESSIONS):
            yield from _run_once(child)


def _leaves(node: ast.AST, is_nested: bool = False) -> bool:
    """Whether it can end the loop that it is in. A `break` in a nested loop cannot."""
    if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and not is_nested):
        return True
    is_nested |= isinstance(node, ast.For | ast.While)
    return any(_leaves(child, is_nested) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
