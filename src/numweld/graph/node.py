"""The nodes of pending work.

A node stands for a flat run of elements; shapes appear only in the operations that move elements about.
Its value never changes. When it is computed it turns into a leaf in place, so that every reader sees that.

    operation   args              detail
    leaf        -                 whether its buffer is 16-byte aligned
    window      a leaf            the same; a stretch of the leaf's bytes whose offset is not part of any plan
    empty       -                 -
    position    -                 -                               each element's own index, as int64
    view        source            (shape, strides, offset)
    wrap        source            (shape, source shape, shifts)   source[(i - shift) % extent] on each axis
    update      old, new          (shape, strides, offset)        old, with that region replaced
    gather      source, offsets   (shape, strides, offset)        a view, with offsets added element by element
    reduce      source            (fold, outer, length, inner)
    scan        source            (fold, outer, length, inner)
    call        operands          a `LibraryCall`                 the device's library computes it
    write       a window, new     (shape, strides, offset)        stores into the window; never left pending
    any other   operands          the dtypes that they are cast to; see `formulas`

An operand of an elementwise operation is a node of the same size, or a real scalar that becomes a kernel argument.
"""

from collections.abc import Callable
from typing import Any

import numpy

from numweld import thresholds
from numweld._native import share_slots
from numweld.runtime.device import Buffer, DType
from numweld.runtime.sites import Site

STRUCTURAL = frozenset(
    ["leaf", "window", "empty", "position", "view", "wrap", "update", "gather", "reduce", "scan", "call", "write"]
)

# What an operation counts for on the tape. These end a kernel, so fewer of them make a plan that is slow to build.
_WEIGHTS = {"call": 8, "reduce": 4, "scan": 4}

# The dtypes that kernels handle. Looking one up gives the one object that stands for it everywhere.
FUSABLE: dict[DType, DType] = {
    numpy.dtype(code): numpy.dtype(code)
    for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905
}


@share_slots
class Op:
    """What a node does. Equal operations are one object, so that a plan's key hashes by identity."""

    __slots__ = ("detail", "dtype", "name", "nbytes", "run", "size", "weight")

    def __init__(self, name: str, dtype: DType, size: int, detail: Any) -> None:
        self.name = name
        self.dtype = FUSABLE[dtype]
        self.size = size
        self.detail = detail
        self.nbytes = size * dtype.itemsize
        self.run = run_of(dtype, size)
        self.weight = _WEIGHTS.get(name, 1)
        if name == "call":  # a kernel that reads many results needs them all in memory at once, so few large ones wait
            share = thresholds.FIRST_CUT * min(self.nbytes, thresholds.LOOK_AT_MEMORY) // thresholds.LOOK_AT_MEMORY
            self.weight = max(self.weight, share)


def run_of(dtype: DType, size: int) -> int:
    """One number for `size` elements of `dtype`, which is quick to compare."""
    return size << 5 | FUSABLE[dtype].num


_ops: dict[tuple[Any, ...], Op] = {}


def op(name: str, dtype: DType, size: int, detail: Any = None) -> Op:
    key = name, dtype, size, detail
    found = _ops.get(key)
    if found is None:
        if len(_ops) > 1 << 16:
            _ops.clear()
        found = _ops[key] = Op(*key)
    return found


@share_slots
class Node:
    """`owner` is a weak reference to the one storage whose value this is, if there is one."""

    __slots__ = ("args", "buffer", "notes", "op", "owner", "site")

    def __init__(self, op: Op, args: tuple[Any, ...] = (), buffer: Buffer | None = None) -> None:
        self.op = op
        self.args = args
        self.buffer = buffer
        self.owner: Callable[[], Any] | None = None
        self.site: Site | None = None
        self.notes: dict[Any, Any] | None = None  # what is known of the value; dropped if its buffer is changed


def leaf(buffer: Buffer, dtype: DType) -> Node:
    return Node(op("leaf", dtype, buffer.nbytes // dtype.itemsize, buffer.address % 16 == 0), (), buffer)


def forget(donor: Node) -> None:
    """Pending work may still list a donor without using its elements. It must not find another value's buffer there."""
    donor.op, donor.args, donor.buffer = op("empty", donor.op.dtype, donor.op.size), (), None


def window(source: Node, start: int, size: int, dtype: DType) -> Node:
    """`size` elements of `dtype`, from `start` bytes into the leaf `source`."""
    whole = source.buffer
    assert whole is not None
    part = Buffer(whole.address + start, size * dtype.itemsize, whole, whole.stream)
    return Node(op("window", dtype, size, part.address % 16 == 0), (source,), part)


def cast(node: Node, dtype: DType) -> Node:
    return Node(op("copy", dtype, node.op.size, (FUSABLE[dtype],)), (node,))


def number(value: Any, dtype: DType, size: int) -> Any:
    """A scalar of `dtype` as the operand of a node."""
    if dtype.kind != "c":
        return value
    real = FUSABLE[value.real.dtype]
    return Node(op("complex", dtype, size, (real, real)), (value.real, value.imag))


def filled(value: Any, dtype: DType, size: int) -> Node:
    return Node(op("copy", dtype, size, (dtype,)), (number(value, dtype, size),))
