"""A loop as compiled for one set of types: the test that a frame's values suit it, and their way in and out."""

from types import FunctionType, MethodType
from typing import Any

from numweld.loops import references, signatures
from numweld.loops.frames import Frame
from numweld.loops.lower.draws import GeneratorType
from numweld.loops.lower.program import ITEMS, Program
from numweld.loops.lower.scopes import is_storable
from numweld.loops.lower.variables import POSITION
from numweld.loops.references import Reference
from numweld.loops.running import Run
from numweld.loops.sequences import Combined

Values = dict[Reference, Any]


class Version:
    def __init__(self, program: Program, wraps: bool) -> None:
        self.program, self.wraps = program, wraps
        self.function: Any = None  # until it has been compiled
        self.job: Any = None  # the process that was started to compile it, if any
        self._settled: dict[Reference, tuple[Any, Any]] = {}  # modules and functions that have matched, unwrapped too
        self.entry_cost = 1500 + 350 * (len(program.inputs) + len(program.slots))  # in units of work
        self._read = {name: slot for name, slot in program.slots.items() if slot.is_live_in}
        self._written = [  # where each variable's tag is, and the offset and type of its value for each tag
            (name, slot.tag, {tag: (offset, kind) for kind, (tag, offset) in slot.options.items()})
            for name, slot in program.slots.items()
        ]

    def match(self, frame: Frame, items: Any) -> Values | None:
        """The inputs, if they and the variables have the types that this version was made for."""
        found: Values = {}
        for reference, expected in self.program.inputs.items():
            value = items if reference is ITEMS else references.follow(reference, frame, found)
            if type(value) is not expected.signature:  # as it is for most numbers, and a list that is appended to
                seen = self._settled.get(reference)
                if seen and seen[0] is value:
                    value = seen[1]
                elif signatures.signature_of(native := signatures.native(value)) == expected.signature:
                    is_users = native is value and type(value) in (FunctionType, MethodType)  # its code may change
                    if signatures.is_static(native) and not is_users:
                        self._settled[reference] = value, native
                    value = native
                else:
                    return None
            elif type(value) is int and not signatures.type_of(value):
                return None
            found[reference] = value
        for name, slot in self._read.items():
            kind = signatures.type_of(frame.read(name))
            if kind and kind not in slot.options and is_storable(kind):
                return None
        return found

    def put(self, run: Run, frame: Frame, found: Values) -> None:
        """A variable that holds anything else keeps the tag 0, and Python takes over if the loop reads it."""
        run.marshal.growing = [found[append.target] for append in self.program.appends]
        for reference, (_, kind, offset) in self.program.inputs.items():
            if type(kind) is GeneratorType:
                run.put_generator(offset, found[reference])
            elif kind:
                run.marshal.put(run.state, offset, kind, found[reference])
        for name, slot in self._read.items():
            kind = signatures.type_of(value := frame.read(name))
            if kind in slot.options:
                run.state[slot.tag], offset = slot.options[kind]
                run.marshal.put(run.state, offset, kind, value)

    def take(self, run: Run, rests: list[str]) -> tuple[dict[str, Any], list[Combined]]:
        """The variables that the loop has assigned, and the items that these inner loops have yet to take."""
        state = run.state
        places = {
            name: options[state[tag]]
            for name, tag, options in self._written
            if state[tag + 1] and (name[0] != "." or name in rests)
        }
        values = run.marshal.take_all(state, places)
        return values, [_rest(values.pop(name), run.word(self.program.slots[name].tag + POSITION)) for name in rests]


def _rest(items: Any, position: int) -> Combined:
    if type(items) is Combined:
        return Combined(items.kind, items.parts, position)
    return Combined("rest", (tuple(items) if type(items) is list else items,), position)
