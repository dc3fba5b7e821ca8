"""Runs a hot loop: enters its machine code, and lets Python finish each iteration that the code leaves."""

import ast
from types import FrameType
from typing import Any, NamedTuple

from numweld.codegen.llvm import loop_support
from numweld.loops import arrays, syntax
from numweld.loops.frames import Frame
from numweld.loops.lower import emitter, statements
from numweld.loops.lower.values import TooLarge
from numweld.loops.marshalling import Unreachable
from numweld.loops.resuming import Continuation, rest_name
from numweld.loops.running import Run
from numweld.loops.sites import Outcome, Site
from numweld.loops.specialising import Specialiser
from numweld.loops.versions import Values, Version

# In units of work, about 10 ns of Python each. A loop whose entries cost more than it saves goes back to Python.
_CREDIT, _MOST_CREDIT = 200_000, 2_000_000
_COSTLY_EXIT = 50_000  # one that moves large arrays, or undoes a long call
_LASTING = {
    emitter.LARGE: str(TooLarge()),
    emitter.LOG_FULL: "it calls a function that writes too much to be undone",
}


class _Stop(NamedTuple):
    """Where a run of machine code ended."""

    number: int
    position: int
    was_asked: bool = False  # by a poll, rather than by a guard
    continuation: Continuation | None = None
    rests: Any = ()  # what the inner loops that were under way have left


class Driver:
    def __init__(self, site: Site, loop: syntax.Loop) -> None:
        self._site, self._loop, self._specialiser = site, loop, Specialiser(site, loop)
        self._continuations: dict[tuple[statements.Exit, int], Continuation] = {}
        self._assigned = syntax.assigned(syntax.repeated_part(loop))
        self._credit = _CREDIT
        self.entries = self.exits = 0  # runs of machine code, and those that left an iteration to Python

    def examine(self, frame: FrameType, closure: Any, items: Any) -> None:
        """Give up now if the loop cannot be compiled."""
        self._specialiser.version(Frame(frame, closure, self._assigned), items, None)

    def run(self, python_frame: FrameType, closure: Any, items: Any, position: int, foreseen: float) -> int | None:
        """The position from which Python must go on, or None if the loop has ended.

        An exception is kept as the loop's outcome, for the frame itself to raise.
        """
        outcome = None
        try:
            while outcome is None:
                frame = Frame(python_frame, closure, self._assigned)
                found = self._specialiser.version(frame, items, foreseen) if self._site.on else None
                if found is None:
                    return position
                stop, found = self._enter(frame, position, *found), None
                position = stop.position
                if stop.continuation:
                    outcome = stop.continuation.run(frame, stop.rests)
                elif stop.number == statements.BROKEN:
                    outcome = Outcome("break")
                elif stop.number == statements.FINISHED:
                    return None
                elif not stop.was_asked:
                    return position
        except BaseException as error:
            outcome = Outcome("raise", (error, error.__traceback__, error.__context__))
        self._site.outcomes[id(python_frame)] = outcome
        return None

    def _enter(self, frame: Frame, position: int, version: Version, found: Values) -> _Stop:
        with Run(version.program, arrays.has_ours(found.values())) as run:
            try:
                version.put(run, frame, found)
            except Unreachable as obstacle:
                if not self._account(-version.entry_cost):
                    self._site.give_up(str(obstacle))
                return _Stop(statements.AT_TOP, position)
            number = run.call(version.function, position)
            exit = version.program.exits.get(number)
            continuation = self._continuation(exit, frame) if exit else None
            values, rests = version.take(run, [rest_name(loop) for loop in continuation.loops] if continuation else [])
            frame.write(values)
            self._judge(version, number, run.word(loop_support.CAUSE), run.word(loop_support.WORK) - version.entry_cost)
            was_asked = run.word(loop_support.WISH) != statements.GO_ON
            return _Stop(number, run.word(loop_support.POSITION), was_asked, continuation, rests)

    def _continuation(self, exit: statements.Exit, frame: Frame) -> Continuation:
        key = exit, id(frame.code)  # which the continuation keeps alive
        if key not in self._continuations:
            self._continuations[key] = Continuation(self._site.source, self._loop, exit.node, exit.has_begun, frame)
        return self._continuations[key]

    def _judge(self, version: Version, number: int, cause: int, work: int) -> None:
        """Give the loop up if compiling it does not pay."""
        refusal, exit = version.program.refusals.get(number), version.program.exits.get(number)
        self.entries += 1
        self.exits += exit is not None
        culprit = (self._site.source.file, exit.node.lineno) if exit else None
        if cause in _LASTING:
            self._site.give_up(_LASTING[cause], culprit)
        elif cause == emitter.LONG_CALL:
            if not self._account(-_COSTLY_EXIT):
                self._site.give_up("it calls a function that runs too long to be interrupted", culprit)
        elif self._account(work - _COSTLY_EXIT * isinstance(refusal, TooLarge)):
            return
        elif refusal:
            self._site.give_up(f"too often, {refusal}", refusal.culprit)
        elif exit is None or isinstance(exit.node, ast.Return):
            self._site.give_up("its runs are too short, or are mostly calls of NumPy functions that are not compiled")
        else:
            self._site.give_up("a statement keeps needing Python, as for an overflow, a warning or a layout", culprit)

    def _account(self, work: int) -> bool:
        """Whether the loop is still in credit."""
        self._credit = min(self._credit + work, _MOST_CREDIT)
        return self._credit >= 0
