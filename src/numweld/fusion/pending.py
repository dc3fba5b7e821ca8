"""The tape of pending values, and the rules for when they are computed.

All pending work belongs to one stream: recording on another first runs what is there. Hold `lock` from `begin`
until the new node is attached. In between, build only on the nodes of arrays that the caller keeps alive, since
a buffer that no array or attached node can reach may be written over.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import call
from typing import Any

from numweld.errors import OutOfMemoryError
from numweld.fusion import company, cuts, execute
from numweld.graph.node import Node
from numweld.runtime import selection
from numweld.runtime.device import Stream
from numweld.runtime.sites import Site

_LOOK_AT_MEMORY_EVERY = 1 << 24  # bytes brought in from outside

lock = threading.RLock()


class _Tape:
    __slots__ = ("at_once", "brought_in", "cut", "cut_is_final", "eager", "owners", "sites", "stream", "unread")

    def __init__(self) -> None:
        self.owners: list[Callable[[], Any]] = []  # weak references to storages
        self.sites: list[Site | None] = []  # one for each pending operation
        self.stream: Any = None
        self.cut, self.cut_is_final = cuts.FIRST_LOOK, False
        self.brought_in = 0
        self.at_once = False  # the next value reads memory that others can change, so it cannot wait
        self.eager = False  # no value waits
        self.unread: dict[Node, Any] | None = None  # see `keeping_unread`


tape = _Tape()


def begin(stream: Stream) -> None:
    """Get ready to record an operation on `stream`."""
    if tape.stream is not stream:
        compute_all(spare_expansions=tape.stream is not None and tape.stream.device is stream.device)
        tape.stream = stream
    elif len(tape.sites) >= tape.cut:
        if not tape.cut_is_final:
            tape.cut, tape.cut_is_final = cuts.next_cut(tape.sites)
        if len(tape.sites) >= tape.cut:
            compute_all(spare_expansions=True)


def attach(storage: Any, node: Node, site: Site) -> None:
    """Make the new pending `node` the value of `storage`."""
    storage.node = node
    node.site = site
    node.owner = owner = weakref.ref(storage)
    tape.owners.append(owner)
    tape.sites.append(site)
    if tape.unread is not None:
        read = set(company.reach([node], set()))
        tape.unread = {n: s for n, s in tape.unread.items() if n.buffer is None and n not in read} | {node: storage}
    if tape.at_once:
        tape.at_once = tape.eager
        compute([node])


@contextmanager
def keeping_unread() -> Iterator[None]:
    """Keep alive the pending values that nothing reads, so that work whose result is thrown away can still be run."""
    before, tape.unread = tape.unread, {}
    try:
        yield
    finally:
        tape.unread = before


def live() -> list[Node]:
    """The pending values that the program can still read."""
    nodes = dict.fromkeys([storage.node for storage in filter(None, map(call, tape.owners))])
    return [node for node in nodes if node is not None and node.buffer is None]


def compute(targets: list[Node], unwanted: Node | None = None) -> None:
    """Turn `targets` into leaves. Held values computed on the way are stored too, but for the `unwanted` one."""
    with lock:
        wanted = [node for node in dict.fromkeys(targets) if node.buffer is None]
        if not wanted:
            return
        listing, chosen = execute.Listing(), set(wanted)
        listing.add(wanted)
        others = [node for node in live() if node not in chosen]
        if others:
            candidates = [node for node in others if node is not unwanted and not company.can_wait(node)]
            listing.add(company.companions(listing, candidates))
            wanted += [node for node in candidates if node in listing.slots]
            chosen.update(wanted)
            others = [node for node in others if node not in chosen]
            del candidates
        slots = listing.slots
        remaining = company.reach(others, chosen)
        kept = {slots[node] for node in remaining if node in slots}
        kept.update([slots[node] for node in listing.leaves if node.owner is not None and node.owner() is not None])
        places, waiting = [slots[node] for node in wanted], sum(node.buffer is None for node in remaining)
        del wanted, chosen, remaining, slots
        if tape.unread:
            tape.unread = {node: storage for node, storage in tape.unread.items() if node in others}
        try:
            execute.run(listing, places, sorted(kept), tape.stream)
        except OutOfMemoryError:
            company.set_aside([*targets, *(node for node in live() if node not in others)])
            raise
        _restart(others, waiting)


def compute_all(spare_expansions: bool) -> None:
    """Compute every pending value; or, to `spare_expansions`, all but those that are better left pending."""
    with lock:
        values = live()
        spared = {node for node in values if company.can_wait(node)} if spare_expansions else set()
        if len(company.reach(spared, set())) > cuts.FIRST_LOOK // 2:
            spared = {node for node in spared if company.is_set_aside(node)}
        wanted = [node for node in values if node not in spared]
        del values
        compute(wanted)
        _restart(live(), min(len(spared), cuts.FIRST_LOOK // 2))


def compute_readers(leaf: Node, start: int = 0, stop: float = float("inf")) -> None:
    """Compute the pending values that read a range of addresses in `leaf`, which is about to change."""
    if tape.owners:
        compute(readers(live(), leaf, start, stop))


def readers(values: list[Node], leaf: Node, start: int, stop: float) -> list[Node]:
    def is_elsewhere(node: Node) -> bool:
        buffer = node.buffer
        return buffer is not None and not (buffer.address < stop and start < buffer.address + buffer.nbytes)

    return company.those_reaching(values, lambda node: node is leaf, is_elsewhere)


def make_room(nbytes: int) -> None:
    """Before `nbytes` come in from outside, run the pending values that alone keep more than that alive."""
    tape.brought_in += nbytes
    if tape.brought_in < _LOOK_AT_MEMORY_EVERY:
        return
    tape.brought_in = 0
    values = live()
    dead = {n for n in company.reach(values, set()) if n.op.name == "leaf" and not company.is_held(n)}
    if sum(node.op.nbytes for node in dead) > max(nbytes, _LOOK_AT_MEMORY_EVERY):
        values = company.those_reaching(values, dead.__contains__, lambda node: False)
        del dead
        compute([node for node in values if not company.can_wait(node)])


def _restart(values: list[Node], operations: int) -> None:
    tape.owners = [node.owner for node in values if node.owner is not None and node.buffer is None]
    tape.sites = [None] * operations
    tape.cut, tape.cut_is_final = cuts.FIRST_LOOK, False


def _forget_gpu_work() -> None:
    """A forked child cannot run its parent's GPU work, and must not try to when it records its own."""
    lock.release()
    if tape.stream is not None and not tape.stream.device.is_host:
        tape.stream = selection.device_named("cpu").default_stream
        _restart([], 0)


os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_forget_gpu_work)
