"""Write a value into a region of a storage: as a new pending value if the region is large, else in place."""

import math
from collections.abc import Sequence

from numweld.fusion import moves, pending
from numweld.fusion.moves import Region
from numweld.fusion.storage import Storage
from numweld.graph.node import STRUCTURAL, Node, op, window
from numweld.runtime.sites import Site


def write(storage: Storage, shape: Sequence[int], strides: Sequence[int], start: int, new: Node, site: Site) -> None:
    """`strides` are positive, descending and in elements of `new`'s dtype; `start` is in bytes."""
    old, dtype = storage.value(), new.op.dtype
    region = moves.region(shape, strides, start // dtype.itemsize)
    if old.op.dtype is dtype and 2 * new.op.size >= old.op.size and not storage.is_shared():
        replacement = None
        if new.op.size == old.op.size and region[1] in ((), (1,)):
            is_fresh = new.owner is None and new.buffer is None
            replacement = new if is_fresh else Node(op("copy", dtype, new.op.size, (dtype,)), (new,))
        elif moves.is_invertible(region):
            replacement = Node(op("update", dtype, old.op.size, region), (old, new))
        if replacement is not None:
            old.owner = None
            storage.small_operations = 0
            pending.attach(storage, replacement, site)
            return
    _write_in_place(storage, region, start, new, site)


def _write_in_place(storage: Storage, region: Region, start: int, new: Node, site: Site) -> None:
    shape, strides, _ = region
    dtype, unwanted = new.op.dtype, new if new.owner is not None else None
    span = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    # While other work runs, the tape must know that `new` is still needed.
    holder = Storage(storage.device)
    pending.tape.at_once = False
    pending.attach(holder, Node(op("copy", dtype, new.op.size, (dtype,)), (new,)), site)
    new = holder.node
    pending.compute([storage.node], unwanted=new)
    leaf = storage.node
    target = window(leaf, start, span, dtype)
    assert target.buffer is not None
    first, last = target.buffer.address, target.buffer.address + target.buffer.nbytes
    readers = pending.readers(pending.live(), leaf, first, last)
    if new in readers and _reads_only_own_elements(new, leaf, first, last, region):
        readers.remove(new)
    pending.compute(readers, unwanted=new)
    holder.node = new.owner = leaf.notes = None
    node = Node(op("write", dtype, math.prod(shape), (shape, strides, 0)), (target, new))
    node.site = site
    pending.compute([node], unwanted)
    pending.tape.at_once = pending.tape.eager


def _reads_only_own_elements(new: Node, leaf: Node, first: int, last: int, region: Region) -> bool:
    """Whether each element of `new` needs, of the bytes being written, only those that it replaces."""
    cone, others = [new], []
    seen = {new}
    for node in cone:
        if node.op.name not in STRUCTURAL:
            fresh = [arg for arg in node.args if arg.__class__ is Node and arg not in seen]
            seen.update(fresh)
            cone += fresh
            continue
        source, view = (node.args[0], node.op.detail) if node.op.name == "view" else (node, None)
        shape, strides, offset = view or moves.region([node.op.size], [1], 0)
        itemsize = node.op.dtype.itemsize
        same = source.buffer is not None and source.buffer.address + offset * itemsize == first
        if not (same and (shape, strides) == region[:2] and itemsize == new.op.dtype.itemsize):
            others.append(node)
    return not pending.readers(others, leaf, first, last)
