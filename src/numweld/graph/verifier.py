"""Check a plan before it runs. NUMWELD_VERIFY=1 turns this on, as every test does.

- No buffer is given away or freed while anything can still read it.
- Every value is written exactly once, and before its readers.
- Threads, and the pieces of a cut-up loop, each write only their own elements, and none that another still reads.
- Every access is in bounds.
"""

import numpy

from numweld.graph import printer
from numweld.graph.accesses import Access, Accesses
from numweld.graph.library import Strided
from numweld.graph.plan import Allocate, Call, Command, Copy, Free, Launch, Plan, Publish, Reuse
from numweld.graph.scalar import bits


class InvalidPlan(AssertionError):
    """A fault in numweld's planner. The plan is not run."""


def verify(plan: Plan) -> None:
    state = _State(plan)
    for command in plan.commands:
        try:
            state.run(command)
        except InvalidPlan as fault:
            raise InvalidPlan(f"`{printer.command_text(command)}` {fault}, in this {printer.plan_text(plan)}") from None
    if missing := sorted(set(plan.wanted) - state.published):
        raise InvalidPlan(f"%{missing[0]} is wanted and never published, in this {printer.plan_text(plan)}")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise InvalidPlan(fault)


class _State:
    """What the buffers hold after the commands so far."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._sizes = dict(plan.inputs)  # of the buffers that exist
        self._seen = set(plan.inputs)
        self._written = set(plan.inputs)
        self._donors: dict[int, int] = {}  # by the buffer that has their memory, until that one is written
        self._overwritten: set[int] = set()
        self.published: set[int] = set()

    def run(self, command: Command) -> None:
        match command:
            case Allocate(buffer, nbytes):
                self._create(buffer, nbytes)
            case Reuse(buffer, donor):
                _require(donor not in self._plan.protected, f"gives away %{donor}, which the program can still read")
                self._read(donor)
                _require(donor not in self._donors.values(), f"gives away %{donor} twice")
                self._create(buffer, self._sizes[donor])
                self._donors[buffer] = donor
            case Launch():
                self._launch(command)
            case Call(call, buffer, operands):
                for operand, strided in zip(operands, call.operands if operands else (), strict=True):
                    self._read(operand)
                    self._check_view(operand, strided)
                self._check_view(buffer, call.result)
                _require(self._donors.get(buffer) not in operands, "writes over one of its operands")
                self._read(buffer) if call.routine.in_place else self._write(buffer)
            case Copy(buffer, source):
                self._read(source)
                _require(self._sizes.get(buffer) == self._sizes[source], "copies between buffers of two sizes")
                self._write(buffer)
            case Publish(buffer, leaf):
                self._read(buffer)
                _require(self._sizes[buffer] == leaf.nbytes, "publishes a buffer of the wrong size")
                _require(buffer not in self.published, "publishes it twice")
                self.published.add(buffer)
            case Free(buffer):
                _require(self._sizes.pop(buffer, None) is not None, "frees a buffer that is already gone")

    def _create(self, buffer: int, nbytes: int) -> None:
        _require(buffer not in self._seen, "makes a buffer twice")
        self._seen.add(buffer)
        self._sizes[buffer] = nbytes

    def _read(self, buffer: int) -> None:
        _require(buffer in self._written, f"reads %{buffer} before it is written")
        _require(buffer in self._sizes, f"reads %{buffer} after it was freed")
        _require(buffer not in self._overwritten, f"reads %{buffer} after its memory was reused")

    def _write(self, buffer: int) -> None:
        _require(buffer in self._sizes, f"writes %{buffer}, which does not exist")
        _require(buffer not in self._written, f"writes %{buffer} a second time")
        self._written.add(buffer)
        if buffer in self._donors:
            self._overwritten.add(self._donors.pop(buffer))

    def _check_view(self, buffer: int, strided: Strided) -> None:
        reaches = [(n - 1) * stride for n, stride in zip(strided.shape, strided.strides, strict=True)]
        low = strided.offset + sum(reach for reach in reaches if reach < 0)
        high = strided.offset + sum(reach for reach in reaches if reach > 0) + strided.dtype.itemsize
        _require(low >= 0 and high <= self._sizes.get(buffer, 0), f"is given bytes {low} to {high} of %{buffer}")

    def _launch(self, launch: Launch) -> None:
        kernel, accesses = launch.kernel, Accesses(launch)
        steps, scalars = launch.indices[kernel.integers + kernel.axes], {}
        _require(not kernel.one_step or steps <= kernel.lanes, "has more steps than lanes, and takes only one")
        for buffer, type in zip(launch.buffers, kernel.pointers, strict=True):
            _require(buffer in self._sizes, f"uses %{buffer}, which was freed or never made")
            scalars[buffer] = self._sizes[buffer] * 8 // bits(type)
        for place, (op, type, _, detail) in enumerate(kernel.instructions):
            if op in ("load", "store"):
                buffer, reach = launch.buffers[detail[0] if op == "load" else detail], accesses.reach(place)
                _require(reach and reach[0] >= 0 and reach[1] < scalars[buffer], f"goes out of bounds in %{buffer}")
                if op == "load":
                    self._read(buffer)
            elif type == "index" and accesses.values[place] is not None:
                _require(abs(accesses.values[place]).max() < 1 << kernel.index_bits - 1, "overflows an index")
        stores = accesses.stores()
        for buffer in dict.fromkeys(store.buffer for store in stores):
            own = [store for store in stores if store.buffer == buffer]
            addresses = numpy.sort(numpy.concatenate([store.addresses for store in own]))
            _require((addresses[1:] != addresses[:-1]).all(), f"writes an element of %{buffer} more than once")
            shared = self._donors.get(buffer, buffer)
            if shared in launch.buffers and (shared != buffer or buffer in self._plan.writable):
                loads, fewest = accesses.used_loads(shared), min(scalars[buffer], scalars[shared])
                # Their scalars may differ in size, as the halves of a complex64 and an int64 do.
                own = [x._replace(addresses=x.addresses // (scalars[buffer] // fewest)) for x in own]
                loads = loads and [x._replace(addresses=x.addresses // (scalars[shared] // fewest)) for x in loads]
                _check_ownership(own, loads, shared)
            if buffer not in self._plan.writable:
                is_whole = addresses.size == scalars[buffer] or not accesses.is_exhaustive
                _require(is_whole, f"leaves part of %{buffer} unwritten")
                self._write(buffer)


def _check_ownership(stores: list[Access], loads: list[Access] | None, buffer: int) -> None:
    """Where a kernel writes over an input, each element may be read only by the row, and step, that writes it."""
    fault = f"writes over an element of %{buffer} that another thread or piece still reads"
    if loads is None:
        raise InvalidPlan(fault)
    addresses, rows = (numpy.concatenate(parts) for parts in zip(*[(s.addresses, s.rows) for s in stores], strict=True))
    steps = numpy.concatenate([numpy.full_like(s.rows, -1) if s.steps is None else s.steps for s in stores])
    order = numpy.argsort(addresses)
    for load in loads if addresses.size else ():
        writers = order[numpy.searchsorted(addresses, load.addresses, sorter=order).clip(max=order.size - 1)]
        is_other = rows[writers] != load.rows
        if load.steps is not None:  # a row's loads outside its loop come first, and its stores there come last
            is_other |= (steps[writers] >= 0) & (steps[writers] != load.steps)
        _require(not (is_other & (addresses[writers] == load.addresses)).any(), fault)
