"""Names: the variables that a loop or an inlined function assigns, and the inputs that it only reads."""

import ast
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any, NamedTuple

from numweld.loops import references, signatures, syntax
from numweld.loops.frames import UNBOUND, Frame
from numweld.loops.lower import draws, equivalents, variables
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import Choice, Group, Known, Scalar, Type, Unsupported, Value, View, described, width
from numweld.loops.lower.variables import Findings, Join, Variable
from numweld.loops.references import Alias, Reference


class Input(NamedTuple):
    """What a reference must lead to for the code to be valid. Numbers, arrays and generators are put at `offset`."""

    signature: Any
    type: Type | None
    offset: int


class Inputs:
    """The values from outside a loop that one pass over it has used, in the order in which they can be followed."""

    outermost: "Scope"

    def __init__(self, out: Emitter, frame: Frame, given: dict[Reference, Any]) -> None:
        self._out, self.frame, self._found = out, frame, dict(given)
        self.table: dict[Reference, Input] = {}
        self._values: dict[Reference, Value] = {}

    def _follow(self, reference: Reference) -> Any:
        if reference not in self._found:
            self._found[reference] = signatures.native(references.follow(reference, self.frame, self._found))
        return self._found[reference]

    def value(self, reference: Reference) -> Value:
        if reference not in self._values:
            if reference in self.table:
                raise Unsupported("it reads a list that it appends to")
            found = self._follow(reference)
            kind = signatures.type_of(found)
            offset = self._out.reserve(width(kind)) if kind else 0
            self.table[reference] = Input(signatures.signature_of(found), kind, offset)
            self._values[reference] = self._loaded(kind, offset, found) if kind else Known(found, reference)
        value = self._values[reference]
        if isinstance(value, Known) and isinstance(value.value, Alias):
            return self.outermost.load(value.value.name)
        if isinstance(value, Known) and value.value is UNBOUND:
            name = reference[-1] if len(reference) == 1 else reference[-1][1]
            raise Unsupported(f"`{name}` is missing, or is computed when it is read")
        return value

    def _loaded(self, kind: Type, offset: int, sample: Any) -> Value:
        out = self._out
        lines, out.lines = out.lines, out.entry  # inputs are loaded once, before the loop
        value = self._guessed(variables.read(out, kind, out.field, offset), sample)
        out.lines = lines
        return value

    def _guessed(self, value: Value, sample: Any) -> Value:
        if isinstance(value, Group) and value.kind in ("tuple", "list"):
            return Group(value.kind, tuple(map(self._guessed, value.items, sample)))
        if isinstance(value, Scalar) and value.type is int:
            self._out.guesses[value.register] = sample
        return replace(value, sizes=sample.shape) if isinstance(value, View) else value

    def forget_values(self) -> None:
        """The compiler's objects refer to one another, and must not keep the user's arrays until they are collected."""
        self._found.clear()
        del self.frame

    def keep_first(self, count: int) -> None:
        """Drop the inputs that only a refused statement has used."""
        for reference in list(self.table)[count:]:
            del self.table[reference]
            self._values.pop(reference, None)

    def claim_list(self, reference: Reference) -> bool:
        """Whether it is a list that may be appended to. Its items are then no part of the signature."""
        if type(self._follow(reference)) is not list or reference in self._values:
            return False
        self.table[reference] = Input(list, None, 0)
        return True

    def stream(self, reference: Reference) -> draws.Stream:
        """The generator that the method at `reference` draws from."""
        out, owner = self._out, (*reference, ("member", "__self__"))
        kind = draws.type_of(generator := self._follow(owner))
        if owner not in self.table:
            self.table[owner] = Input(signatures.signature_of(generator), kind, out.reserve(32))
        if kind is None:
            raise Unsupported("it draws from a bit generator that is not NumPy's")
        words = [out.field(self.table[owner].offset + 8 * number) for number in range(4)]
        return draws.Stream(kind, *map(out.load, words, ("ptr", "ptr", "i64", "ptr")))


class Definition(NamedTuple):
    """A function that can be inlined."""

    node: syntax.Function
    body: list[ast.stmt]
    own: set[str]  # the names that it assigns


@dataclass
class Analysis:
    """What lasts from one pass over a loop to the next."""

    findings: dict[tuple[Any, ...], Findings] = field(default_factory=dict)  # by the calls that lead there, and name
    writers: set[ast.AST] = field(default_factory=set)  # calls that may write to an array
    definitions: dict[CodeType, Definition] = field(default_factory=dict)


class Scope:
    """The loop's own frame, or one call of a function that is inlined into it."""

    def __init__(self, out: Emitter, inputs: Inputs, analysis: Analysis, own: set[str], file: str) -> None:
        self.out, self.inputs, self.analysis, self.file = out, inputs, analysis, file
        self.own = own  # the names that it assigns
        self.calls: tuple[Any, ...] = ()  # that lead here
        self.function: Reference | None = None
        self.equivalents: tuple[Any, ...] = ()  # that it is inside: see `equivalents.py`
        self.result: Join | None = None
        self.variables: dict[str, Variable] = {}
        self.known: dict[str, Value] = {}  # values that are in registers here, and need no load and no test of a tag

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            findings = self.analysis.findings.setdefault((*self.calls, name), Findings())
            self.variables[name] = Variable(self.out, findings)
        return self.variables[name]

    def load(self, name: str) -> Value:
        if name in self.known:
            return self.known[name]
        if name not in self.own and self.equivalents:
            return equivalents.global_named(name)
        if name not in self.own:
            return self.inputs.value((*self.function, ("global", name)) if self.function else (name,))
        variable = self.variable(name)
        sample = None if self.calls else self.inputs.frame.read(name)
        if (kind := signatures.type_of(sample)) and is_storable(kind):
            variable.findings.add(kind)
            variable.findings.sizes.setdefault(kind, getattr(sample, "shape", ()))
        return variable.load(name)

    def check(self, name: str, value: Value) -> None:
        """Leave before any variable of a statement is changed, if this one cannot take the value."""
        if isinstance(value, Choice):
            for tag, option in value.options:
                if isinstance(option, Known):
                    self.out.guard(self.out.compare("ne", value.tag, tag, "i8"))
                else:
                    self.check(name, option)
        elif isinstance(value, Known) or (isinstance(value, Group) and value.kind not in ("tuple", "range")):
            raise Unsupported(f"`{name}` would hold {described(value)}")
        for item in value.items if isinstance(value, Group) else ():
            self.check(name, item)

    def store(self, name: str, value: Value) -> None:
        """The value must be settled and checked."""
        self.variable(name).store(value)
        self.known[name] = value

    def forget(self, names: set[str]) -> None:
        self.known = {name: value for name, value in self.known.items() if name not in names}


def is_storable(kind: Type) -> bool:
    """A list or an iterator could be changed through another name."""
    items = getattr(kind, "items", None)
    return items is None or (kind.kind in ("tuple", "range") and all(map(is_storable, items)))
