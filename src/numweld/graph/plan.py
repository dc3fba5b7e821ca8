"""A plan: a flat list of commands over numbered buffers, which computes some nodes of one graph.

A buffer that holds a node's value has the number of that node's slot. Higher numbers are scratch.
"""

from typing import NamedTuple

from numweld.graph.kernel import Kernel
from numweld.graph.library import LibraryCall
from numweld.graph.node import Op
from numweld.runtime.device import Geometry


class Allocate(NamedTuple):
    buffer: int
    nbytes: int


class Reuse(NamedTuple):
    """`buffer` takes over the memory of `donor`, which may be read until the first command that writes `buffer`."""

    buffer: int
    donor: int


class Traffic(NamedTuple):
    """The bytes that a kernel reads from each buffer, and all that it writes."""

    reads: tuple[tuple[int, int], ...]
    written: int


class Launch(NamedTuple):
    kernel: Kernel
    geometry: Geometry
    buffers: tuple[int, ...]  # one for each of the kernel's pointers
    scalars: tuple[int, ...]  # places among the graph's scalars
    indices: tuple[int, ...]
    traffic: Traffic = Traffic((), 0)
    label: str = ""
    slot: int = -1  # the node whose line it is shown under


class Call(NamedTuple):
    call: LibraryCall
    buffer: int  # of the result
    operands: tuple[int, ...]
    scalars: tuple[int, ...]


class Copy(NamedTuple):
    buffer: int
    source: int


class Publish(NamedTuple):
    """The node in this slot becomes a leaf. A plan that stops between two steps has then lost nothing."""

    buffer: int
    leaf: Op


class Free(NamedTuple):
    """The plan is done with the buffer. Its memory goes unless a published node that is still in use has it."""

    buffer: int


Command = Allocate | Reuse | Launch | Call | Copy | Publish | Free


class Plan(NamedTuple):
    inputs: dict[int, int]  # the bytes in each buffer that exists beforehand
    wanted: tuple[int, ...]  # what it must publish
    protected: frozenset[int]  # buffers whose memory must never be reused
    writable: frozenset[int]  # inputs that an assignment changes in place
    commands: tuple[Command, ...]
