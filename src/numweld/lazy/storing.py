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
    return spent_on(node) < _cost_of_storing(node) and _outer_work(node) is not None


def _cost_of_storing(node: Node) -> int:
    return int(2 * PER_BYTE * node.op.dtype.itemsize)


def spent_on(node: Node) -> int:
    """Instructions for each element so far, in kernels that computed a pending value without storing it."""
    return node.notes.get("recomputed", 0) if node.notes and node.buffer is None else 0


def set_spent(node: Node, spent: int) -> None:
    node.notes = {**(node.notes or {}), "recomputed": spent}


def spent_after_recomputing(node: Node) -> int:
    """Or 0, if that is not counted for this value. The count is in a replay's key, so it has a limit."""
    work = _outer_work(node)
    return min(spent_on(node) + work, _cost_of_storing(node)) if work else 0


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
        for arg in member.args:  # a mask is a small input only once it is stored, since it may have a long history
            if arg.__class__ is Node and (arg.op.nbytes > small or (arg.buffer is None and arg.op.size >= op.size)):
                cone.append(arg)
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
