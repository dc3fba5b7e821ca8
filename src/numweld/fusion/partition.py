"""Divide a graph into kernels, working back from the last."""

from numweld.codegen.backend import Backend
from numweld.fusion.space import Axis, Space
from numweld.fusion.terms import Term, link
from numweld.fusion.trace import Decisions, Reshape, Separate, Trace, fits_in_rows, is_short

_MOST_SIBLINGS = 8
_MOST_ROUNDS = 3
_LAUNCH_BOUND = 1 << 12  # a kernel of so few points costs only its launch


def partition(wanted: list[Term], backend: Backend) -> list[Trace]:
    """Kernels that leave every `wanted` term in memory, in the order in which they run."""
    link(wanted)
    decisions = Decisions(set(wanted))
    for _ in range(_MOST_ROUNDS):
        traces = _one_round(decisions, backend)
        # A kernel may have recomputed what an earlier one, planned after it, turned out to store.
        if not any(t in decisions.stored and t not in trace.outputs for trace in traces for t in trace.computed):
            break
    needed, kept = set(wanted), []
    for trace in traces:
        if needed.intersection([*trace.outputs, *trace.folded]):
            # A later kernel may have been planned to load a term, and then planned again without it.
            trace.outputs = {term: index for term, index in trace.outputs.items() if term in needed}
            kept.append(trace)
            needed.update(trace.loaded)
    return kept[::-1]


def _one_round(decisions: Decisions, backend: Backend) -> list[Trace]:
    decisions.unplanned = set(decisions.stored)
    decisions.evaluations = {}
    traces = []
    while decisions.unplanned:
        try:
            trace = _trace(*_next_group(decisions, backend), decisions, backend)
        except Separate as need:
            decisions.separate.update(need.terms)
            _store(need.terms, decisions)
            continue
        traces.append(trace)
        decisions.unplanned.difference_update(trace.outputs, trace.folded)
        _store(trace.loaded, decisions)
        for term in trace.computed:
            here = sum(map(trace.space.evaluations, trace.accesses[term]))
            decisions.evaluations[term] = decisions.evaluations.get(term, 0) + here
    return traces


def _store(terms: list[Term], decisions: Decisions) -> None:
    new = {term for term in terms if not term.in_memory} - decisions.stored
    decisions.stored |= new
    decisions.unplanned |= new


def _trace(roots: list[Term], space: Space, decisions: Decisions, backend: Backend) -> Trace:
    while True:
        try:
            return Trace(roots, space, decisions, backend)
        except Reshape as need:
            space = need.space


def _next_group(decisions: Decisions, backend: Backend) -> tuple[list[Term], Space]:
    """Terms that nothing unplanned reads, that run over the same loops and that share an input or are tiny."""
    read = 0
    for term in decisions.unplanned:
        read |= term.ancestors
    ready = sorted((term for term in decisions.unplanned if not read >> term.rank & 1), key=lambda term: -term.rank)

    def is_cut_up(term: Term) -> bool:
        """Whether it needs loops of its own, rather than one within each row of a plain kernel."""
        if term.name not in ("reduce", "scan"):
            return False
        return term in decisions.separate or not (is_short(term) or fits_in_rows(term, backend))

    first = next(filter(is_cut_up, ready), ready[0])
    if is_cut_up(first):
        _, outer, length, inner = first.detail
        middle = Axis(length, "folded" if first.name == "reduce" else "loop")
        space = Space((Axis(outer), middle, Axis(inner)), sealed=True)
    else:
        space = Space((Axis(first.size),))

    def matches(term: Term) -> bool:
        if term.name == "reduce" and space.sealed:
            return term.detail[1:] == first.detail[1:]
        return term.size == space.points and not is_cut_up(term) and term.name != "write"

    group, inputs = [first], first.ancestors
    for term in ready if first.name not in ("write", "scan") else ():
        is_related = term.ancestors & inputs or space.points <= _LAUNCH_BOUND
        if term is not first and len(group) < _MOST_SIBLINGS and is_related and matches(term):
            group.append(term)
            inputs |= term.ancestors
    return group, space
