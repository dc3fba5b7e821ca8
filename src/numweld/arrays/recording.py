"""Record one operation from its recipe. This is the warm path, so it builds its objects in place, without calls."""

from collections.abc import Sequence
from sys import _getframe
from typing import Any

from numweld.arrays.array import Array, Declined, blank, ndarray, no_mirror
from numweld.arrays.forms import Form, Way
from numweld.arrays.mode import error_state, mode
from numweld.arrays.reading import read
from numweld.fusion import writes
from numweld.fusion.pending import attach, begin, lock, tape
from numweld.fusion.storage import Storage
from numweld.graph.node import Node, Op, op
from numweld.runtime.device import Device
from numweld.runtime.selection import current
from numweld.runtime.sites import Site, user_site, users_files

_new: Any = object.__new__


class Recipe:
    """An operation on operands of known forms. Each has a Way, or a function that converts a scalar."""

    __slots__ = ("form", "lead", "op", "ways")

    def __init__(self, op: Op, form: Form, ways: Sequence[Any]) -> None:
        self.op = op
        self.form = form  # of the result
        self.ways = tuple(enumerate(ways))
        self.lead = next((place for place, way in self.ways if way.__class__ is Way), None)


def record(
    recipe: Recipe, operands: Sequence[Any], out: Any = None, device: Device | None = None, depth: int = 2
) -> Any:
    """The result as a new array, or written to `out`. The user's frame is most often `depth` frames up.

    Given a `device`, every array must be at home there. Otherwise the answer is None unless the case is plain.
    """
    with lock:
        is_trial = device is None
        if device is None:
            storage = (out if recipe.lead is None else operands[recipe.lead])._storage
            device, node = storage.device, storage.node
            if node is None or (recipe.op.size < mode.small and node.buffer) or error_state() is not mode.calm:
                return None
            if out is not None and (out._storage.node is None or out._storage.device is not device):
                return None
        stream = current.streams.get(device) or device.default_stream
        if tape.stream is not stream or len(tape.sites) >= tape.cut:
            begin(stream)
        args = []
        for place, way in recipe.ways:
            x = operands[place]
            if way.__class__ is Way:
                storage = x._storage
                node = storage.node
                if node is None or storage.device is not device:
                    if is_trial:
                        return None
                elif node.op.run == way.run and storage.export is None:
                    args.append(node)
                    continue
                args.append(read(x, way))
            elif way is None:
                args.append(x)
            else:
                try:
                    args.append(way(x))
                except OverflowError:
                    if is_trial:
                        return None
                    raise Declined from None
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
        if out is not None:
            store(out, node, site)
            return out
        storage = _new(Storage)
        storage.device = device
        storage.host = storage.mirrors = storage.export = storage.parked = None
        storage.small_operations = 0
        attach(storage, node, site)
    x = blank(ndarray)
    x._host = x._base = None
    x._storage = storage
    x._form = recipe.form
    x._offset = 0
    x._mirror = no_mirror
    return x


def store(target: Array, node: Node, site: Site) -> None:
    """Write a node, made along the target's own walk, into a target that is at home."""
    form = target._form
    way = form.way or form.own_way()
    if node.op.dtype is not form.dtype:
        node = Node(op("copy", form.dtype, form.size, (form.dtype,)), (node,))
    writes.write(target._storage, way.shape, way.strides, target._offset + way.shift * form.itemsize, node, site)
