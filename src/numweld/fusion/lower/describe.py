"""Sorts and numbers a kernel's values, to give its description and its arguments."""

import math
from collections.abc import Iterable
from typing import Any

from numweld.codegen.backend import Backend
from numweld.fusion.lower.addresses import Addresses, Write
from numweld.fusion.lower.placement import Placement
from numweld.graph import formulas
from numweld.graph.expr import Expr
from numweld.graph.folds import Fold
from numweld.graph.kernel import Combiner, Instruction, Kernel
from numweld.graph.plan import Launch
from numweld.graph.scalar import PRIMITIVES, Builder, Value

_NARROW_BELOW = 1 << 30  # leaves room for sums of two indices, and for a last block's spare threads
_MEMORY_WORK = 8


def describe(writes: list[Write], addresses: Addresses, placement: Placement, backend: Backend) -> Launch:
    stores = addresses.stores(writes)
    addresses.widen_reads([value for value in _in_order(stores) if value.op == "read"])
    values = [value for value in _in_order(stores) if value.op != "store"] + stores
    pointers: dict[Expr, int] = {}
    scalars: dict[int, str] = {}
    integers: list[int] = []

    def detail(value: Value) -> Any:
        if value.op == "load":
            return pointers.setdefault(value.detail[0], len(pointers)), value.detail[1]
        if value.op == "store":
            return pointers.setdefault(value.detail, len(pointers))
        if value.op == "scalar":
            scalars[value.detail] = value.type
            return len(scalars) - 1
        if value.op == "integer":
            integers.append(value.detail[1])
            return len(integers) - 1
        return value.detail[0] if value.op in ("fold", "prefix") else value.detail

    places = {value: place for place, value in enumerate(values)}
    code = tuple([Instruction(v.op, v.type, tuple(map(places.__getitem__, v.args)), detail(v)) for v in values])
    tiling, rows = placement.tiling, placement.extents
    narrow = backend.narrow_indices and max(addresses.largest, math.prod(rows), placement.length) < _NARROW_BELOW
    kernel = Kernel(
        instructions=code,
        pointers=tuple(formulas.memory_type(expr.dtype) for expr in pointers),
        scalars=tuple(scalars.values()),
        integers=len(integers),
        axes=len(rows),
        index_bits=32 if narrow else 64,
        lanes=tiling.lanes,
        along_loop=tiling.along_loop,
        one_step=tiling.one_step,
    )
    work = sum(PRIMITIVES.get(v.op, _MEMORY_WORK * (v.op in ("load", "store"))) for v in values)
    geometry, own = backend.launch_shape(kernel, rows, work * max(1, placement.length))
    buffers = tuple(expr.slot for expr in pointers)
    return Launch(kernel, geometry, buffers, tuple(scalars), (*integers, *rows, placement.length, *own))


def combiner(fold: Fold) -> Combiner:
    builder, count = Builder(), len(fold.types)
    inputs = tuple(builder.make("input", type, (), k) for k, type in enumerate(fold.types * 2))
    results = fold.combine(inputs[:count], inputs[count:])
    places = {value: place for place, value in enumerate(_in_order(results))}
    return Combiner(
        tuple(Instruction(v.op, v.type, tuple(places[arg] for arg in v.args), v.detail) for v in places),
        tuple(places[value] for value in results),
        tuple(Instruction(v.op, v.type, (), v.detail) for v in fold.start(builder)),
    )


def _in_order(ends: Iterable[Value]) -> list[Value]:
    """The values that `ends` depend on, in topological order."""
    done: dict[Value, None] = {}
    stack = [(value, iter(value.args)) for value in reversed(list(ends))]
    while stack:
        value, args = stack[-1]
        for arg in args:
            if arg not in done:
                stack.append((arg, iter(arg.args)))
                break
        else:
            done[value] = None
            stack.pop()
    return list(done)
