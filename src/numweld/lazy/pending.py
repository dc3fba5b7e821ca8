"""The rules for when pending values are computed.

All pending work belongs to one stream: recording on another first runs what is there. Hold `lock` from `begin`
until the new node is attached. A flush that takes the lock itself lets other threads in during library calls.
"""

import weakref
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from numweld import thresholds
from numweld._native import config, put_on_tape
from numweld.graph.node import Node
from numweld.lazy import cuts, executor, liveness, storing
from numweld.lazy.flush import flush
from numweld.lazy.lock import lock
from numweld.lazy.tape import tape
from numweld.runtime.device import Stream
from numweld.runtime.sites import Site

# Called between two operations when memory has grown, so that higher layers can let go of what they keep alive.
on_growth: list[Callable[[], None]] = []


def begin(stream: Stream) -> None:
    """Get ready to record an operation on `stream`."""
    if len(tape.sites) >= tape.next_look:
        with lock:
            look()
    if tape.stream is not stream:
        compute_all(spare_expansions=tape.stream is not None and tape.stream.device is stream.device)
        tape.stream = stream


def attach(storage: Any, node: Node, site: Site) -> None:
    """Make the new pending `node` the value of `storage`. If it must run at once and cannot, nothing has changed."""
    old = storage.node
    put_on_tape(storage, node, site)
    if tape.unread is not None:
        tape.unread.pop(old, None)
        _note_read(node, tape.unread)
        tape.unread[node] = storage
    if tape.at_once:
        tape.at_once = tape.eager
        try:
            compute([node])
        except BaseException:
            storage.node, node.owner = old, None
            if old is not None:
                old.owner = weakref.ref(storage)
                tape.owners.append(old.owner)
            raise


def _note_read(node: Node, unread: dict[Node, Any]) -> None:
    """Drop the operands of `node`. One that has a site dropped its own when it was attached."""
    for arg in node.args:
        if arg.__class__ is Node:
            unread.pop(arg, None)
            if arg.site is None and arg.buffer is None:
                _note_read(arg, unread)


def look_if_due() -> None:
    if len(tape.sites) >= tape.next_look:
        look()


def look() -> None:
    """Between two operations: free memory if it has grown, and run the tape if it is long enough.

    The caller has the lock. If it has it only once, other threads may run meanwhile.
    """
    tape.next_look = tape.cut
    if tape.grown >= thresholds.LOOK_AT_MEMORY:
        tape.grown = 0
        _release_dead_memory(0, by_net_gain=True)
        for release in on_growth:
            release()
    if len(tape.sites) >= tape.cut and tape.sites[len(tape.sites) // 2] is None:
        _recount()
    if len(tape.sites) >= tape.cut:
        _run_large_calls()
    if len(tape.sites) >= tape.cut and not tape.cut_is_final:
        tape.cut, tape.cut_is_final = cuts.next_cut(tape.sites)
        tape.next_look = tape.cut
    if len(tape.sites) >= tape.cut:
        running = set[int]().union(*[progress.nodes for progress in executor.in_progress])
        _flush_all(storing.can_wait, running)


def compute(targets: list[Node], unwanted: Sequence[Node] = ()) -> None:
    """Turn `targets` into leaves. Held values computed on the way are stored too, but for the `unwanted` ones."""
    with lock:
        flush(targets, unwanted)


def compute_all(spare_expansions: bool) -> None:
    """Compute every pending value; or, to `spare_expansions`, all but those that are better left pending."""
    with lock:
        if not spare_expansions:
            return _flush_all(lambda node: False)
        read = {id(arg) for node in liveness.reach(tape.live(), set()) for arg in node.args}

        def is_spared(node: Node) -> bool:
            """A costly value that nothing has read is a result, and the caller may be timing it."""
            if storing.is_set_aside(node) or storing.is_cheap_expansion(node):
                return True
            return (id(node) in read or storing.spent_on(node) > 0) and storing.can_wait(node)

        _flush_all(is_spared)


def compute_readers(leaf: Node) -> None:
    """Compute the pending values that read `leaf`, which is about to change."""
    if tape.owners:
        compute(liveness.those_reaching(tape.live(), lambda node: node is leaf, lambda node: False))


def make_room(nbytes: int) -> None:
    """Before `nbytes` come in from outside, run the pending values that alone keep more than that alive."""
    tape.grown += nbytes
    if tape.grown >= thresholds.LOOK_AT_MEMORY:
        tape.next_look = 0
        _release_dead_memory(nbytes, by_net_gain=False)


@contextmanager
def keeping_unread() -> Iterator[None]:
    """Keep alive the pending values that nothing reads, so that work whose result is thrown away can still be run."""
    before, tape.unread = tape.unread, {}
    try:
        yield
    finally:
        tape.unread = before


def _flush_all(is_spared: Callable[[Node], bool], running: Container[int] = ()) -> None:
    """`running` has the ids of nodes that another thread is computing, and may be left to."""
    values, most = [node for node in tape.live() if id(node) not in running], thresholds.FIRST_CUT // 2
    spared = set(filter(is_spared, values))
    if len(liveness.reach(spared, set())) > most:
        spared = set(filter(storing.is_set_aside, spared))
    wanted, waiting = [node for node in values if node not in spared], min(len(spared), most)
    del values, spared  # a reference to a node keeps its buffer from being reused
    flush(wanted)
    tape.restart(waiting)


def _recount() -> None:
    """Work that a flush left is still counted after it has died, and would in time cut a loop in a new place."""
    waiting = sum([node.op.weight for node in liveness.reach(tape.live(), set()) if node.site])
    if waiting <= thresholds.FIRST_CUT // 2:
        tape.restart(waiting)


def _run_large_calls() -> None:
    """A library call that fills the tape runs alone. Running all would store the unfinished expression round it."""
    near = [x for node in tape.live() for x in (node, *node.args) if x.__class__ is Node]
    calls = [*dict.fromkeys(x for x in near if x.op.weight >= thresholds.FIRST_CUT)]
    del near  # a reference to a node keeps its buffer from being reused
    if calls and not executor.in_progress:
        flush(calls)


def _release_dead_memory(least: int, by_net_gain: bool) -> None:
    """Run the pending values that keep dead buffers alive, if those are larger than `least` and worth a flush."""
    values = tape.live()
    dead = liveness.dead_leaves(values)
    nbytes, least = sum(node.op.nbytes for node in dead), max(least, thresholds.LOOK_AT_MEMORY)
    if nbytes > least:
        values = liveness.those_reaching(values, dead.__contains__, lambda node: False)
        values = [node for node in values if not storing.can_wait(node)]
        del dead
        if not by_net_gain or nbytes - sum(node.op.nbytes for node in values) > least:
            compute(values)


config.look, config.begin, config.attach = look, begin, attach
