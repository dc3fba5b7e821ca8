"""Which other pending values are computed along with the ones that were asked for."""

from collections.abc import Callable, Iterable

from numweld.fusion.execute import Listing
from numweld.fusion.terms import cost
from numweld.graph.node import Node
from numweld.graph.philox import GENERATORS

LARGE = 1 << 17  # bytes
_CHEAP = 12  # instructions


def is_held(node: Node) -> bool:
    return node.owner is not None and node.owner() is not None


def can_wait(node: Node) -> bool:
    """Whether it is best computed only when it is asked for."""
    return is_set_aside(node) or is_expansion(node)


def set_aside(nodes: Iterable[Node]) -> None:
    """There was no room for the largest of these. It must not make other work fail again and again."""
    largest = max((node for node in nodes if node.buffer is None), key=lambda node: node.op.nbytes, default=None)
    if largest is not None:
        largest.notes = {**(largest.notes or {}), "set aside": True}


def is_set_aside(node: Node) -> bool:
    return node.notes is not None and "set aside" in node.notes


def is_expansion(node: Node) -> bool:
    """Whether it is cheap and far larger than its inputs, as zeros or an outer difference are: best never stored."""
    if node.op.nbytes < LARGE:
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


def those_reaching(
    values: Iterable[Node], is_goal: Callable[[Node], bool], is_wall: Callable[[Node], bool]
) -> list[Node]:
    """The `values` that are computed from a goal, by a path that passes no wall."""
    values = list(values)
    readers: dict[Node, list[Node]] = {node: [] for node in values}
    found, reaching = list(readers), []
    for node in found:
        if is_goal(node):
            reaching.append(node)
        elif not is_wall(node):
            for arg in node.args:
                if arg.__class__ is Node:
                    if arg in readers:
                        readers[arg].append(node)
                    else:
                        readers[arg] = [node]
                        found.append(arg)
    for node in reaching:
        reaching += readers.pop(node, ())
    return [node for node in values if node not in readers]


def companions(listing: Listing, others: list[Node]) -> list[Node]:
    """Those of `others` that share unheld work with `listing`, or with it keep a large dead buffer alive."""
    slots = listing.slots

    def is_shared(node: Node) -> bool:
        return node in slots and not is_held(node) and (node.buffer is None or node.op.nbytes >= LARGE)

    return those_reaching([node for node in others if node not in slots], is_shared, slots.__contains__)


def reach(values: Iterable[Node], walls: set[Node]) -> list[Node]:
    """`values` and all that they are computed from, short of `walls`."""
    found = list(values)
    seen = walls.union(found)
    for node in found:
        for arg in node.args:
            if arg.__class__ is Node and arg not in seen:
                seen.add(arg)
                found.append(arg)
    return found
