"""One loop of the user's program: it is timed while Python runs it, and handed to the compiler once it is hot.

Compiled and interpreted loops give the same bits, so the clock may decide between them.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from numweld import settings, thresholds
from numweld._native import config
from numweld.embedding import portable
from numweld.lazy import foresight
from numweld.loops import sequences, syntax
from numweld.loops.budget import budget
from numweld.loops.sources import Position, Source

_PACKAGE = __name__.partition(".")[0] + "."
TOO_LARGE = "it works on large arrays, which are fused instead"
_FEW_RUNS = 3
_MANY_RUNS = 64  # after which the mean length of a run is known
_RETRY = 1000  # times HOT_LOOP
_MANY_TURNS = 1000
_LONG_RUN = 100_000  # iterations; such a loop is hot before it starts


class Outcome(NamedTuple):
    """How a loop ended, other than by running out: `kind` is break, return or raise."""

    kind: str
    value: Any = None


class Refusal(NamedTuple):
    """Why the hot loop at `line` is left to Python. The cause is at `culprit`, a file and a line."""

    file: str
    line: int
    culprit: tuple[str, int]
    reason: str

    def __str__(self) -> str:
        file, line = self.culprit
        place = f"at line {line}" if file == self.file else f"at {os.path.basename(file)}:{line}"
        where = "" if self.culprit == (self.file, self.line) else f"{place}, "
        return f"the loop at {os.path.basename(self.file)}:{self.line} stays in Python: {where}{self.reason}"


refusals: list[Refusal] = []


class Site:
    __slots__ = (
        "_gap",
        "_large_operations",
        "_large_stretches",
        "_last",
        "_paused_until",
        "_runs",
        "driver",
        "due",
        "is_main",
        "on",
        "outcomes",
        "outer",
        "position",
        "seconds",
        "source",
    )

    def __init__(self, source: Source, position: Position, outer: "Site | None" = None, is_main: bool = False) -> None:
        self.source, self.position, self.outer = source, position, outer
        self.is_main = is_main  # if its module is the script; see `main_loops.py`
        self.on = True
        self.outcomes: dict[int, Outcome] = {}  # by the id of the loop's frame, for threads share a site
        self.seconds = 0.0  # that Python has spent on it
        self.due = 0.0  # the seconds, spent and foreseen, at which to try compiling
        self.driver: Any = None
        self._runs = self._large_operations = 0
        self._large_stretches: int | None = 0  # None after one with fewer large operations than iterations
        self._last = self._gap = self._paused_until = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return portable((Site, (self.source, self.position)), "type('Site', (), {'on': False, 'outcomes': None})()")

    describe = staticmethod(sequences.describe)

    def give_up(self, reason: str, culprit: tuple[str, int] | None = None, is_hot: bool = True) -> None:
        if self.on and is_hot:
            file, line = self.source.file, self.position[0]
            refusals.append(Refusal(file, line, culprit or (file, line), reason))
            if settings.DEBUG.get():
                print(refusals[-1], file=sys.stderr)
            if self.driver and not self.driver.entries:
                self.note_as_vain()
        self.on = False

    def note_as_vain(self) -> None:
        """Tell later runs that the compiler was loaded for this loop, and gave it nothing."""
        self._cache().write(*self._key(), b"refused")

    def pause(self, seconds: float) -> None:
        """Leave the loop to Python for a while."""
        self._paused_until = budget.clock() + seconds

    def enter(self, items: Any, closure: Any = None) -> Iterable[Any]:
        """What a `for` loop iterates over in place of `items`: the items that are left to Python."""
        self._runs += 1
        if self._runs == _FEW_RUNS:
            self.due = 0.0
        length = sequences.length_of(items)
        if length is None:
            is_long = type(items) in (list, dict, set, str) and len(items) >= _MANY_TURNS
            if is_long or self._runs >= _MANY_RUNS:
                self.give_up(f"it iterates over a {type(items).__name__}", is_hot=is_long)
            return items
        if self._runs >= _MANY_RUNS and not self.driver and self.seconds < self._runs * thresholds.SHORT_LOOP:
            self.give_up("each run is too short", is_hot=False)
        elif length >= _LONG_RUN and not self.driver and self._is_ready(length * 1e-7):
            self.driver.examine(sys._getframe(1), closure, sequences.whole(items))
        return chain.from_iterable(self._stretches(items, length, closure)) if self.on else items

    def _stretches(self, items: Any, length: int, closure: Any) -> Iterator[Iterable[Any]]:
        """Yield ever longer stretches of the items. Between two, machine code may take over."""
        position = items.start if type(items) is sequences.Combined else 0
        count, pace, foreseen, rest = 1, 0.0, 0.0, iter(items)
        items = sequences.whole(items)
        is_foreseen = self.is_main and self._runs == 1 and length < _LONG_RUN and _is_script(sys._getframe(1))
        while self.on and position < length:
            if self.seconds + foreseen >= self.due and self._is_ready(foreseen):
                reached = self.driver.run(sys._getframe(1), closure, items, position, foreseen)
                if reached is None:
                    return
                if reached != position:
                    position, count, rest = reached, 1, iter(sequences.items_from(items, reached))
            start, large_operations = budget.clock(), config.large_operations
            if is_foreseen:
                foresight.turns_left = length - 1
            try:
                yield islice(rest, count)
            finally:
                if is_foreseen:
                    foresight.turns_left, is_foreseen = 0, False
                self.seconds += (seconds := budget.clock() - start)
            position += count
            self._note_stretch(config.large_operations - large_operations >= count)
            # One stretch foretells little, since it may have paid for an import. So the quicker of two is taken.
            earlier, pace = pace, seconds / count
            foreseen = min(earlier, pace) * min(length - position, 64 * position)
            is_late = self.seconds > 16 * self.due and budget.clock() > self._paused_until + 1
            count *= 2 if seconds < thresholds.HOT_LOOP or is_late else 1
        yield rest

    def _note_stretch(self, is_large: bool) -> None:
        if self._large_stretches is not None:
            self._large_stretches = self._large_stretches + 1 if is_large else None

    def turn(self, closure: Any = None) -> bool:
        """Called before each test of a `while` loop. True if machine code has run the loop to its end."""
        now = budget.clock()
        # One long gap may be time between two runs of the loop, so only the shorter of the last two counts.
        gap = now - self._last if self._last else 0.0
        self.seconds += min(gap, self._gap)
        if self._last:
            self._note_stretch(config.large_operations > self._large_operations)
        self._last, self._gap, self._large_operations = now, gap, config.large_operations
        foreseen = self.seconds / 3  # nothing tells how long it will go on, except how long it has
        if self.seconds + foreseen < self.due or not self._is_ready(foreseen):
            return False
        return self.driver.run(sys._getframe(1), closure, None, 0, foreseen) is None

    def _is_ready(self, foreseen: float) -> bool:
        if self._paused_until and budget.clock() < self._paused_until:
            return False
        if not self.driver and self.seconds + foreseen < thresholds.HOT_LOOP:
            self.due = thresholds.HOT_LOOP
        elif _is_traced():
            self.give_up("a debugger or a coverage tool is active")
        elif self._large_stretches and not self.driver:  # to find that out by lowering it would take far longer
            if self._large_stretches > 1:
                self.give_up(TOO_LARGE)
        elif not self.driver:
            self._start_driver(self.seconds + foreseen)
        return self.on and self.driver is not None

    def _start_driver(self, seconds: float) -> None:
        loop = self.source.loops[self.position]
        if found := syntax.obstacle(syntax.repeated_part(loop)):
            return self.give_up(found[1], (self.source.file, found[0]))
        if reason := syntax.scope_obstacle(self.source.tree, loop):
            return self.give_up(reason)
        # Wait until the imports could pay; and for the loop around this one, which would compile this one again.
        # Only a nest of loops that is run again and again is likely to cost more than can be foreseen.
        is_loaded = f"{_PACKAGE}loops.driver" in sys.modules
        imports = 1 if is_loaded else 10 if "numpy" in sys.modules and self._is_repeated() else 100
        self.due = thresholds.HOT_LOOP * (imports + 15 * bool(self.outer and self.outer.on))
        is_explained = config.watchers or settings.DEBUG.get()
        if self.due <= seconds and not is_loaded and not is_explained and self._cache().read(*self._key()):
            self.due = _RETRY * thresholds.HOT_LOOP  # an earlier run loaded the compiler for it in vain
        if seconds < self.due:
            return None
        with budget.charged():
            from numweld.loops.driver import Driver

        self.driver = Driver(self, loop)

    @staticmethod
    def _cache() -> Any:
        from numweld.codegen import cache  # most loops never get this far

        return cache

    def _key(self) -> tuple[str, str]:
        return "a loop's refusal", f"{self.source.digest} {self.position}"

    def _is_repeated(self) -> bool:
        return self.outer._is_repeated() if self.outer and self.outer.on else self._runs >= _FEW_RUNS

    def has_outcome(self) -> bool:
        return id(sys._getframe(1)) in self.outcomes

    def finish(self) -> bool:
        """Raise the loop's exception, or tell whether its function is to return `result()`."""
        key = id(sys._getframe(1))
        if self.outcomes[key].kind == "raise":
            raise self.outcomes[key].value[0]
        return self.outcomes[key].kind == "return" or not self.outcomes.pop(key)

    def result(self) -> Any:
        return self.outcomes.pop(id(sys._getframe(1))).value

    def mend(self) -> None:
        """Give the exception the traceback and the context that it would have had in a plain loop."""
        outcome = self.outcomes.pop(id(sys._getframe(1)), None)
        if outcome and outcome.kind == "raise":
            error, traceback, error.__context__ = outcome.value
            here = error.__traceback__
            while traceback and traceback.tb_frame.f_globals.get("__name__", "").startswith(_PACKAGE):
                traceback = traceback.tb_next
            error.__traceback__ = traceback or TracebackType(None, here.tb_frame, here.tb_lasti, here.tb_lineno)


def _is_script(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__"


def _is_traced() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    if monitoring and (monitoring.get_tool(monitoring.DEBUGGER_ID) or monitoring.get_tool(monitoring.COVERAGE_ID)):
        return True
    return sys.gettrace() is not None
