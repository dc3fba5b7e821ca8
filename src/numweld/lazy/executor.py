"""Run a plan's commands on a stream.

A plan may stop before any step: for want of memory, for Ctrl-C, or because another thread has taken over its nodes.
What it has published stays, the rest is still pending, and nothing that the rest needs has been written over.
"""

import os
import sys
from typing import Any

from numweld.graph.node import Node, forget
from numweld.graph.plan import Allocate, Copy, Free, Publish, Reuse, Traffic
from numweld.lazy import library_calls, pieces
from numweld.lazy.lock import held_back, raise_if_interrupted
from numweld.lazy.plan_cache import LoadedLaunch, LoadedPlan
from numweld.runtime import activity, spilling
from numweld.runtime.device import Stream
from numweld.runtime.sites import describe


class Progress:
    """A plan that lets other threads in during its library calls."""

    def __init__(self, listed: list[Node]) -> None:
        self.nodes = set(map(id, listed))  # by id, so that their buffers can still go early
        self.is_overtaken = False


in_progress: list[Progress] = []
os.register_at_fork(after_in_child=in_progress.clear)


def run(plan: LoadedPlan, listed: list[Node], scalars: list[Any], stream: Stream) -> bool:
    """Whether it ran to the end. The list of nodes is emptied, so that buffers go as soon as they are done with."""
    # A plan that overtakes another keeps the lock, or the two could overtake each other for ever.
    may_unlock = not (in_progress and _overtake(listed))
    if (graph := plan.graph) is not None and stream is stream.device.default_stream and not activity.watchers:
        graph.runs_to_wait -= 1  # another stream may be capturing, and a watcher is told of each kernel
        if graph.runs_to_wait < 0 and graph.run(listed, scalars, stream):
            return True
    if not (plan.calls_a_library and may_unlock):
        return _run(plan, listed, scalars, stream, None)
    in_progress.append(progress := Progress(listed))
    try:
        return _run(plan, listed, scalars, stream, progress)
    finally:
        in_progress.remove(progress)


def _overtake(listed: list[Node]) -> bool:
    """Stop the plans of other threads that are computing any of the same nodes, and say whether there were any."""
    pending = {id(node) for node in listed if node.buffer is None}
    rivals = [progress for progress in in_progress if not pending.isdisjoint(progress.nodes)]
    for progress in rivals:
        progress.is_overtaken = True
    return bool(rivals)


def _run(plan: LoadedPlan, listed: list[Node], scalars: list[Any], stream: Stream, progress: Progress | None) -> bool:
    nodes: dict[int, Node] = {slot: listed[slot] for slot in plan.slots}
    buffers: dict[int, Any] = {slot: nodes[slot].buffer for slot in plan.inputs}
    site, may_stop = None, True
    listed.clear()
    with stream:
        for slot in plan.inputs:
            if buffers[slot].stream is not stream:
                stream.claim(buffers[slot])
        for command in plan.commands:
            kind = command.__class__
            if kind is Publish:
                slot, leaf = command
                node, buffer = nodes[slot], buffers[slot]
                buffer.site = node.site or site
                node.op, node.args, node.buffer, node.site = leaf, (), buffer, None
                del node, buffer
                may_stop = True
                continue
            if kind is Free:
                del buffers[command[0]]
                nodes.pop(command[0], None)
                continue
            if may_stop and held_back:
                raise_if_interrupted()
            may_stop = False
            if kind is LoadedLaunch:
                function, geometry, pack_into, block, arguments, used, own_scalars, label, slot, launch = command
                pack_into(block, 0, *[buffers[k].address for k in used], *map(scalars.__getitem__, own_scalars))
                activity.recent_launches.append((label, site := nodes[slot].site))
                if activity.watchers or stream.device in spilling.clocks:
                    with activity.doing("kernel", label, _bytes(launch.traffic, buffers), stream, site):
                        pieces.launch(command, [buffers[k] for k in used], stream)
                else:
                    stream.launch(function, geometry, arguments)
                if plan.is_traced:
                    print(f"numweld: {stream.device.name} runs {label} for {describe(site)}", file=sys.stderr)
            elif kind is Allocate:
                buffers[command.buffer] = stream.allocate(command.nbytes)
            elif kind is Reuse:
                buffers[command.buffer] = buffers[command.donor]
                if command.donor in nodes:
                    forget(nodes.pop(command.donor))
            elif kind is Copy:
                stream.copy(buffers[command.buffer], buffers[command.source])
            else:
                site = nodes[command.buffer].site
                library_calls.run(command, buffers, scalars, stream, site, progress is not None, plan.is_traced)
                if progress is not None and progress.is_overtaken:
                    return False
    return True


def _bytes(traffic: Traffic, buffers: dict[int, Any]) -> int:
    """Windows into one array are buffers of their own. Where they overlap, as a stencil's do, they count once."""
    total, end = float(traffic.written), 0
    reads = [(buffers[slot].address, buffers[slot].nbytes, count) for slot, count in traffic.reads if slot in buffers]
    for start, size, count in sorted(reads):
        total += count * max(0, start + size - max(start, end)) / size
        end = max(end, start + size)
    return round(total)
