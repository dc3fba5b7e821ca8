"""Lowers a whole loop, pass after pass until the types of its variables stop changing."""

from typing import Any, NamedTuple

from numweld.codegen.llvm import loop_support
from numweld.loops import syntax
from numweld.loops.frames import Frame
from numweld.loops.lower.appends import Append
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.python_calls import PythonCall
from numweld.loops.lower.scopes import Analysis, Input, Inputs, Scope
from numweld.loops.lower.statements import FIRST_EXIT, POLL_PERIOD, Exit, Flow, Statements
from numweld.loops.lower.values import Type, Unsupported
from numweld.loops.references import Reference

ITEMS: Reference = (".items",)  # what the outermost `for` runs over


class Slot(NamedTuple):
    """Where a variable of the frame is in the state: its tag, and its value for each tag from 1 on."""

    tag: int
    options: dict[Type, tuple[int, int]]  # the tag and the offset of each type
    is_live_in: bool


class Program(NamedTuple):
    source: str
    state: bytes  # as it is before any value is put in
    inputs: dict[Reference, Input]
    slots: dict[str, Slot]
    exits: dict[int, Exit]
    refusals: dict[int, Unsupported]
    python_calls: list[PythonCall]
    appends: list[Append]
    has_array_statements: bool


def lower(loop: syntax.Loop, file: str, frame: Frame, items: Any, wraps: bool) -> Program:
    """For the values that the frame has now. Raises `Unsupported`."""
    analysis = Analysis()
    while True:
        out, flow, writers = Emitter(wraps), Flow(), len(analysis.writers)
        inputs = Inputs(out, frame, {ITEMS: items})
        scope = Scope(out, inputs, analysis, frame.assigned, file)
        inputs.outermost = scope
        try:
            Statements(scope, flow).outermost(loop, None if items is None else inputs.value(ITEMS))
        except Unsupported as refusal:
            if _is_stable(out, analysis, writers):
                raise
            refusal.__traceback__ = None
            continue
        finally:
            inputs.forget_values()
        if _is_stable(out, analysis, writers):
            break
    if out.gain < 0:
        raise Unsupported("it is mostly calls of NumPy functions that are not compiled")
    if flow.iterates_over_list and flow.refusals:
        raise next(iter(flow.refusals.values()))  # Python might change the list under the loop
    return _finished(out, scope, flow)


def _is_stable(out: Emitter, analysis: Analysis, writers: int) -> bool:
    """Whether every load has allowed for all the types that its variable was found to take."""
    return writers == len(analysis.writers) and all(
        x.types_read in (None, len(x.findings.types)) for x in out.variables
    )


def _finished(out: Emitter, scope: Scope, flow: Flow) -> Program:
    number = out.local("i32")
    for exit in range(FIRST_EXIT + len(flow.exits)):
        out.start(f"exit{exit}")
        out.store(exit, number, "i32")
        out.jump("leave")
    out.start("leave")
    work = out.field(loop_support.WORK)
    out.store(out.op("add", out.load(work), out.op("sub", POLL_PERIOD, out.load(out.fuel))), work)
    out.end(f"ret i32 {out.load(number, 'i32')}")
    state = bytearray(out.size)
    for offset, value in out.constants.values():
        state[offset : offset + 8] = value.to_bytes(8, "little")
    slots = {
        name: Slot(
            x.tag,
            {kind: (1 + x.findings.types.index(kind), at) for kind, at in x.offsets.items()},
            x.is_live_in,
        )
        for name, x in scope.variables.items()
    }
    exits = {number: exit for exit, number in flow.exits.items()}
    source, calls = loop_support.module(out, out.owners), out.python_calls
    return Program(
        source, bytes(state), scope.inputs.table, slots, exits, flow.refusals, calls, out.appends, out.has_arrays
    )
