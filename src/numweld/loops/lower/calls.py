"""Lowers a call: of a built-in, of NumPy, of a generator, or of one of the user's functions, which is inlined."""

import ast
import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy

from numweld.loops import signatures, sources, syntax
from numweld.loops.lower import builtin_calls, draws, equivalents, numpy_calls, temporaries, ufuncs
from numweld.loops.lower.builtin_calls import each_type
from numweld.loops.lower.expressions import Expressions
from numweld.loops.lower.scopes import Definition, Scope
from numweld.loops.lower.values import Formula, Known, Unsupported, Value, View
from numweld.loops.lower.variables import Join

_DEEPEST = 6
_NOT_PLAIN = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE

# Lowers a function's body in a scope of its own.
Body = Callable[[Scope, list[ast.stmt]], None]


def call(body: Body, expressions: Expressions, node: ast.Call) -> Value:
    scope, out, names = expressions.scope, expressions.out, [keyword.arg or "" for keyword in node.keywords]
    if "" in names:
        raise Unsupported("it passes `**` arguments")
    method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
    first = node.func.value if isinstance(node.func, ast.Attribute) else node.func
    callee, *values = expressions.values([first, *node.args, *(keyword.value for keyword in node.keywords)])
    if method and isinstance(callee, Known):
        callee, method = expressions.attribute(callee, method), ""

    def split(given: Any) -> tuple[list[Value], dict[str, Value]]:
        return list(given[: len(node.args)]), dict(zip(names, given[len(node.args) :], strict=True))

    def lower(owner: Value, *given: Value) -> Value:
        args, keywords = split(given)
        if method:
            original = getattr(numpy.ndarray, method, None) if isinstance(owner, View | Formula) else None
            found = _equivalent(body, scope, node, original, [owner, *args], keywords)
            return found or numpy_calls.call_method(out, owner, method, args, keywords)
        original = owner.value if isinstance(owner, Known) and signatures.is_static(owner.value) else None
        found = _equivalent(body, scope, node, original, args, keywords)
        return found or _library_call(scope, owner, node, args, keywords)

    if not method and isinstance(callee, Known) and _is_users(callee.value):
        scope.analysis.writers.add(node)
        return _inlined(body, scope, node, callee, *split([temporaries.settled(out, value) for value in values]))
    stores = out.stores
    result = each_type(out, lower, callee, *values)
    if out.stores != stores:
        scope.analysis.writers.add(node)
    return result


def _is_users(function: Any) -> bool:
    function = function.__func__ if type(function) is MethodType else function
    package = function.__globals__.get("__name__", "").partition(".")[0] if type(function) is FunctionType else "numpy"
    return package not in ("numpy", "numweld")


def _library_call(scope: Scope, callee: Value, node: ast.Call, args: list[Value], keywords: dict[str, Value]) -> Value:
    out, function = scope.out, callee.value if isinstance(callee, Known) else None
    if isinstance(callee, Known) and signatures.is_static(function):
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if callee.reference and signatures.is_generator(owner):
            return draws.draw(out, scope.inputs.stream(callee.reference), name, args, keywords)
        if isinstance(owner, numpy.ufunc) and name == "outer" and len(args) == 2 and not keywords:
            return ufuncs.outer(out, owner, *args)
        if numpy_calls.is_numpys(function):
            return numpy_calls.call(out, function, args, keywords)
        if function in builtin_calls.TABLE and numpy_calls.accepts(builtin_calls.TABLE[function], args, keywords):
            return builtin_calls.TABLE[function](out, *args, **keywords)
    raise Unsupported(f"it calls {syntax.quoted(node.func)}")


def _inlined(
    body: Body, caller: Scope, node: ast.Call, callee: Known, args: list[Value], keywords: dict[str, Value]
) -> Value:
    """A failed guard in the function leaves at the caller's statement, so the function's writes are logged."""
    out, inputs, reference = caller.out, caller.inputs, callee.reference
    if reference is None or node in caller.calls or len(caller.calls) == _DEEPEST:
        raise Unsupported(f"{syntax.quoted(node.func)} is recursive, or its calls go too deep")
    if type(callee.value) is MethodType:
        args = [inputs.value((*reference, ("member", "__self__"))), *args]
        inputs.value(reference := (*reference, ("member", "__func__")))
    code = getattr(callee.value, "__func__", callee.value).__code__
    scope, given = _scope_for(caller, node, code), _bound(_definition(caller, code).node, args, keywords)
    scope.function = reference
    parameters = {name: value or inputs.value((*reference, ("default", name))) for name, value in given.items()}
    with out.logging():
        return _result(body, scope, code, parameters)


def _equivalent(
    body: Body, caller: Scope, node: ast.Call, original: Any, args: list[Value], keywords: dict[str, Value]
) -> Value | None:
    """The result of inlining one of `equivalents.py`. It writes only to its own arrays, so nothing is logged."""
    out = caller.out

    def lower(function: Any, given: dict[str, Value]) -> Value:
        parameters = {name: temporaries.settled(out, value) for name, value in given.items()}
        for value in parameters.values():
            if isinstance(value, View):
                temporaries.small_count(out, value)
        types = tuple(getattr(value, "type", None) for value in parameters.values())
        scope = _scope_for(caller, (node, function, types), function.__code__)
        scope.equivalents = *caller.equivalents, function
        logs, stores, out.logs = out.logs, out.stores, False
        try:
            return _result(body, scope, function.__code__, parameters)
        finally:
            out.logs, out.stores = logs, stores

    for function, given in equivalents.fitting(original, args, keywords):
        if function not in caller.equivalents:
            return out.tried(functools.partial(lower, function, given))
    return None


def _scope_for(caller: Scope, call: Any, code: CodeType) -> Scope:
    scope = Scope(caller.out, caller.inputs, caller.analysis, _definition(caller, code).own, code.co_filename)
    scope.calls = *caller.calls, call
    return scope


def _result(body: Body, scope: Scope, code: CodeType, parameters: dict[str, Value]) -> Value:
    scope.result = Join(scope.out)
    for name in sorted(scope.own):
        scope.variable(name).clear()
    for name, value in parameters.items():
        if name in scope.own:
            scope.check(name, value)
            scope.store(name, value)
        scope.known[name] = value
    body(scope, _definition(scope, code).body)
    if scope.out.is_open:
        scope.result.add(Known(None))
    return scope.result.value()


def _definition(caller: Scope, code: CodeType) -> Definition:
    definitions = caller.analysis.definitions
    if code not in definitions:
        definitions[code] = _examined(code)
    return definitions[code]


def _examined(code: CodeType) -> Definition:
    if (node := sources.definition_of(code)) is None:
        raise Unsupported(f"the source of `{code.co_name}` cannot be found")
    if code.co_flags & _NOT_PLAIN or isinstance(node, ast.AsyncFunctionDef):
        raise Unsupported(f"`{code.co_name}` is a generator, or takes `*` arguments")
    body = node.body if isinstance(node.body, list) else [_returning(node.body)]
    if found := syntax.obstacle(body):
        raise Unsupported(f"in `{code.co_name}`, {found[1]}")
    if any(isinstance(part, ast.Import | ast.Match) for part in syntax.walk(body)):
        raise Unsupported(f"`{code.co_name}` imports, or has a match statement")  # they bind names out of sight
    return Definition(node, body, syntax.assigned(body))


def _returning(value: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Return(value), value)


def _bound(definition: syntax.Function, args: list[Value], keywords: dict[str, Value]) -> dict[str, Value | None]:
    """The value of each parameter, or None where it takes its default."""
    by_place = [x.arg for x in (*definition.args.posonlyargs, *definition.args.args)]
    by_name = [x.arg for x in (*definition.args.args, *definition.args.kwonlyargs)]
    given = dict(zip(by_place, args, strict=False))
    if len(args) > len(by_place) or not keywords.keys() <= set(by_name) - set(given):
        raise Unsupported("a call has the wrong arguments")
    return dict.fromkeys(by_place + by_name) | given | keywords
