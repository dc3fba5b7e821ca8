"""A flush: list the graph under some pending values, choose what to store, find its plan and run it."""

from collections.abc import Sequence
from typing import Any

from numweld._native import replay_key
from numweld.errors import OutOfMemoryError
from numweld.graph.listing import Listing
from numweld.graph.node import Node
from numweld.graph.plan import Reuse
from numweld.lazy import executor, idle, liveness, plan_cache, replay, storing, tiers
from numweld.lazy.lock import hold_back_handlers
from numweld.lazy.replay import Replay
from numweld.lazy.tape import tape
from numweld.runtime import spilling
from numweld.runtime.device import Device


def flush(targets: list[Node], unwanted: Sequence[Node] = ()) -> None:
    """Turn `targets` into leaves. The caller has the lock."""
    is_done = False
    while not is_done and (roots := [node for node in targets if node.buffer is None]):
        found, nodes, scalars = _find(roots, unwanted, tape.stream.device)
        plan, (_, _, wanted, _), work, recomputed = found
        for slot, spent in recomputed:
            storing.set_spent(nodes[slot], spent)
        if plan.is_verified:
            _verify_donors(plan, nodes, wanted)
        outputs = [nodes[slot] for slot in wanted]
        if tape.unread:
            tape.unread = {node: storage for node, storage in tape.unread.items() if node not in outputs}
        if spilling.clocks:
            idle.note_use(nodes, tape.stream)
        try:
            is_done = executor.run(plan, nodes, scalars, tape.stream)
        except OutOfMemoryError:
            storing.set_aside(outputs)
            raise
        tiers.charge(plan.cost)
        tape.grown += plan.allocates
        tape.small_flushes = 0 if plan.is_large else tape.small_flushes + 1
        tape.restart(len(tape.sites) + tape.uncounted - work)


def _find(
    roots: list[Node], unwanted: Sequence[Node], device: Device, may_grow: bool = True
) -> tuple[Replay, list[Node], list[Any]]:
    """What to run, and the nodes and scalars to run it on."""
    key, nodes, scalars = replay_key(roots, unwanted)
    if (found := replay.replays.get((device, key))) is not None:
        return found, nodes, scalars
    nodes.clear()  # the listing counts references
    if not (may_grow and (others := replay.known_companions(device, key, unwanted))):
        listing = Listing(roots)
        wanted, kept, shared = liveness.choose_outputs(listing, unwanted)
        if not (may_grow and shared and (others := liveness.companions(listing, shared, unwanted))):
            replay.remember(device, key, found := _prepare(listing, wanted, kept, unwanted, device))
            return found, listing.nodes, listing.scalars
        replay.remember_companions(device, key, others)
        del listing
    return _find([*roots, *others], unwanted, device, may_grow=False)


def _prepare(listing: Listing, wanted: list[int], kept: list[int], unwanted: Sequence[Node], device: Device) -> Replay:
    key = device, tuple(listing.structure), tuple(wanted), tuple(kept)
    plan = plan_cache.plans.get(key)
    if plan is None:
        hold_back_handlers()
        plan = plan_cache.new_plan(key)
    held = [(slot, node) for slot in kept if liveness.is_held(node := listing.nodes[slot]) and node not in unwanted]
    recomputed = [(slot, spent) for slot, node in held if (spent := storing.spent_after_recomputing(node))]
    return Replay(plan, key, _work_in(listing, kept), recomputed)


def _work_in(listing: Listing, kept: list[int]) -> int:
    """How much of the tape this flush finishes."""
    nodes = listing.nodes
    staying = sum([nodes[slot].op.weight for slot in kept if nodes[slot].site])
    return listing.work - staying


def _verify_donors(plan: plan_cache.LoadedPlan, nodes: list[Node], wanted: Sequence[int]) -> None:
    """Check by a search what the reference counts said: that nothing which outlives the plan reads a donor."""
    from numweld.graph.verifier import InvalidPlan

    donors = [x.donor for x in plan.commands if isinstance(x, Reuse) and x.donor < len(nodes)]
    if donors:
        stored = {nodes[slot] for slot in wanted}
        staying = set(liveness.reach([node for node in tape.live() if node not in stored], stored))
        for slot in donors:
            if nodes[slot] in staying or liveness.is_held(nodes[slot]):
                raise InvalidPlan(f"The plan gives away %{slot}, which an array or other pending work still reads.")
