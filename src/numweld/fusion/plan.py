"""A plan: the compiled launches for one graph structure, and which buffers each takes, reuses and frees."""

import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numweld.codegen.targets import backend_for
from numweld.fusion import index as ix
from numweld.fusion.describe import Launch
from numweld.fusion.lower import Lowering
from numweld.fusion.partition import partition
from numweld.fusion.terms import Term, from_key
from numweld.fusion.trace import Trace
from numweld.graph.node import Op, op
from numweld.runtime.device import Device, Geometry


class Call(NamedTuple):
    """A launch, with the indices already in its argument block."""

    function: Any
    geometry: Geometry
    pack_into: Callable[..., None]
    block: Any
    arguments: Any
    pointers: list[int]  # slots
    scalars: list[int]
    label: str
    nbytes: int  # the sizes of the buffers that it touches


class Step(NamedTuple):
    """The launches that compute some outputs together."""

    fresh: list[tuple[int, int]]  # slot and bytes
    reused: list[tuple[int, int]]  # slot, and the slot of the dead input whose buffer it takes
    outputs: list[tuple[int, Op]]  # slot, and the leaf that it becomes
    calls: list[Call]
    finished: list[int]  # slots that no later step needs
    named_after: int  # the slot whose line is shown for it


class Plan(NamedTuple):
    inputs: list[int]
    steps: list[Step]


def make_plan(device: Device, structure: Sequence[Op | int], wanted: Sequence[int], kept: Sequence[int]) -> Plan:
    """Plan to store the `wanted` slots. Only buffers that are neither those nor `kept` may be written over."""
    backend, terms = backend_for(device), from_key(structure)
    traces = partition([terms[slot] for slot in wanted], backend)
    slots = itertools.count(len(terms))
    lowerings = [Lowering(trace, backend, slots) for trace in traces]
    functions = iter(backend.functions([launch.kernel for low in lowerings for launch in low.launches]))

    last_use = {term.slot: number for number, trace in enumerate(traces) for term in trace.loaded}
    windowed = {term.sources[0].slot for term in terms if term.name == "window"}
    protected = {*wanted, *kept, *windowed}
    steps = []
    for number, (trace, lowering) in enumerate(zip(traces, lowerings, strict=True)):
        outputs = [term for term in (*trace.outputs, *trace.folded) if term.name != "write"]
        ending = [term for term in trace.loaded if last_use[term.slot] == number]
        donors = _donors(trace, lowering, [term for term in ending if term.slot not in protected])
        label = _label(trace)
        steps.append(
            Step(
                fresh=[(t.slot, _nbytes(t)) for t in (*outputs, *lowering.scratch) if t not in donors],
                reused=[(term.slot, donor.slot) for term, donor in donors.items()],
                outputs=[(term.slot, op("leaf", term.dtype, term.size, True)) for term in outputs],
                calls=[_call(device, next(functions), launch, label) for launch in lowering.launches],
                finished=[t.slot for t in (*ending, *lowering.scratch, *outputs) if last_use.get(t.slot, 0) <= number],
                named_after=trace.roots[0].slot,
            )
        )
    return Plan([term.slot for term in terms if term.in_memory], steps)


def _nbytes(term: Term) -> int:
    return term.size * term.dtype.itemsize


def _donors(trace: Trace, lowering: Lowering, dead: list[Term]) -> dict[Term, Term]:
    """Pair outputs with dead inputs whose elements are each read only by the thread that overwrites them."""
    read_at = {
        t: {ix.substitute(index) for index in trace.accesses[t]} for t in dead if t.name != "window" and t.aligned
    }
    found = {}
    for output, index in trace.outputs.items():
        if lowering.placement.is_shared_by_pieces(index):
            continue  # one piece would overwrite the input while the others still need it
        for donor, indices in read_at.items():
            alike = (donor.size, donor.dtype.itemsize) == (output.size, output.dtype.itemsize)
            if alike and indices == {index} and output.name != "write":
                found[output] = donor
                del read_at[donor]
                break
    return found


def _call(device: Device, function: Any, launch: Launch, label: str) -> Call:
    kernel, indices = launch.kernel, struct.Struct(f"{len(launch.indices)}{launch.kernel.index_code()}")
    block, arguments = device.argument_block(kernel.offset_of_indices() + indices.size)
    indices.pack_into(block, kernel.offset_of_indices(), *launch.indices)
    pack_into = struct.Struct(kernel.changing_format()).pack_into
    pointers, nbytes = [term.slot for term in launch.pointers], sum(map(_nbytes, launch.pointers))
    return Call(function, launch.geometry, pack_into, block, arguments, pointers, launch.scalars, label, nbytes)


def _label(trace: Trace) -> str:
    """A few of the kernel's operations, the costliest first."""
    terms = sorted([*trace.folded, *trace.computed], key=lambda term: -term.cost)
    names = [
        f"{t.detail[0]}.reduce" if t.name == "reduce" else t.detail[0] if t.name == "scan" else t.name for t in terms
    ]
    distinct = [name for name in dict.fromkeys(names) if name != "view"] or ["copy"]
    return ", ".join(distinct[:3]) + (f" and {len(distinct) - 3} more" if len(distinct) > 3 else "")
