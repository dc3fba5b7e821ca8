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
        device = tape.stream.device
        key, nodes, scalars = replay_key(roots, unwanted)
        if (found := replay.replays.get((device, key))) is None:
            nodes.clear()  # the listing counts references
            found, nodes, scalars = _prepare(roots, unwanted, device, key)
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


def _prepare(
    roots: list[Node], unwanted: Sequence[Node], device: Device, replay_key: bytes
) -> tuple[Replay, list[Node], list[Any]]:
    """What to run, and the nodes and scalars to run it on."""
    listing = Listing(roots)
    wanted, kept, has_searched = liveness.choose_outputs(listing, unwanted)
    key = device, tuple(listing.structure), tuple(wanted), tuple(kept)
    plan = plan_cache.plans.get(key)
    if plan is None:
        hold_back_handlers()
        plan = plan_cache.new_plan(key)
    recomputed = [(slot, spent) for slot in kept if (spent := storing.spent_on(listing.nodes[slot]))]
    found = Replay(plan, key, _work_in(listing, kept), recomputed)
    replay.remember(device, replay_key, found, has_searched)
    return found, listing.nodes, listing.scalars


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
