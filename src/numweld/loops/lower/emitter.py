"""The state of one pass over a loop: the code so far, the layout of its variables, and where its guards lead."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numweld.codegen.llvm import loop_support
from numweld.codegen.llvm.loop_builder import Builder
from numweld.loops.lower.values import LLVM, Scalar, TooLarge, Unsupported, Value

# What a run that Python must finish leaves in the state's `CAUSE`, if the cause is not likely to go away.
LARGE, LOG_FULL, LONG_CALL = 1, 2, 3
_LONGEST_CHAIN = 3  # operations that are examined one by one when their result is not finite
_FINITE = 504  # the classes of float, for `llvm.is.fpclass`


class Emitter(Builder):
    """A statement either runs to its end or has no effect: a failed guard leaves, and Python runs the statement."""

    def __init__(self, wraps: bool) -> None:
        super().__init__()
        self.wraps = wraps  # whether `errstate` lets NumPy's integer scalars overflow in silence
        self.size = loop_support.HEADER
        self.constants: dict[Any, tuple[int, int]] = {}  # the offsets and values of words, by what they are
        self.owners: list[int] = []
        self.guesses: dict[str, int] = {}  # at the values of some integer registers, for `View.sizes`
        self.variables: list[Any] = []
        self.stores = 0  # writes to existing arrays
        self.has_arrays = False  # whether any statement works on more than single elements
        self.appends: list[Any] = []
        self.python_calls: list[Any] = []
        self.exit = ""  # the label that leaves the present statement
        self.logs = False  # whether a write must be undoable, since its statement can still fail afterwards
        self.has_logged = False
        self.frequency = 1.0  # a guess at how often the present code runs
        self.gain = 0.0  # and at the work that compiling saves
        self.fuel = self.local("i64")  # the work that is left until the next poll
        self._flags: tuple[str, str] | None = None
        self._fields: dict[int, str] = {}

    def reserve(self, nbytes: int) -> int:
        self.size += nbytes
        return self.size - nbytes

    def field(self, offset: int) -> str:
        if offset not in self._fields:
            self._fields[offset] = self.emit_once(f"getelementptr inbounds i8, ptr %state, i64 {offset}")
        return self._fields[offset]

    def address(self, what: Any, value: int) -> str:
        """An address in this process. It stays out of the source, which is cached."""
        if what not in self.constants:
            self.constants[what] = self.reserve(8), value
        return self.load(self.field(self.constants[what][0]), "ptr")

    def guess(self, register: str) -> int:
        """A likely value of an integer. One that changes as the loop runs is taken to be 0."""
        return int(register) if register.lstrip("-").isdecimal() else self.guesses.get(register, 0)

    def spend(self, work: str | int) -> None:
        """Count work that Python was spared, in units of about 10 ns."""
        self.gain += self.frequency * work if isinstance(work, int) else 0
        self.store(self.op("sub", self.load(self.fuel), work), self.fuel)

    def guard(self, condition: str, cause: int = 0) -> None:
        if condition == "true" or condition in self.available:
            return None
        if self._flags:
            return self._note(self._flags[0], condition)
        self.available[condition] = "true"
        if not cause:
            self.branch(condition, after := self.label(), self.exit, is_likely=True)
            return self.start(after, self.available)
        with self.unless(condition):
            self.store(cause, self.field(loop_support.CAUSE))
            self.jump(self.exit)

    def _note(self, flag: str, condition: str) -> None:
        self.store(self.any_of(self.load(flag, "i1"), self.negation(condition)), flag, "i1")

    @contextmanager
    def elementwise(self) -> Iterator[None]:
        """Guards inside a loop over elements are gathered and tested after it, so that it can be vectorised."""
        failed, suspect = self._flags = self.local("i1"), self.local("i1")
        self.store("false", failed, "i1")
        self.store("false", suspect, "i1")
        # If LLVM knew the elements, it could work an overflow out in advance, and the processor would flag nothing.
        self.do('call void asm sideeffect "", "~{memory}"()')
        try:
            yield
        finally:
            self._flags = None
        self.guard(self.negation(self.load(failed, "i1")))
        with self.unless(self.negation(self.load(suspect, "i1"))):
            self.guard_no_errors()

    def guard_no_errors(self) -> None:
        self.guard(self.emit("call i1 @has_no_errors()"))

    def is_finite(self, x: str, kind: str) -> str:
        return self.call("i1", f"llvm.is.fpclass.{suffix(kind)}", (kind, x), ("i32", str(_FINITE)))

    def checked(self, x: Scalar) -> Scalar:
        """Leave if NumPy would have warned on the way to `x`."""
        if not x.unchecked:
            return x
        is_finite = self.is_finite(x.register, LLVM[x.type])
        if self._flags:
            self._note(self._flags[1], is_finite)
        elif len(x.unchecked) > _LONGEST_CHAIN:
            self.guard(is_finite)
        else:
            with self.unless(is_finite):
                for operation in x.unchecked:
                    self.guard(self.emit(f"call i1 @is_quiet({', '.join(map(self._as_double, operation))})"))
        return Scalar(x.type, x.register)

    def _as_double(self, x: Scalar) -> str:
        return f"double {x.register if LLVM[x.type] == 'double' else self.emit(f'fpext float {x.register} to double')}"

    @contextmanager
    def repeated(self, times: float) -> Iterator[None]:
        """The code in the block is thought to run this many times as often as that around it."""
        before = self.frequency
        self.frequency *= times
        try:
            yield
        finally:
            self.frequency = before

    @contextmanager
    def logging(self, is_needed: bool = True) -> Iterator[None]:
        """Writes in the block can be undone."""
        before = self.logs
        self.logs |= is_needed
        try:
            yield
        finally:
            self.logs = before

    def remember(self, pointer: str, nbytes: str | int) -> None:
        """Put these bytes in the undo log."""
        self.has_logged = True
        self.guard(self.emit(f"call i1 @remember(ptr %state, ptr {pointer}, i64 {nbytes})"), LOG_FULL)

    def commit(self) -> None:
        if self.has_logged:
            start = self.load(self.field(loop_support.LOG_START), "ptr")
            self.store(start, self.field(loop_support.LOG), "ptr")
        self.has_logged = False

    def tried(self, lower: Callable[[], Value]) -> Value | None:
        """What `lower` gives; or None, with no code, if it is refused for anything but the size of its arrays."""
        found: list[Value] = []
        available, gain, self.available = self.available, self.gain, dict(self.available)
        if isinstance(refusal := self.attempt(lambda: found.append(lower())), TooLarge):
            raise TooLarge
        if refusal:
            refusal.__traceback__ = None
            self.available, self.gain = available, gain
        return found[0] if found else None

    def attempt(self, lower: Callable[[], Any]) -> Unsupported | None:
        """Call `lower`. If it is refused, take back its code, and return the refusal."""
        count = len(self.lines)
        try:
            lower()
        except Unsupported as refusal:
            del self.lines[count:]
            self.is_open, self.available = True, {}
            return refusal
        return None


def suffix(kind: str) -> str:
    """A type as it is spelt in the name of an intrinsic."""
    return {"float": "f32", "double": "f64"}.get(kind, kind)
