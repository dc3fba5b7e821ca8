"""What the program can still read: which values a flush stores, and which buffers it must leave alone.

Reference counts say which nodes of a graph are in use elsewhere. The rest of the tape is searched only when they
show that other pending work shares something with this graph.
"""

from collections.abc import Callable, Iterable, Sequence

from numweld import thresholds
from numweld.graph.listing import Listing
from numweld.graph.node import Node
from numweld.lazy import storing
from numweld.lazy.tape import tape


def is_held(node: Node) -> bool:
    """Whether it is the present value of an array."""
    return node.owner is not None and node.owner() is not None


def choose_outputs(listing: Listing, unwanted: Sequence[Node]) -> tuple[list[int], list[int], list[int]]:
    """The slots to store, with the roots first; those that stay in use; and those that other pending work shares.

    The last are work that it would have to do again, and large buffers that it alone would keep alive.
    """
    nodes, wanted, shared = listing.nodes, list(range(listing.roots)), []
    kept = [slot for slot in listing.escaping() if slot >= listing.roots]
    for slot in kept:
        references = listing.outside_references(slot)
        node = nodes[slot]
        if not is_held(node):
            if node.buffer is None or node.op.nbytes >= thresholds.LARGE_VALUE:
                shared.append(slot)
        elif node.buffer is None and node not in unwanted:
            if not storing.can_wait(node):
                wanted.append(slot)
            elif references > 1 and not storing.is_cheap_expansion(node):
                shared.append(slot)
    stored = set(wanted)
    kept = [slot for slot in kept if slot not in stored]
    if waiting := [nodes[slot] for slot in kept if nodes[slot].args]:
        kept = sorted({*kept, *map(listing.slots.__getitem__, reach(waiting, {nodes[slot] for slot in wanted}))})
    return wanted, kept, shared


def companions(listing: Listing, shared: list[int], unwanted: Sequence[Node]) -> list[Node]:
    """The other pending values that read the `shared` slots, and are better computed now too."""
    slots = listing.slots
    others = [node for node in tape.live() if node not in slots and node not in unwanted]
    goals = {listing.nodes[slot] for slot in shared}
    return [x for x in those_reaching(others, goals.__contains__, slots.__contains__) if not storing.can_wait(x)]


def dead_leaves(values: Iterable[Node]) -> set[Node]:
    """The buffers under `values` that no array has any more, so that only pending work keeps them alive."""
    return {node for node in reach(values, set()) if node.op.name == "leaf" and not is_held(node)}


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
