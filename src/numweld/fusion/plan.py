"""The planner's one entrance: schedule a graph, lower each group to kernels, and give them buffers."""

import itertools
from collections.abc import Iterator, Sequence

from numweld.codegen.backend import Backend
from numweld.fusion import index as ix
from numweld.fusion.lower.launches import Lowering
from numweld.fusion.schedule.buffers import Step, commands_for
from numweld.fusion.schedule.group import Group
from numweld.fusion.schedule.partition import partition
from numweld.graph.expr import Expr, from_structure
from numweld.graph.listing import Structure
from numweld.graph.plan import Call, Copy, Plan


def make_plan(backend: Backend, structure: Structure, wanted: Sequence[int], kept: Sequence[int]) -> Plan:
    """Plan to store the `wanted` slots. Only buffers that are neither those nor `kept` may be written over."""
    exprs = from_structure(structure)
    scratch_slots = itertools.count(len(exprs))
    steps = [
        _kernel_step(group, backend, scratch_slots) if isinstance(group, Group) else _call_step(group.roots[0])
        for group in partition([exprs[slot] for slot in wanted], backend)
    ]
    # A window shares its memory with its leaf, and an unaligned leaf's would not suit the kernels that write it.
    windows = [expr for expr in exprs if expr.name == "window"]
    shared = [*windows, *(window.sources[0] for window in windows), *(x for x in exprs if not x.aligned)]
    protected = frozenset([*wanted, *kept, *(expr.slot for expr in shared)])
    return Plan(
        inputs={expr.slot: expr.nbytes for expr in exprs if expr.in_memory},
        wanted=tuple(slot for slot in wanted if exprs[slot].name != "write"),
        protected=protected,
        writable=frozenset(expr.sources[0].slot for expr in exprs if expr.name == "write"),
        commands=tuple(commands_for(steps, protected)),
    )


def _kernel_step(group: Group, backend: Backend, scratch_slots: Iterator[int]) -> Step:
    lowering, label = Lowering(group, backend, scratch_slots), _label(group)
    return Step(
        work=[launch._replace(label=label, slot=group.roots[0].slot) for launch in lowering.launches],
        inputs=[*group.loaded, *group.computed],
        outputs=[expr for expr in (*group.outputs, *group.folded) if expr.name != "write"],
        scratch=lowering.scratch,
        in_place=_donors(group, lowering),
    )


def _call_step(expr: Expr) -> Step:
    operands, scalars = tuple(x.slot for x in expr.sources), tuple(x for x in expr.args if isinstance(x, int))
    work: list[Call | Copy] = [Call(expr.detail, expr.slot, operands, scalars)]
    if expr.detail.routine.in_place:
        work = [Copy(expr.slot, operands[0]), Call(expr.detail, expr.slot, (), scalars)]
    return Step(work, expr.sources, [expr], [], {})


def _donors(group: Group, lowering: Lowering) -> dict[Expr, list[Expr]]:
    """For each output, the inputs whose elements are each read only by the thread that would overwrite them."""
    read_at = {expr: {ix.unbounded(index) for index in group.accesses[expr]} for expr in group.loaded}
    return {
        output: [x for x, at in read_at.items() if at == {index} and (x.size, x.nbytes) == (output.size, output.nbytes)]
        for output, index in group.outputs.items()
        # Otherwise one piece of the loop would overwrite the input while the others still need it.
        if not lowering.placement.is_shared_by_pieces(index)
    }


def _label(group: Group) -> str:
    """A few of the kernel's operations, the costliest first."""
    exprs = sorted([*group.folded, *group.computed], key=lambda expr: -expr.cost)
    names = [
        f"{t.detail[0]}.reduce" if t.name == "reduce" else t.detail[0] if t.name == "scan" else t.name for t in exprs
    ]
    distinct = [name for name in dict.fromkeys(names) if name != "view"] or ["copy"]
    return ", ".join(distinct[:3]) + (f" and {len(distinct) - 3} more" if len(distinct) > 3 else "")
