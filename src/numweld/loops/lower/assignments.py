"""Lowers assignments. Variables change last, after everything that can fail."""

import ast
from collections.abc import Sequence

import numpy

from numweld.loops import syntax
from numweld.loops.lower import iteration, subscripts, temporaries, ufuncs, views
from numweld.loops.lower.builtin_calls import each_type
from numweld.loops.lower.expressions import NAMES, Expressions
from numweld.loops.lower.values import Choice, Group, Known, Unsupported, Value, View


def assign(expressions: Expressions, targets: Sequence[ast.expr], value: Value) -> None:
    out = expressions.out
    if not (len(targets) == 1 and isinstance(targets[0], ast.Subscript)) or expressions.may_write(targets[0]):
        value = temporaries.settled(out, value)
    pairs = [pair for target in targets for pair in _paired(expressions, target, value)]
    named: dict[str, Value] = {}
    for target, item in pairs:
        if isinstance(target, ast.Name):
            named[target.id] = item
        elif isinstance(target, ast.Subscript) and not _may_read(target, set(named)):
            owner, key = expressions.settled(target.value), expressions.key(target.slice)
            with out.logging(len(pairs) > 1):
                subscripts.write(out, owner, key, item)
        else:
            raise Unsupported(f"it assigns to {syntax.quoted(target)}")
    for name, item in named.items():
        expressions.scope.check(name, item)
    for name, item in named.items():
        expressions.scope.store(name, item)


def _may_read(target: ast.expr, names: set[str]) -> bool:
    """Whether a target could depend on variables that the same statement assigns before it."""
    is_indirect = any(isinstance(node, ast.Call | ast.Attribute) for node in ast.walk(target))
    return bool(names) and (is_indirect or not names.isdisjoint(syntax.names([target])))


def _paired(expressions: Expressions, target: ast.expr, value: Value) -> list[tuple[ast.expr, Value]]:
    if not isinstance(target, ast.Tuple | ast.List):
        return [(target, value)]
    out, count = expressions.out, len(target.elts)
    if isinstance(value, Choice):  # one choice for each item, so that the targets are lowered once
        items = [each_type(out, lambda x, k=k: iteration.unpacked(out, x, count)[k], value) for k in range(count)]
    else:
        items = list(iteration.unpacked(out, value, count))
    pairs = [pair for inner, item in zip(target.elts, items, strict=True) for pair in _paired(expressions, inner, item)]
    if not isinstance(value, Group) and not all(isinstance(inner, ast.Name) for inner, _ in pairs):
        raise Unsupported("it unpacks an array into the elements of another")
    return pairs


def augment(expressions: Expressions, node: ast.AugAssign) -> None:
    """`target += value`, which changes an array in place and replaces a scalar."""
    out, target, name = expressions.out, node.target, NAMES[type(node.op)]

    def updated(old: Value, operand: Value) -> Value:
        if not isinstance(old, View):
            return temporaries.settled(out, expressions.operate(name, old, operand))
        if name == "matmul":
            raise Unsupported("`@=` is not compiled")
        ufuncs.store_result(out, old, getattr(numpy, name), [old, operand], as_operator=True)
        return old

    if isinstance(target, ast.Name):
        old = expressions.value(target)
        new = each_type(out, updated, old, expressions.value(node.value))
        return None if isinstance(old, View) else expressions.scope.store(target.id, new)
    if not isinstance(target, ast.Subscript):
        raise Unsupported(f"it assigns to {syntax.quoted(target)}")
    owner, key = expressions.settled(target.value), expressions.key(target.slice)
    if key.has_array:  # the selection is a copy, which is changed and then written back
        selection = subscripts.read(expressions.scope, owner, key)
        return subscripts.write(out, owner, key, each_type(out, updated, selection, expressions.value(node.value)))

    def lower(array: Value) -> Value:
        place = subscripts.located(out, array, key)
        old = views.loaded(out, place)

        def finish(operand: Value) -> Value:
            new = updated(old, operand)
            if not place.axes:
                temporaries.assign(out, place, ufuncs.operand(new))
            return Known(None)

        return each_type(out, finish, expressions.value(node.value))

    each_type(out, lower, owner)
