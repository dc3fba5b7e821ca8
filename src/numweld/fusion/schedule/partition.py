"""Divide a graph into kernels, working back from the last."""

from numweld import thresholds
from numweld.codegen.backend import Backend
from numweld.fusion.schedule.group import CallGroup, Decisions, Group, Reshape, Separate, fits_in_rows, is_short
from numweld.fusion.schedule.space import Axis, Space
from numweld.graph.expr import Expr, link

_MOST_ROUNDS = 3


def partition(wanted: list[Expr], backend: Backend) -> list[Group | CallGroup]:
    """Kernels and library calls that leave every `wanted` node in memory, in the order in which they run."""
    calls = [expr for expr in link(wanted) if expr.name == "call"]
    decisions = Decisions({*wanted, *calls, *(x for call in calls for x in call.sources if not x.in_memory)})
    for _ in range(_MOST_ROUNDS):
        groups = _one_round(decisions, backend)
        # A kernel may have recomputed what an earlier one, planned after it, turned out to store.
        if not any(t in decisions.stored and t not in group.outputs for group in groups for t in group.computed):
            break
    needed, kept = set(wanted), []
    for group in groups:
        if needed.intersection([*group.outputs, *group.folded]):
            # A later kernel may have been planned to load a node, and then planned again without it.
            group.outputs = {expr: index for expr, index in group.outputs.items() if expr in needed}
            kept.append(group)
            needed.update(group.loaded)
    return kept[::-1]


def _one_round(decisions: Decisions, backend: Backend) -> list[Group | CallGroup]:
    decisions.unplanned = set(decisions.stored)
    decisions.evaluations = {}
    groups: list[Group | CallGroup] = []
    while decisions.unplanned:
        ready = _ready(decisions)
        if ready[0].name == "call":
            groups.append(CallGroup(ready[0]))
            decisions.unplanned.remove(ready[0])
            continue
        try:
            roots, space = _next_roots([expr for expr in ready if expr.name != "call"], decisions, backend)
            group = _group(roots, space, decisions, backend)
        except Separate as need:
            decisions.separate.update(need.exprs)
            _store(need.exprs, decisions)
            continue
        groups.append(group)
        decisions.unplanned.difference_update(group.outputs, group.folded)
        _store(group.loaded, decisions)
        for expr in group.computed:
            here = sum(map(group.space.evaluations, group.accesses[expr]))
            decisions.evaluations[expr] = decisions.evaluations.get(expr, 0) + here
    return groups


def _store(exprs: list[Expr], decisions: Decisions) -> None:
    new = {expr for expr in exprs if not expr.in_memory} - decisions.stored
    decisions.stored |= new
    decisions.unplanned |= new


def _group(roots: list[Expr], space: Space, decisions: Decisions, backend: Backend) -> Group:
    while True:
        try:
            return Group(roots, space, decisions, backend)
        except Reshape as need:
            space = need.space


def _ready(decisions: Decisions) -> list[Expr]:
    """The unplanned nodes that nothing unplanned reads, latest first.

    A write in place leads, and so runs last: a plan that runs out of memory has then not made it.
    """
    read = 0
    for expr in decisions.unplanned:
        read |= expr.ancestors
    ready = [expr for expr in decisions.unplanned if not read >> expr.rank & 1]
    return sorted(ready, key=lambda expr: (expr.name != "write", -expr.rank))


def _next_roots(ready: list[Expr], decisions: Decisions, backend: Backend) -> tuple[list[Expr], Space]:
    """Nodes that run over the same loops, and that share an input or are tiny."""

    def is_cut_up(expr: Expr) -> bool:
        """Whether it needs loops of its own, rather than one within each row of a plain kernel."""
        if expr.name not in ("reduce", "scan"):
            return False
        return expr in decisions.separate or not (is_short(expr) or fits_in_rows(expr, backend))

    first = ready[0] if ready[0].name == "write" else next(filter(is_cut_up, ready), ready[0])
    if is_cut_up(first):
        _, outer, length, inner = first.detail
        middle = Axis(length, "folded" if first.name == "reduce" else "loop")
        space = Space((Axis(outer), middle, Axis(inner)), sealed=True)
    else:
        space = Space((Axis(first.size),))

    def matches(expr: Expr) -> bool:
        if expr.name == "reduce" and space.sealed:
            return expr.detail[1:] == first.detail[1:]
        return expr.size == space.points and not is_cut_up(expr) and expr.name != "write"

    group, inputs = [first], first.ancestors
    for expr in ready if first.name not in ("write", "scan") else ():
        is_related = expr.ancestors & inputs or space.points <= thresholds.LAUNCH_BOUND
        if expr is not first and len(group) < thresholds.MOST_SIBLINGS and is_related and matches(expr):
            group.append(expr)
            inputs |= expr.ancestors
    return group, space
