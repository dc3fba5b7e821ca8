"""`results.append(x)`, for numbers and tuples of them. The loop writes records, which are appended at its exit."""

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from numweld.codegen.llvm import loop_support
from numweld.loops.lower import variables
from numweld.loops.lower.builtin_calls import each_type
from numweld.loops.lower.expressions import Expressions
from numweld.loops.lower.values import DTYPE, PYTHONS, GroupType, Known, Type, Unsupported, Value, type_of, width
from numweld.loops.references import Reference

RECORD = 64  # bytes: the number of the `Append`, and then the value


class Append(NamedTuple):
    target: Reference
    type: Type


def lower(expressions: Expressions, node: ast.expr) -> bool:
    """False if this expression statement is anything else. It cannot be undone, so a called function may not do it."""
    scope, out = expressions.scope, expressions.out
    match node:
        case ast.Call(ast.Attribute(owner, "append"), [argument], []) if not scope.calls:
            target = _reference(expressions, owner)
        case _:
            return False
    if target is None or not scope.inputs.claim_list(target):
        return False

    def write(value: Value) -> Value:
        if isinstance(value, Known) or not _is_plain(kind := type_of(value)) or width(kind) > RECORD - 8:
            raise Unsupported("it appends something other than a number or a short tuple of numbers")
        record = out.load(out.field(loop_support.RECORDS), "ptr")
        out.guard(out.compare("ne", record, out.load(out.field(loop_support.RECORDS_END), "ptr"), "ptr"))
        out.store(len(out.appends), record)
        variables.write(out, value, lambda offset: out.offset(record, offset), 8)
        out.store(out.offset(record, RECORD), out.field(loop_support.RECORDS), "ptr")
        out.appends.append(Append(target, kind))
        return Known(None)

    each_type(out, write, expressions.settled(argument))
    return True


def _reference(expressions: Expressions, node: ast.expr) -> Reference | None:
    if isinstance(node, ast.Name):
        return None if node.id in expressions.scope.own else (node.id,)
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        owner = expressions.value(node.value)
        return (*owner.reference, ("attribute", node.attr)) if isinstance(owner, Known) and owner.reference else None
    return None


def _is_plain(kind: Type) -> bool:
    if isinstance(kind, GroupType):
        return kind.kind == "tuple" and bool(kind.items) and all(map(_is_plain, kind.items))
    return kind in DTYPE


def flush(appends: Sequence[Append], lists: Sequence[list[Any]], records: NDArray[numpy.uint8]) -> None:
    """`lists` has the target of each of the `appends`. Several may be one list, whose items then keep their order."""
    records = records.reshape(-1, RECORD)
    numbers = records[:, :8].view(numpy.int64)[:, 0]
    for target in {id(each): each for each in lists}.values():
        own = [number for number, each in enumerate(lists) if each is target]
        values = {number: iter(_column(records[numbers == number], 8, appends[number].type)) for number in own}
        if len(own) == 1:
            target.extend(values[own[0]])
        else:
            target.extend([next(values[number]) for number in numbers.tolist() if number in values])


def _column(records: NDArray[numpy.uint8], offset: int, kind: Type) -> list[Any]:
    if isinstance(kind, GroupType):
        columns = [_column(records, at, item) for item, at in variables.placed(kind, offset)]
        return list(zip(*columns, strict=True))
    values = records[:, offset : offset + DTYPE[kind].itemsize].view(DTYPE[kind])[:, 0]
    return values.tolist() if kind in PYTHONS else list(values)
