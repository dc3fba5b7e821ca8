"""Run a plan of short kernels in one launch, as a CUDA graph, once it has repeated.

All its buffers are allocated first and its values published last, so it runs whole or not at all.
"""

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numweld import thresholds
from numweld.errors import OutOfMemoryError
from numweld.graph.node import Node, Op, forget
from numweld.graph.plan import Allocate, Call, Copy, Launch, Plan, Publish, Reuse
from numweld.runtime import activity
from numweld.runtime.device import KernelGraph, Stream

_MOST_INSTANCES = 4  # the pool gives a loop the same few sets of addresses in turn


def suits(plan: Plan, traffic: Sequence[int], allocates: int) -> bool:
    """Whether launching its kernels, which each move the bytes in `traffic`, takes longer than running them."""
    is_short = len(traffic) >= thresholds.FEWEST_IN_A_GRAPH and sum(traffic) <= thresholds.SHORT_KERNEL * len(traffic)
    return is_short and allocates <= thresholds.GRAPH_MEMORY and {Call, Copy}.isdisjoint(map(type, plan.commands))


class _Instance(NamedTuple):
    """A graph, with the arguments that it now has: all together, and for each kernel."""

    graph: KernelGraph
    arguments: bytes
    blocks: list[bytes]


class GraphPlan:
    """A `place` numbers a buffer's memory: first the inputs, and then what is allocated."""

    def __init__(self, plan: Plan, loaded: Sequence[Any]) -> None:
        """`loaded` has the plan's launches as `plan_cache` loads them."""
        self.runs_to_wait: float = thresholds.WORTH_A_GRAPH
        self._inputs, self._launches = tuple(plan.inputs), loaded
        self._sizes = [command.nbytes for command in plan.commands if isinstance(command, Allocate)]
        self._published: dict[int, tuple[int, Op]] = {}  # by slot: its place, and the leaf that it becomes
        self._donors: list[int] = []
        self._instances: dict[tuple[int, ...], _Instance] = {}  # by the addresses; the longest unused comes first
        places = {slot: place for place, slot in enumerate(self._inputs)}
        fresh = iter(range(len(places), count := len(places) + len(self._sizes)))
        taken: list[list[int]] = []  # by each launch, from the addresses followed by the scalars
        for command in plan.commands:
            if isinstance(command, Allocate):
                places[command.buffer] = next(fresh)
            elif isinstance(command, Reuse):
                places[command.buffer] = places[command.donor]
                self._published.pop(command.donor, None)  # nothing outlives the plan that could read it
                if command.donor in self._inputs:
                    self._donors.append(command.donor)
            elif isinstance(command, Publish):
                self._published[command[0]] = places[command[0]], command[1]
            elif isinstance(command, Launch):
                taken.append([*map(places.__getitem__, command.buffers), *(count + k for k in command.scalars)])
        self._pickers = list(map(_picker, taken))
        self._pick_all = _picker([k for own in taken for k in own])
        formats = [command.kernel.changing_format() for command in plan.commands if isinstance(command, Launch)]
        self._pack_all = struct.Struct("".join(formats)).pack

    def run(self, nodes: list[Node], scalars: list[Any], stream: Stream) -> bool:
        """False if the plan must run step by step after all. Nothing has changed then."""
        buffers: list[Any] = [nodes[slot].buffer for slot in self._inputs]
        with stream:
            for buffer in buffers:
                if buffer.stream is not stream:
                    stream.claim(buffer)
            try:
                buffers += [stream.allocate(nbytes) for nbytes in self._sizes]
                graph = self._graph_for(tuple([buffer.address for buffer in buffers]), scalars, stream)
            except (OutOfMemoryError, MemoryError):
                self.runs_to_wait = float("inf")
                return False
            graph.launch(stream)
        recent = self._launches[-activity.RECENT_LAUNCHES :]
        activity.recent_launches.extend([(launch.label, nodes[launch.slot].site) for launch in recent])
        for slot, (place, leaf) in self._published.items():
            node, buffer = nodes[slot], buffers[place]
            buffer.site = node.site or buffer.site
            node.op, node.args, node.buffer, node.site = leaf, (), buffer, None
        for slot in self._donors:
            forget(nodes[slot])
        nodes.clear()
        return True

    def _graph_for(self, addresses: tuple[int, ...], scalars: list[Any], stream: Stream) -> KernelGraph:
        values, instances = [*addresses, *scalars], self._instances
        arguments, instance = self._pack_all(*self._pick_all(values)), instances.pop(addresses, None)
        if instance is None and len(instances) >= _MOST_INSTANCES:
            instance = instances.pop(next(iter(instances)))
        if instance is None or instance.arguments != arguments:
            for launch, pick in zip(self._launches, self._pickers, strict=True):
                launch.pack_into(launch.block, 0, *pick(values))
            blocks = [bytes(launch.block) for launch in self._launches]
            if instance is None:
                graph = stream.device.new_graph(
                    [(x.function, x.geometry, x.block, x.arguments) for x in self._launches]
                )
            else:
                graph = instance.graph
                for number, block in enumerate(blocks):
                    if block != instance.blocks[number]:
                        graph.update(number)
            instance = _Instance(graph, arguments, blocks)
        instances[addresses] = instance
        return instance.graph


def _picker(places: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    return operator.itemgetter(*places) if len(places) > 1 else operator.itemgetter(slice(places[0], places[0] + 1))
