"""What can be told of a loop or a function from its syntax tree alone."""

import ast
import functools
import sys
from collections.abc import Iterable, Iterator

Loop = ast.For | ast.While
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp
LOOPING_EXPRESSIONS = *_COMPREHENSIONS, ast.GeneratorExp
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp) + (
    _COMPREHENSIONS if sys.version_info < (3, 12) else ()
)
_WEIGHTS: dict[type, int] = {ast.Subscript: 6, ast.Call: 8, ast.BinOp: 3, ast.AugAssign: 3, ast.Compare: 3}
# These tie a statement to its own frame, so the rest of an iteration could not be run in another.
_TIED_TO_THE_FRAME: dict[type, str] = {
    ast.Yield: "yields",
    ast.YieldFrom: "yields",
    ast.Await: "awaits",
    ast.AsyncFor: "awaits",
    ast.AsyncWith: "awaits",
    ast.Global: "has a global statement",
    ast.Nonlocal: "has a nonlocal statement",
    ast.FunctionDef: "defines a function",
    ast.AsyncFunctionDef: "defines a function",
    ast.ClassDef: "defines a class",
    ast.ImportFrom: "imports",
}


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from ast.walk(node)


def repeated_part(loop: Loop) -> list[ast.AST]:
    """What runs in every iteration: neither the iterable nor the `else` clause."""
    return [loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]


def names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk(nodes) if isinstance(node, ast.Name)}


def assigned(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk(nodes) if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}


def obstacle(nodes: Iterable[ast.AST]) -> tuple[int, str] | None:
    """The line and the reason, if something here rules compiling out whatever the types are."""
    for node in walk(nodes):
        reason = _TIED_TO_THE_FRAME.get(type(node))
        if isinstance(node, ast.Name | ast.Attribute):
            name = node.id if isinstance(node, ast.Name) else node.attr
            if name.startswith("__") and not name.endswith("__"):
                reason = f"uses the private name {name}"
            elif isinstance(node, ast.Name) and name in ("super", "__class__"):
                reason = f"uses {name}"
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del):
                reason = f"deletes {name}"
        elif _reads_frame(node):
            reason = "looks at its variables by name"
        elif isinstance(node, ast.ExceptHandler) and node.name:
            reason = "names an exception"
        elif isinstance(node, ast.comprehension) and node.is_async:
            return node.iter.lineno, "it awaits"
        if reason:
            return getattr(node, "lineno", 0), f"it {reason}"
    return None


def _reads_frame(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("locals" | "vars" | "dir" | "breakpoint"), []) | ast.Call(ast.Name("eval" | "exec")):
            return True
    return False


def scope_obstacle(tree: ast.AST, loop: Loop) -> str | None:
    """Why the variables of the scope that the loop is in cannot be handed to machine code and back."""
    around = [x for x in _path_to(loop, tree) if isinstance(x, ast.FunctionDef | ast.AsyncFunctionDef)]
    if not around:
        return "it annotates a global" if any(isinstance(node, ast.AnnAssign) for node in ast.walk(loop)) else None
    if (hidden := _hidden_names(around[-1])) is None:
        return "its function looks at its variables by name"
    clashes = [x.id for x in _outside_scopes([loop] if hidden else []) if isinstance(x, ast.Name) and x.id in hidden]
    return f"`{clashes[0]}` is also the variable of a comprehension" if clashes else None


def _path_to(loop: Loop, node: ast.AST) -> list[ast.AST]:
    """The statements round the loop, from the outermost, and the loop itself. Empty if it is not in `node`."""
    if node is loop:
        return [loop]
    if isinstance(node, ast.stmt) and not node.lineno <= loop.lineno <= (node.end_lineno or loop.lineno):
        return []
    paths = (_path_to(loop, child) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return next(([node, *path] for path in paths if path), [])


@functools.lru_cache(16)
def _hidden_names(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str] | None:
    """Its comprehensions' variables that would pass for globals in its frame. None if it reads that frame itself."""
    nodes = list(walk(function.body))
    if any(map(_reads_frame, nodes)):
        return None
    if sys.version_info < (3, 12) or not any(isinstance(node, _COMPREHENSIONS) for node in nodes):
        return set()
    own = list(_outside_scopes(function.body))
    declared = {name for node in own if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    bound = {x.id for x in own if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)} - declared
    return assigned(x for x in own if isinstance(x, _COMPREHENSIONS)) - bound - set(parameters(function))


def _outside_scopes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """As `walk`, but not into functions, classes and comprehensions, except for a comprehension's first iterable."""
    for node in nodes:
        yield node
        if isinstance(node, (*_COMPREHENSIONS, ast.GeneratorExp)):
            yield from _outside_scopes([node.generators[0].iter])
        elif not isinstance(node, _SCOPES):
            yield from _outside_scopes(ast.iter_child_nodes(node))


def parameters(function: Function) -> list[str]:
    given = function.args
    every = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
    return [parameter.arg for parameter in every if parameter]


def shared_names(function: Function, is_nested: bool) -> set[str]:
    """The names in a function that may be closure cells. Naming them in one more lambda slows nothing down."""
    found: set[str] = set()
    for node in walk(function.body if isinstance(function.body, list) else [function.body]):
        if isinstance(node, ast.Nonlocal):
            found.update(node.names)
        elif isinstance(node, _SCOPES):
            own = parameters(node) if isinstance(node, Function) else []
            found |= names([node]) - assigned([node]) - set(own)
    if is_nested:
        found |= names([function]) - assigned([function]) - set(parameters(function))
    return found


def weight(nodes: Iterable[ast.AST]) -> int:
    """Python's work on these, without the loops inside them. A unit is one cheap bytecode, about 10 ns."""
    inner = (node for node in nodes if not isinstance(node, Loop))
    return sum(_WEIGHTS.get(type(x), isinstance(x, ast.expr)) + weight(ast.iter_child_nodes(x)) for x in inner)


def quoted(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return f"`{text}`" if len(text) <= 40 else f"`{text[:37]}...`"
