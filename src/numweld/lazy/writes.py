"""Write a value into a region of a storage: as a new pending value if the region is large, else in place."""

import functools
from typing import NamedTuple

from numweld import thresholds
from numweld.fusion import moves
from numweld.fusion.moves import Region
from numweld.graph.costs import cost
from numweld.graph.node import STRUCTURAL, Node, Op, op, window
from numweld.graph.scalar import PRIMITIVES
from numweld.lazy import boundaries, liveness, pending
from numweld.lazy.overlaps import Extents, Target
from numweld.lazy.storage import Storage
from numweld.lazy.tape import tape
from numweld.runtime.device import Device, DType
from numweld.runtime.sites import Site


class Update(NamedTuple):
    """How `native/record.c` may make the same write again."""

    op: Op
    needs_pending: bool  # whether a value that is already in memory is better written in place


def write(storage: Storage, shape: Extents, strides: Extents, start: int, new: Node, site: Site) -> Update | None:
    """`strides` are positive, descending and in elements of `new`'s dtype; `start` is in bytes."""
    old, dtype = storage.node or storage.value(), new.op.dtype
    region = shape, strides, start // dtype.itemsize
    if old.op.dtype is dtype and (storage.export is None or not storage.is_shared()):
        if new.op.size == old.op.size:
            is_fresh = new.owner is None and new.buffer is None
            _replace(storage, new if is_fresh else Node(op("copy", dtype, new.op.size, (dtype,)), (new,)), site)
            return None
        is_field = _is_field(old, new, region, storage.device)
        is_large = 2 * new.op.size >= old.op.size or (is_field and old.op.nbytes <= thresholds.IN_THE_CACHE)
        is_pass = is_large or (not _calls_a_routine(new) if is_field else _is_boundary(storage, new, region, site))
        if is_pass and (update := _update(dtype, old.op.size, region)):
            _replace(storage, Node(update, (old, new)), site)
            is_boundary = not is_field and boundaries.is_pass_cheap(old, storage.device)
            return Update(update, not is_large) if is_large or is_boundary else None
    _write_in_place(storage, region, start, new, site)
    return None


def _replace(storage: Storage, node: Node, site: Site) -> None:
    storage.node.owner = None
    storage.small_operations = 0
    pending.attach(storage, node, site)


@functools.lru_cache(1 << 10)
def _update(dtype: DType, size: int, region: Region) -> Op | None:
    return op("update", dtype, size, region) if moves.is_invertible(region) else None


def _is_field(old: Node, new: Node, region: Region, device: Device) -> bool:
    """One such as `f[:, :, k]` shares its cache lines with the other fields, so writing it costs a pass anyway."""
    gap = region[1][-1] if region[1] else 1
    return 1 < gap <= device.most_fields and 2 * gap * new.op.size >= old.op.size


def _is_boundary(storage: Storage, new: Node, region: Region, site: Site) -> bool:
    """A number joins the kernel of the pending value for nothing. Other values may need a pass of their own."""
    is_number = new.op.name == "copy" and new.args[0].__class__ is not Node
    is_cheap = (is_number and storage.node.buffer is None) or boundaries.is_pass_cheap(storage.node, storage.device)
    return is_cheap and boundaries.is_fixed(region, site)


def _calls_a_routine(new: Node) -> bool:
    """Whether it needs `exp` or the like. Several of those side by side leave a kernel short of registers."""
    ops = {node.op for node in liveness.reach([new], set()) if node.op.name not in STRUCTURAL}
    return any(cost(op.name, op.detail, op.dtype) >= PRIMITIVES["exp"] for op in ops)


def _write_in_place(storage: Storage, region: Region, start: int, new: Node, site: Site) -> None:
    shape, strides, _ = region
    dtype, size, unwanted = new.op.dtype, new.op.size, [new] if new.owner is not None else []
    span = 1 + sum([(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)])
    leaf, holder = storage.node, None
    tape.at_once = False

    def run_first(values: list[Node]) -> Node:
        """Gives `new` a storage meanwhile, so that it is on the tape and can be stored if it has to be."""
        nonlocal holder
        if holder is None:
            holder = Storage(storage.device)
            pending.attach(holder, Node(op("copy", dtype, size, (dtype,)), (new,)), site)
        pending.compute(values, unwanted=[holder.node])
        return holder.node

    source = run_first([leaf]) if leaf.buffer is None else new
    part = window(leaf, start, span, dtype)
    assert part.buffer is not None
    first = part.buffer.address
    target = Target(leaf, first, first + part.buffer.nbytes, shape, strides, dtype.itemsize)
    if readers := target.readers([source, *[value for value in tape.live() if value is not source]]):
        if readers[0] is source:
            del readers[0]
            if target.is_read_out_of_turn(source):
                source = run_first([]) if source is new else source
                readers.append(source)
        if readers:
            source = run_first(readers)
    if holder is not None:
        holder.node = source.owner = None
    leaf.notes = None
    node = Node(op("write", dtype, size, (shape, strides, 0)), (part, source))
    node.site = site
    pending.compute([node], unwanted)
    tape.at_once = tape.eager
