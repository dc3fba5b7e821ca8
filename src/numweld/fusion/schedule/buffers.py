"""Give a sequence of steps their buffers: allocate each as late as possible, reuse dead ones, and free them early."""

from collections.abc import Sequence
from typing import NamedTuple

from numweld.graph.expr import Expr
from numweld.graph.node import op
from numweld.graph.plan import Allocate, Call, Command, Copy, Free, Launch, Publish, Reuse


class Step(NamedTuple):
    """The commands that compute some outputs together. A plan can stop only before a step has launched anything."""

    work: Sequence[Launch | Call | Copy]
    inputs: list[Expr]  # what it loads, or computes again
    outputs: list[Expr]
    scratch: list[Expr]
    in_place: dict[Expr, list[Expr]]  # for an output, the inputs that it could safely be written over


def commands_for(steps: list[Step], protected: frozenset[int]) -> list[Command]:
    last_use = {x: n for n, step in enumerate(steps) for x in (*step.inputs, *step.outputs, *step.scratch)}
    commands: list[Command] = []
    reusable: set[Expr] = set()  # buffers that this plan made, and still has
    finished: list[Expr] = []
    for number, step in enumerate(steps):
        new, donors = [*step.outputs, *step.scratch], dict[Expr, Expr]()
        for expr in new:
            dying = [x for x in step.in_place.get(expr, ()) if last_use[x] == number]
            idle = [x for x in finished if x in reusable and x.nbytes == expr.nbytes]
            donor = next((x for x in dying + idle if x.slot not in protected and x not in donors.values()), None)
            if donor is not None:
                donors[expr] = donor
        commands += [Free(x.slot) for x in finished if x not in donors.values()]
        # Allocations come first: if one fails, nothing has been given away.
        commands += [Allocate(x.slot, x.nbytes) for x in new if x not in donors]
        commands += [Reuse(x.slot, donor.slot) for x, donor in donors.items()]
        commands += step.work
        commands += [Publish(x.slot, op("leaf", x.dtype, x.size, True)) for x in step.outputs]
        reusable.update(new)
        used = [x for x in (*step.inputs, *new) if last_use[x] == number and (x.in_memory or x in reusable)]
        finished = list(dict.fromkeys([*used, *donors.values()]))
        reusable.difference_update(donors.values())
    return commands
