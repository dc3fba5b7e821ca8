"""Whether a value that the program holds is stored when it is computed anyway, or is better left pending."""

from collections.abc import Iterable

from numweld import thresholds
from numweld._native import leads_to_a_buffer
from numweld.graph.costs import PER_BYTE, cost
from numweld.graph.node import Node
from numweld.graph.philox import GENERATORS

_CHEAP = 12  # instructions for each element
_COSTLY = 400


def can_wait(node: Node) -> bool:
    """Whether it is best stored only when it is asked for."""
    if is_set_aside(node) or is_cheap_expansion(node):
        return True
    # An outer value is computed again until that has cost as much as storing and loading it would.
    spent = node.notes.get("recomputed", 0) if node.notes else 0
    return spent < 2 * PER_BYTE * node.op.dtype.itemsize and _outer_work(node) is not None


def note_recomputed(node: Node) -> None:
    """A kernel is about to compute the value without storing it."""
    if work := _outer_work(node):
        node.notes = {**(node.notes or {})}
        node.notes["recomputed"] = node.notes.get("recomputed", 0) + work


def has_been_used(node: Node) -> bool:
    return node.notes is not None and "recomputed" in node.notes


def has_history(node: Node) -> bool:
    """Whether `can_wait` goes by more than how the value is computed."""
    return node.buffer is None and (has_been_used(node) or is_set_aside(node))


def set_aside(nodes: Iterable[Node]) -> None:
    """There was no room for the largest of these. It must not make other work fail again and again."""
    largest = max((node for node in nodes if node.buffer is None), key=lambda node: node.op.nbytes, default=None)
    if largest is not None:
        largest.notes = {**(largest.notes or {}), "set aside": True}


def is_set_aside(node: Node) -> bool:
    return node.notes is not None and "set aside" in node.notes


def is_cheap_expansion(node: Node) -> bool:
    """Whether it is cheap and far larger than its inputs, as zeros or an outer difference are: best never stored."""
    if node.op.nbytes < thresholds.LARGE_VALUE or leads_to_a_buffer(node):
        return False
    small, work, cone = node.op.nbytes // 4, 0, [node]
    for member in cone:
        op = member.op
        if op.name in GENERATORS:  # drawing again costs about as much as loading would
            continue
        work += max(1, cost(op.name, op.detail, op.dtype))
        if member.buffer is not None or work > _CHEAP:
            return False
        cone += [arg for arg in member.args if arg.__class__ is Node and arg.op.nbytes > small]
    return True


def _outer_work(node: Node) -> int | None:
    """Instructions for each element, if it is a function of far smaller arrays that are broadcast together."""
    if node.op.nbytes < thresholds.LARGE_VALUE or leads_to_a_buffer(node):
        return None
    small, work, broadcasts, cone = node.op.size // 8, 0, False, [node]
    seen = {node}
    while cone:
        member = cone.pop()
        op = member.op
        each = op.detail[2] if op.name == "reduce" else max(1, cost(op.name, op.detail, op.dtype))
        work += -(-each * op.size // node.op.size)
        if member.buffer is not None or work > _COSTLY:
            return None
        broadcasts = broadcasts or (op.name == "view" and 0 in op.detail[1])
        larger = [arg for arg in member.args if arg.__class__ is Node and arg.op.size > small and arg not in seen]
        seen.update(larger)
        cone += dict.fromkeys(larger)
    return work if broadcasts else None
