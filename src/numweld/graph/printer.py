"""Graphs and plans as text, for NUMWELD_DEBUG and for the verifier's errors. `%3` is both slot 3 and its buffer."""

from collections.abc import Sequence

from numweld.graph.expr import Expr, from_structure, link
from numweld.graph.listing import Structure
from numweld.graph.plan import Allocate, Call, Command, Copy, Free, Launch, Plan, Publish, Reuse
from numweld.settings import format_size


def graph_text(structure: Structure, wanted: Sequence[int]) -> str:
    """One line for each node, after those that it reads. `$0` is the first scalar."""
    exprs = from_structure(structure)
    link(exprs[slot] for slot in wanted)
    lines = [
        f"  %{expr.slot}: {expr.dtype}[{expr.size}] = {_operation(expr)}{'  # wanted' * (expr.slot in wanted)}"
        for expr in sorted(exprs, key=lambda expr: expr.rank)
    ]
    return "\n".join(["graph", *lines])


def plan_text(plan: Plan) -> str:
    return "\n".join(["plan", *(f"  {command_text(command)}" for command in plan.commands)])


def command_text(command: Command) -> str:
    match command:
        case Allocate(buffer, nbytes):
            return f"allocate %{buffer}, {format_size(nbytes)}"
        case Reuse(buffer, donor):
            return f"reuse    %{donor} as %{buffer}"
        case Launch(kernel, _, buffers):
            stored = [buffers[step.detail] for step in kernel.instructions if step.op == "store"]
            loaded = [buffers[step.detail[0]] for step in kernel.instructions if step.op == "load"]
            return f"launch   {_names(stored)} = kernel({_names(loaded)})  # {command.label}"
        case Call(call, buffer, operands):
            return f"call     %{buffer} = {call.routine.name}({_names(operands or [buffer] * call.routine.in_place)})"
        case Copy(buffer, source):
            return f"copy     %{buffer} = %{source}"
        case Publish(buffer):
            return f"publish  %{buffer}"
        case Free(buffer):
            return f"free     %{buffer}"


def _names(buffers: Sequence[int]) -> str:
    return ", ".join(f"%{buffer}" for buffer in sorted(set(buffers)))


def _operation(expr: Expr) -> str:
    if expr.name == "leaf":
        return "in memory"
    name, args = expr.name, [f"%{arg.slot}" if isinstance(arg, Expr) else f"${arg}" for arg in expr.args]
    if name in ("view", "update", "gather", "write"):
        args.append("shape={}, strides={}, offset={}".format(*expr.detail))
    elif name == "wrap":
        args.append("shape={}, periods={}, shifts={}".format(*expr.detail))
    elif name in ("reduce", "scan"):
        fold, outer, length, inner = expr.detail
        name = f"{name} {fold}"
        args.append(f"middle axis of {outer}x{length}x{inner}")
    elif name == "call":
        name = f"call {expr.detail.routine.name}"
    return f"{name}({', '.join(args)})"
