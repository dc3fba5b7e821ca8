"""List a graph, find its plan, and run it. This is the warm path."""

import sys
from typing import Any

from numweld import settings
from numweld.fusion.terms import SCALAR
from numweld.graph.node import Node
from numweld.runtime import activity
from numweld.runtime.device import Stream
from numweld.runtime.sites import Site, describe

_MOST_PLANS = 2048
_plans: dict[tuple[Any, ...], Any] = {}


class Listing:
    """A graph's nodes by slot. `structure` has each node's operation, followed by its arguments' slots."""

    __slots__ = ("leaves", "nodes", "scalars", "slots", "structure")

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.leaves: list[Node] = []
        self.slots: dict[Node, int] = {}
        self.structure: list[Any] = []
        self.scalars: list[Any] = []

    def add(self, roots: list[Node]) -> None:
        nodes, slots, put = self.nodes, self.slots, self.structure.append
        done = len(nodes)
        new = [root for root in dict.fromkeys(roots) if root not in slots]
        slots.update(zip(new, range(done, done + len(new)), strict=True))
        find, keep, count = slots.get, self.scalars.append, len(slots)
        for node in new:  # it grows as arguments are found
            put(node.op)
            for arg in node.args:
                if arg.__class__ is Node:
                    slot = find(arg)
                    if slot is None:
                        slots[arg] = slot = count
                        count += 1
                        new.append(arg)
                        if arg.buffer is not None:
                            self.leaves.append(arg)
                    put(slot)
                else:
                    keep(arg)
                    put(SCALAR)
        nodes += new


def run(listing: Listing, wanted: list[int], kept: list[int], stream: Stream) -> None:
    """Turn the `wanted` nodes into leaves. The listing is emptied, so that buffers go as soon as they are done with."""
    key = stream.device, tuple(listing.structure), tuple(wanted), tuple(kept)
    plan = _plans.get(key) or _new_plan(key)
    nodes, scalars = listing.nodes, listing.scalars
    with stream:
        buffers: dict[int, Any] = {slot: nodes[slot].buffer for slot in plan.inputs}
        for slot in plan.inputs:
            if buffers[slot].stream is not stream:
                stream.claim(buffers[slot])
        outputs = {slot: nodes[slot] for step in plan.steps for slot, _ in step.outputs}
        sites = [nodes[step.named_after].site for step in plan.steps]
        nodes.clear()
        listing.slots.clear()
        listing.leaves.clear()
        for step, site in zip(plan.steps, sites, strict=True):
            for slot, nbytes in step.fresh:
                buffers[slot] = stream.allocate(nbytes)
            for slot, donor in step.reused:
                buffers[slot] = buffers[donor]
            for call in step.calls:
                pointers = [buffers[slot].address for slot in call.pointers]
                call.pack_into(call.block, 0, *pointers, *[scalars[k] for k in call.scalars])
            _run_step(step, outputs, buffers, stream, site)
            for slot in step.finished:
                del buffers[slot]


def _run_step(step: Any, outputs: dict[int, Node], buffers: dict[int, Any], stream: Stream, site: Site | None) -> None:
    """A step may write over its inputs, so once begun it is finished, even if Ctrl-C comes in the middle."""
    calls = iter(step.calls)
    try:
        for call in calls:
            _launch(call, stream, site)
    except KeyboardInterrupt:
        for call in calls:
            _launch(call, stream, site)
        _commit(step, outputs, buffers, site)
        raise
    _commit(step, outputs, buffers, site)


def _launch(call: Any, stream: Stream, site: Site | None) -> None:
    activity.recent_launches.append((call.label, site))
    if activity.watchers:
        with activity.doing("kernel", call.label, call.nbytes, stream, site):
            stream.launch(call.function, call.geometry, call.arguments)
    else:
        stream.launch(call.function, call.geometry, call.arguments)
    if _debug:
        print(f"numweld: {stream.device.name} runs {call.label} for {describe(site)}", file=sys.stderr)


def _commit(step: Any, outputs: dict[int, Node], buffers: dict[int, Any], site: Site | None) -> None:
    for slot, leaf in step.outputs:
        node = outputs.pop(slot)
        node.op, node.args, node.buffer = leaf, (), buffers[slot]
        buffers[slot].site = node.site or site


_debug = 0


def _new_plan(key: tuple[Any, ...]) -> Any:
    from numweld.fusion.plan import make_plan  # the planner and the compilers are slow to import

    global _debug
    _debug = settings.DEBUG.get()
    if len(_plans) >= _MOST_PLANS:
        del _plans[next(iter(_plans))]
    plan = _plans[key] = make_plan(*key)
    return plan
