"""Variables, which may hold values of several types in turn, and the merging of values where branches meet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import (
    LLVM,
    SIZE,
    UNIT,
    ArrayType,
    Choice,
    Group,
    GroupType,
    Known,
    Scalar,
    Type,
    Unsupported,
    Value,
    View,
    type_of,
    width,
)

ASSIGNED = 256  # added to a tag by each assignment, so that only changed variables are written back
POSITION = 8  # the word after a tag is the position in an iterable that the variable holds
_MOST_TYPES = 6
Place = Callable[[int], str]  # from an offset to a pointer


def placed(kind: GroupType, offset: int) -> Iterator[tuple[Type, int]]:
    """The items of a group lie side by side."""
    for item in kind.items:
        yield item, offset
        offset += width(item)


def write(out: Emitter, value: Value, place: Place, offset: int = 0) -> None:
    if isinstance(value, Scalar):
        store_scalar(out, out.checked(value), place(offset))
    elif isinstance(value, View):
        for number, word in enumerate((value.owner, value.identity, value.data, *value.shape, *value.strides)):
            out.store(word, place(offset + 8 * number), "ptr" if number == 2 else "i64")
    elif isinstance(value, Group):
        for item in value.items:
            write(out, item, place, offset)
            offset += width(type_of(item))


def read(out: Emitter, kind: Type, place: Place, offset: int = 0, sizes: tuple[int, ...] = ()) -> Value:
    if isinstance(kind, GroupType):
        return Group(kind.kind, tuple(read(out, item, place, at) for item, at in placed(kind, offset)))
    if not isinstance(kind, ArrayType):
        return load_scalar(out, kind, place(offset))
    count = len(kind.axes)
    words = [out.load(place(offset + 8 * number), "ptr" if number == 2 else "i64") for number in range(3 + 2 * count)]
    strides = [str(SIZE[kind.element]) if axis == UNIT else words[3 + count + k] for k, axis in enumerate(kind.axes)]
    return View(kind, words[0], words[1], words[2], tuple(words[3 : 3 + count]), tuple(strides), sizes or (1,) * count)


def load_scalar(out: Emitter, kind: type, pointer: str, metadata: str = "") -> Scalar:
    if LLVM[kind] == "i1":
        return Scalar(kind, out.compare("ne", out.emit(f"load i8, ptr {pointer}{metadata}"), 0, "i8"))
    return Scalar(kind, out.emit(f"load {LLVM[kind]}, ptr {pointer}, align {_alignment(kind)}{metadata}"))


def store_scalar(out: Emitter, x: Scalar, pointer: str, metadata: str = "") -> None:
    if LLVM[x.type] == "i1":
        return out.do(f"store i8 {out.emit(f'zext i1 {x.register} to i8')}, ptr {pointer}{metadata}")
    out.do(f"store {LLVM[x.type]} {x.register}, ptr {pointer}, align {_alignment(x.type)}{metadata}")


def _alignment(kind: type) -> int:
    return SIZE[kind] // 2 if LLVM[kind].startswith("<") else SIZE[kind]


@dataclass
class Findings:
    """What the passes so far have learnt of one variable. Passes are repeated until this stops growing."""

    types: list[Type] = field(default_factory=list)
    sizes: dict[Type, tuple[int, ...]] = field(default_factory=dict)

    def add(self, kind: Type) -> None:
        if kind not in self.types:
            if len(self.types) == _MOST_TYPES:
                raise Unsupported("a variable takes too many types")
            self.types.append(kind)


class Variable:
    """It lives in the state, so an exit has nothing to save: a tag, and room for each type. Tag 0 is no value."""

    def __init__(self, out: Emitter, findings: Findings) -> None:
        self._out, self.findings = out, findings
        self.tag = out.reserve(16)
        out.variables.append(self)
        self.offsets: dict[Type, int] = {}
        self.types_read: int | None = None  # how many types it had when it was first loaded
        self.is_live_in = False  # whether a load may meet the value that it had before the machine code began

    def _offset(self, kind: Type) -> int:
        if kind not in self.offsets:
            self.offsets[kind] = self._out.reserve(width(kind))
            self._out.owners += _owners(kind, self.offsets[kind])
        return self.offsets[kind]

    def clear(self) -> None:
        self._out.store(0, self._out.field(self.tag), "i16")

    def store(self, value: Value) -> None:
        out = self._out
        if varying := _split(value):
            for tag, option in varying.options:
                with out.unless(out.compare("ne", varying.tag, tag, "i8"), is_likely=False):
                    if not _has_object(option):  # a guard has ruled that out
                        self.store(option)
            return
        self.findings.add(kind := type_of(value))
        if isinstance(value, View):
            self.findings.sizes[kind] = value.sizes
        write(out, value, out.field, self._offset(kind))
        out.store(ASSIGNED + 1 + self.findings.types.index(kind), out.field(self.tag), "i16")
        out.available[f"assigned {self.tag}"] = "true"

    def load(self, name: str) -> Value:
        out, types = self._out, self.findings.types
        self.types_read = len(types) if self.types_read is None else self.types_read
        self.is_live_in |= f"assigned {self.tag}" not in out.available
        if not types:
            raise Unsupported(f"`{name}` is not a number, an array or a tuple of them")
        tag = out.emit(f"trunc i16 {out.load(out.field(self.tag), 'i16')} to i8")
        out.guard(out.compare("ne", tag, 0, "i8"))
        options = [read(out, kind, out.field, self._offset(kind), self.findings.sizes.get(kind, ())) for kind in types]
        return options[0] if len(options) == 1 else Choice(tag, tuple(enumerate(options, 1)))


def _has_object(value: Value) -> bool:
    return isinstance(value, Known) or (isinstance(value, Group) and any(map(_has_object, value.items)))


def _owners(kind: Type, offset: int) -> list[int]:
    if not isinstance(kind, GroupType):
        return [offset] if isinstance(kind, ArrayType) else []
    return [owner for item, at in placed(kind, offset) for owner in _owners(item, at)]


class Join:
    """The value where several paths meet. Each path ends with `add`."""

    def __init__(self, out: Emitter) -> None:
        self._out, self._after, self._tag = out, out.label(), out.local("i8")
        self._available = dict(out.available)
        self._options: dict[Type, tuple[int, str, Value]] = {}

    def add(self, value: Value) -> None:
        out = self._out
        if varying := _split(value):
            return cases(out, varying, self.add)
        kind = (Known, id(value.value)) if isinstance(value, Known) else type_of(value)
        if kind not in self._options:
            room = "" if isinstance(value, Known) else out.local(f"[{width(kind)} x i8]")
            self._options[kind] = len(self._options) + 1, room, value
        tag, room, _ = self._options[kind]
        write(out, value, lambda offset: out.offset(room, offset))
        out.store(tag, self._tag, "i8")
        out.jump(self._after)

    def value(self) -> Value:
        if not self._options:
            raise Unsupported("it never gives a value")
        self._out.start(self._after, self._available)
        options = tuple((tag, self._loaded(room, first)) for tag, room, first in self._options.values())
        return options[0][1] if len(options) == 1 else Choice(self._out.load(self._tag, "i8"), options)

    def _loaded(self, room: str, first: Value) -> Value:
        if isinstance(first, Known):
            return first
        sizes = first.sizes if isinstance(first, View) else ()
        return read(self._out, type_of(first), lambda offset: self._out.offset(room, offset), 0, sizes)


def _split(value: Value) -> Choice | None:
    """A choice as it is, and a tuple with a choice in it as a choice of tuples."""
    if not isinstance(value, Group):
        return value if isinstance(value, Choice) else None
    for place, item in enumerate(value.items):
        if inner := _split(item):
            before, after = value.items[:place], value.items[place + 1 :]
            return Choice(inner.tag, tuple((tag, Group(value.kind, (*before, x, *after))) for tag, x in inner.options))
    return None


def cases(out: Emitter, choice: Choice, lower: Callable[[Value], None]) -> None:
    """Branch on the type. `lower` must end each branch. One that it refuses leaves the statement to Python."""
    labels, refusals = [out.label() for _ in choice.options], []
    targets = " ".join(f"i8 {tag}, label %{label}" for (tag, _), label in zip(choice.options, labels, strict=True))
    out.end(f"switch i8 {choice.tag}, label %{labels[-1]} [{targets}]")
    available = out.available
    for (_, option), label in zip(choice.options, labels, strict=True):
        out.start(label, dict(available))
        if refusal := out.attempt(lambda option=option: lower(option)):  # type: ignore[misc]
            refusals.append(refusal)
            out.jump(out.exit)
    if len(refusals) == len(labels):
        raise refusals[0]


def dispatch(out: Emitter, lower: Callable[..., Value], settle: Callable[[Value], Value], *values: Value) -> Value:
    """`lower(*values)`, once for each type that they may have. `settle` puts a branch's result in memory."""
    varying = _split(Group("tuple", values))
    if varying is None:
        return lower(*values)
    join = Join(out)
    cases(out, varying, lambda group: join.add(settle(dispatch(out, lower, settle, *group.items))))  # type: ignore[union-attr]
    return join.value()
