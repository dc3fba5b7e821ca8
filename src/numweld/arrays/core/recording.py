"""Record one operation from its recipe. This is the warm path, so it builds its objects in place, without calls."""

from collections.abc import Callable, Sequence
from sys import _getframe
from typing import Any

from numweld.arrays.core.array import NO_HOST_VIEW, Array, blank, classes
from numweld.arrays.core.config import config, error_state
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.layouts import Access, Layout
from numweld.arrays.core.reading import read
from numweld.graph.node import Node, Op, op
from numweld.lazy import writes
from numweld.lazy.lock import held_back, raw_lock, run_handlers
from numweld.lazy.pending import attach, begin, look
from numweld.lazy.storage import Storage
from numweld.lazy.tape import tape
from numweld.runtime.device import Device
from numweld.runtime.selection import current
from numweld.runtime.sites import Site, user_site, users_files

_new: Any = object.__new__
Then = Callable[[Node], Node]


class Recipe:
    """An operation on operands of known layouts. Each has an Access, or a function that converts a scalar.

    `then` builds the nodes that follow it, if the result needs more. `size` is what the policy takes for its size.
    """

    __slots__ = ("accesses", "layout", "lead", "op", "size", "then")

    def __init__(
        self, op: Op, layout: Layout, accesses: Sequence[Any], then: Then | None = None, size: int = 0
    ) -> None:
        self.op = op
        self.layout = layout  # of the result
        self.accesses = tuple(enumerate(accesses))
        self.lead = next((place for place, access in self.accesses if access.__class__ is Access), None)
        self.then = then
        self.size = size or op.size


def record(
    recipe: Recipe, operands: Sequence[Any], out: Any = None, device: Device | None = None, depth: int = 2
) -> Any:
    """The result as a new array, or written to `out`. The user's frame is most often `depth` frames up.

    Given a `device`, every array must be at home there. Otherwise the answer is None unless the case is plain.
    """
    raw_lock.acquire()  # `with lock`, without its call of Python code
    try:
        is_trial = device is None
        if device is None:
            storage = (out if recipe.lead is None else operands[recipe.lead])._storage
            device, node = storage.device, storage.node
            if (
                node is None
                or (recipe.size < config.small and node.buffer)
                or error_state() is not config.unchecked_errstate
            ):
                return None
            if out is not None and (out._storage.node is None or out._storage.device is not device):
                return None
        if len(tape.sites) >= tape.next_look:
            look()
        stream = current.streams.get(device) or device.default_stream
        if tape.stream is not stream:
            begin(stream)
        args = []
        for place, access in recipe.accesses:
            x = operands[place]
            if access.__class__ is Access:
                storage = x._storage
                node = storage.node
                if node is None or storage.device is not device:
                    if is_trial:
                        return None
                elif node.op.run == access.run and storage.export is None:
                    args.append(node)
                    continue
                if is_trial and recipe.op.name == "call":  # the library can read a part of an array where it lies
                    return None
                if is_trial and recipe.then is not None and access.flat and device.is_host:
                    return None  # a slice with the layout of a whole matrix, and the policy treats the two differently
                args.append(read(x, access))
            elif access is None:
                args.append(x)
            else:
                try:
                    args.append(access(x))
                except OverflowError:
                    if is_trial:
                        return None
                    raise Declined("a scalar does not fit the dtype of the operation") from None
        node = _new(Node)
        node.op = recipe.op
        node.args = tuple(args)
        node.buffer = node.notes = node.owner = node.site = None
        try:
            frame = _getframe(depth)
        except ValueError:  # called from C, as a thread's or an exit handler's whole body
            frame, depth = _getframe(), 0
        code = frame.f_code
        site = (code, frame.f_lasti) if code.co_filename in users_files else user_site(depth + 1)
        if recipe.then is not None:
            node.site = site
            tape.sites += [site] * node.op.weight
            node = recipe.then(node)
        if out is not None:
            store(out, node, site)
            return out
        storage = _new(Storage)
        storage.device = device
        storage.node = storage.host = storage.host_views = storage.export = storage.parked = None
        storage.small_operations = 0
        attach(storage, node, site)
    finally:
        raw_lock.release()
        if held_back:
            run_handlers()
    x = blank(classes.ndarray)
    x._host = x._base = x._views = None
    x._storage = storage
    x._layout = recipe.layout
    x._offset = 0
    x._host_view = NO_HOST_VIEW
    return x


def store(target: Array, node: Node, site: Site) -> None:
    """Write a node, made in the target's own loop order, into a target that is at home."""
    layout = target._layout
    access = layout.access or layout.own_access()
    if node.op.dtype is not layout.dtype:
        node = Node(op("copy", layout.dtype, layout.size, (layout.dtype,)), (node,))
    writes.write(
        target._storage, access.shape, access.strides, target._offset + access.shift * layout.itemsize, node, site
    )
