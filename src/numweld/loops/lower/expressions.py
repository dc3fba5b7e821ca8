"""Lowers the expressions of one scope, in Python's order of evaluation."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from numweld.loops import syntax
from numweld.loops.lower import arithmetic, casts, numpy_calls, products, subscripts, temporaries, ufuncs, views
from numweld.loops.lower.builtin_calls import each_type
from numweld.loops.lower.scopes import Scope
from numweld.loops.lower.values import (
    DTYPE,
    Choice,
    Formula,
    Group,
    Known,
    Scalar,
    Unsupported,
    Value,
    View,
    described,
)
from numweld.loops.lower.variables import Join

NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.MatMult: "matmul",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}


class Expressions:
    def __init__(self, scope: Scope, call: Callable[["Expressions", ast.Call], Value]) -> None:
        self.scope, self.out, self._call = scope, scope.out, call

    def settled(self, node: ast.expr) -> Value:
        return temporaries.settled(self.out, self.value(node))

    def values(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """Earlier values are settled before a call that may write to their operands."""
        found: list[Value] = []
        for node in nodes:
            if found and self.may_write(node):
                found = [temporaries.settled(self.out, value) for value in found]
            found.append(self.value(node))
        return found

    def may_write(self, node: ast.AST) -> bool:
        writers = self.scope.analysis.writers
        return bool(writers) and not writers.isdisjoint(_calls_in(node))

    def value(self, node: ast.expr) -> Value:
        """It may be a formula or unchecked. Every path must use it or settle it, or its errors would be lost."""
        match node:
            case ast.Constant(value):
                return casts.literal(value)
            case ast.Name(name):
                return self.scope.load(name)
            case ast.BinOp(left, op, right):
                return self.operate(NAMES[type(op)], *self.values([left, right]))
            case ast.UnaryOp(ast.Not(), operand):
                return Scalar(bool, self.out.negation(self.condition(operand)))
            case ast.UnaryOp(op, operand):
                return self.operate(NAMES[type(op)], self.value(operand))
            case ast.Compare():
                return self._comparisons(node)
            case ast.BoolOp(op, operands):
                return self._short_circuit(
                    [functools.partial(self.settled, x) for x in operands], isinstance(op, ast.Or)
                )
            case ast.IfExp(test, body, otherwise):
                join = Join(self.out)
                with self.out.unless(self.condition(test), is_likely=False):
                    join.add(self.settled(otherwise))
                join.add(self.settled(body))
                return join.value()
            case ast.Tuple(items) | ast.List(items):
                return Group("tuple" if isinstance(node, ast.Tuple) else "list", tuple(map(self.settled, items)))
            case ast.Attribute(owner, name):
                return each_type(self.out, lambda x: self.attribute(x, name), self.settled(owner))
            case ast.Subscript(owner, key):
                return subscripts.read(self.scope, self.settled(owner), self.key(key))
            case ast.Call():
                return self._call(self, node)
        raise Unsupported(f"{syntax.quoted(node)} is not compiled")

    def operate(self, name: str, *operands: Value) -> Value:
        def lower(*given: Value) -> Value:
            if name == "matmul":
                return products.matmul(self.out, *given)
            return ufuncs.apply_operator(self.out, name, *given)

        return each_type(self.out, lower, *operands)

    def condition(self, node: ast.expr) -> str:
        if not isinstance(node, ast.BoolOp):
            return self.truth(self.settled(node))
        operands = [lambda x=x: Scalar(bool, self.condition(x)) for x in node.values]
        return self.truth(self._short_circuit(operands, isinstance(node.op, ast.Or)))

    def truth(self, value: Value) -> str:
        def lower(x: Value) -> Value:
            if isinstance(x, Known) and (x.value is None or type(x.value) is str):
                return casts.constant(bool(x.value))
            if not isinstance(x, Scalar):
                raise Unsupported(f"it tests the truth of {described(x)}")
            return Scalar(bool, casts.truth(self.out, x))

        return casts.scalar(each_type(self.out, lower, value)).register

    def _short_circuit(self, operands: Sequence[Callable[[], Value]], stops_at_true: bool) -> Value:
        out, join = self.out, Join(self.out)
        for operand in operands[:-1]:
            is_true = self.truth(value := operand())
            with out.unless(out.negation(is_true) if stops_at_true else is_true, is_likely=False):
                join.add(value)
        join.add(operands[-1]())
        return join.value()

    def _comparisons(self, node: ast.Compare) -> Value:
        if len(node.ops) == 1:
            return self._compared(node.ops[0], *self.values([node.left, node.comparators[0]]))
        operands = [self.settled(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Value:
            operands.append(self.settled(right))
            return temporaries.settled(self.out, self._compared(op, *operands[-2:]))

        return self._short_circuit(
            [functools.partial(link, *x) for x in zip(node.ops, node.comparators, strict=True)], False
        )

    def _compared(self, op: ast.cmpop, left: Value, right: Value) -> Value:
        if isinstance(op, ast.In | ast.NotIn):
            if not isinstance(right, Group) or right.kind not in ("tuple", "list") or isinstance(left, Formula):
                raise Unsupported(f"it searches {described(right)}")
            left = temporaries.settled(self.out, left)
            if not isinstance(left, Known):  # a NaN is found only if it is the same object
                self.out.guard(self.truth(self._compared(ast.Eq(), left, left)))
            tests = [functools.partial(self._compared, ast.Eq(), item, left) for item in right.items]
            found = self.truth(self._short_circuit([*tests, lambda: casts.constant(False)], True))
            return Scalar(bool, found if isinstance(op, ast.In) else self.out.negation(found))
        if isinstance(op, ast.Is | ast.IsNot):
            pair = [temporaries.settled(self.out, x) for x in (left, right)]
            return each_type(self.out, lambda a, b: casts.constant(_are_none(a, b) == isinstance(op, ast.Is)), *pair)
        if isinstance(left, Known) and isinstance(right, Known) and type(left.value) is type(right.value) is str:
            return casts.constant(arithmetic.OPERATORS[NAMES[type(op)]](left.value, right.value))
        return self.operate(NAMES[type(op)], left, right)

    def attribute(self, owner: Value, name: str) -> Value:
        out = self.out
        if isinstance(owner, Known) and owner.reference:
            return self.scope.inputs.value((*owner.reference, ("attribute", name)))
        if isinstance(owner, Known) and self.scope.equivalents:
            return Known(getattr(owner.value, name))
        if name in ("real", "imag"):
            return numpy_calls.part(out, owner, name == "imag")
        if isinstance(owner, View):
            out.guesses.update(zip(owner.shape, owner.sizes, strict=True))
            makers: dict[str, Callable[[], Value]] = {
                "shape": lambda: Group("tuple", tuple(Scalar(int, extent) for extent in owner.shape)),
                "size": lambda: Scalar(int, out.product(owner.shape)),
                "ndim": lambda: casts.constant(len(owner.axes)),
                "dtype": lambda: Known(DTYPE[owner.element]),
                "T": lambda: views.transposed(owner),
            }
            if name in makers:
                return makers[name]()
        raise Unsupported(f"the attribute `{name}` of {described(owner)} is not compiled")

    def key(self, node: ast.expr) -> subscripts.Key:
        if isinstance(node, ast.Tuple):
            return subscripts.Key([self._key_part(part) for part in node.elts], is_tuple=True)
        part = self._key_part(node)
        if isinstance(part, Group) and part.kind == "tuple":
            return subscripts.Key([self._as_index(item) for item in part.items], is_tuple=True)
        return subscripts.Key([part], is_tuple=False)

    def _key_part(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.Slice):
            return self._as_index(self.settled(node))
        bounds = [self._bound(part) for part in (node.lower, node.upper, node.step)]
        return views.Slice(*bounds)

    def _bound(self, node: ast.expr | None) -> Scalar | None:
        value = self._as_index(self.settled(node)) if node else Known(None)
        if isinstance(value, Known) and value.value is None:
            return None
        return Scalar(int, casts.index(self.out, value), casts.scalar(value).constant)

    def _as_index(self, value: Value) -> Value:
        """Integers of several types make one kind of index."""
        if isinstance(value, Choice) and any(isinstance(option, Scalar) for _, option in value.options):
            return each_type(self.out, lambda x: Scalar(int, casts.index(self.out, x)), value)
        return value


@functools.lru_cache(4096)
def _calls_in(node: ast.AST) -> list[ast.Call]:
    """Those in an operand are asked for again at each operator around it, and in every pass."""
    if isinstance(node, ast.Name | ast.Constant):
        return []
    inner = [call for child in ast.iter_child_nodes(node) for call in _calls_in(child)]
    return [node, *inner] if isinstance(node, ast.Call) else inner


def _are_none(a: Value, b: Value) -> bool:
    found = [isinstance(x, Known) and x.value is None for x in (a, b)]
    if not any(found):
        raise Unsupported("`is` is compiled only with None")
    return all(found)
