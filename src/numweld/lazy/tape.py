"""The tape: which storages have pending values, and which line recorded each operation."""

import weakref
from collections.abc import Callable
from operator import call
from typing import Any

from numweld import thresholds
from numweld._native import config, share_slots
from numweld.graph.node import Node
from numweld.runtime.sites import Site

# The storages of GPUs, which a fork must bring to the host. A WeakSet would run Python code at each death.
on_gpus: set["weakref.ref[Any]"] = set()


def note_if_on_gpu(storage: Any) -> None:
    if not storage.device.is_host and weakref.ref(storage) not in on_gpus:
        on_gpus.add(weakref.ref(storage, on_gpus.discard))


@share_slots
class Tape:
    __slots__ = (
        "at_once",
        "cut",
        "cut_is_final",
        "eager",
        "grown",
        "next_look",
        "owners",
        "sites",
        "small_flushes",
        "stream",
        "uncounted",
        "unread",
    )

    def __init__(self) -> None:
        self.owners: list[Callable[[], Any]] = []  # weak references to storages; `live` drops those that are done
        self.sites: list[Site | None] = []  # one for each unit of pending work
        self.stream: Any = None  # all pending work belongs to one stream
        self.grown = 0  # bytes that have come in or been allocated since the last look at memory
        self.small_flushes = 0  # in a row, with no large array in them
        self.at_once = False  # the next value reads memory that others can change, so it cannot wait
        self.eager = False  # no value waits
        self.unread: dict[Node, Any] | None = None  # see `pending.keeping_unread`
        self.restart(0)

    def live(self) -> list[Node]:
        """The pending values that the program can still read."""
        nodes: dict[Any, None] = {}
        for storage in dict.fromkeys(filter(None, map(call, self.owners))):
            nodes[storage.node] = None
            note_if_on_gpu(storage)  # recording leaves it until now, since most results never live this long
        values = [node for node in nodes if node is not None and node.buffer is None]
        self.owners = [node.owner for node in values]
        return values

    def restart(self, waiting: int) -> None:
        """Begin a new stretch, with about this much work left pending."""
        if waiting <= 0 or len(self.owners) > 2 * thresholds.LAST_CUT:
            waiting = max(waiting, len(self.live()))
        # A little is left out, so that where a loop is cut, and so its plans, do not depend on what ran before it.
        self.uncounted = waiting if waiting < thresholds.FIRST_CUT else 0
        self.sites = [None] * (waiting - self.uncounted)
        self.cut, self.cut_is_final = thresholds.FIRST_CUT, False
        # The length of `sites` at which recording must stop, and see whether it is time to run something.
        self.next_look = 0 if self.grown >= thresholds.LOOK_AT_MEMORY else self.cut


config.tape = tape = Tape()
config.note_if_on_gpu = note_if_on_gpu
