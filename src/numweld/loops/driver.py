"""Runs a hot loop: finds or compiles the version for its types, enters it, and lets Python finish what it leaves."""

import ast
import platform
import sys
from time import perf_counter
from types import FrameType
from typing import Any

import numpy

from numweld import settings, thresholds
from numweld.codegen.llvm import loop_support
from numweld.lazy.lock import lock
from numweld.loops import resuming, syntax
from numweld.loops.frames import Frame
from numweld.loops.lower import emitter, program, reductions, statements
from numweld.loops.lower.values import TooLarge, Unsupported
from numweld.loops.marshalling import Unreachable
from numweld.loops.running import Run
from numweld.loops.sites import Outcome, Site
from numweld.loops.versions import Values, Version, uses_numweld

_MOST_VERSIONS = 6
# In units of work, about one bytecode each. A loop whose entries and exits cost more than it saves goes back to Python.
_ENTRY, _CREDIT, _MOST_CREDIT = 2500, 100_000, 2_000_000
_SECONDS_PER_LINE, _SECONDS_FOR_LLVM = 4e-5, 0.04  # guesses at the time to compile a line, and to load the compiler
_CAUSES = {
    emitter.LARGE: "it works on large arrays, which are fused instead",
    emitter.LOG_FULL: "it calls a function that writes too much to be undone",
}


class Driver:
    seconds_compiling = 0.0  # by all loops, beyond what they had earned

    def __init__(self, site: Site, loop: syntax.Loop) -> None:
        self._site, self._loop = site, loop
        self._names = syntax.names(syntax.repeated_part(loop))
        self._versions: list[Version] = []
        self._credit = _CREDIT
        self.entries = self.exits = 0  # runs of machine code, and those that left an iteration to Python

    def examine(self, frame: FrameType, closure: Any, items: Any) -> None:
        """Give up now if the loop cannot be compiled."""
        self._version(Frame(frame, closure), items)

    def run(self, python_frame: FrameType, closure: Any, items: Any, position: int, foreseen: float) -> int | None:
        """The position from which Python must go on, or None if the loop has ended.

        An exception is kept as the loop's outcome, for the frame itself to raise.
        """
        try:
            outcome: Outcome | None = None
            while self._site.on and outcome is None:
                frame = Frame(python_frame, closure)
                version, found = self._version(frame, items)
                if version is None or not self._load(version, foreseen):
                    break
                number, position, rests = self._enter(version, frame, found, position)
                del found
                if number == statements.FINISHED:
                    return None
                if number == statements.AT_TOP:
                    break
                outcome = (
                    Outcome("break") if rests is None else version.continuations[number, frame.code].run(frame, rests)
                )
            if outcome is None:
                return position
        except BaseException as error:
            outcome = Outcome("raise", (error, error.__traceback__, error.__context__))
        self._site.outcomes[id(python_frame)] = outcome
        return None

    def _version(self, frame: Frame, items: Any) -> tuple[Version | None, Values]:
        errors = numpy.geterr()
        if errors["under"] != "ignore" or numpy.getbufsize() != reductions.BUFFER:
            return self._refuse("NumPy is set to report underflow, or has another buffer size")
        if not frame.is_reachable(self._names):
            return self._refuse("its variables are not in a function or a module")
        wraps = errors["over"] == "ignore"
        for version in self._versions:
            if version.wraps == wraps and (found := version.match(frame, items)) is not None:
                return version, found
        if len(self._versions) == _MOST_VERSIONS:
            return self._refuse("the types of its variables keep changing")
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            return self._refuse("loops are compiled only on x86-64 Linux")
        try:
            version = Version(program.lower(self._loop, self._site.source.file, frame, items, wraps), wraps)
        except Unsupported as refusal:
            return self._refuse(str(refusal), refusal.culprit)
        except TooLarge:
            return self._refuse(_CAUSES[emitter.LARGE])
        except RecursionError:
            return self._refuse("it is nested too deeply")
        self._versions.insert(0, version)
        found = version.match(frame, items)
        return (None, {}) if found is None else (version, found)

    def _refuse(self, reason: str, culprit: tuple[str, int] | None = None) -> tuple[None, Values]:
        if settings.DEBUG.get():
            print(f"loop at {self._site.source.file}:{self._loop.lineno} stays in Python: {reason}", file=sys.stderr)
        self._site.give_up(reason, culprit)
        return None, {}

    def _load(self, version: Version, foreseen: float) -> bool:
        """Compile once the loop has cost Python as much as that will, or sooner while the allowance lasts."""
        if version.function is None:
            site, start = self._site, perf_counter()
            earned = site.seconds + foreseen
            cost = _SECONDS_PER_LINE * version.program.source.count("\n")
            allowed = earned + max(0.0, thresholds.COMPILE_ALLOWANCE - Driver.seconds_compiling)
            if "llvmlite.binding" in sys.modules or allowed >= _SECONDS_FOR_LLVM:
                from numweld.codegen.llvm import loop_compiler

                with lock:
                    version.function = loop_compiler.load(version.program.source, may_compile=cost <= allowed)
            Driver.seconds_compiling += max(0.0, perf_counter() - start - earned)
            site.due = 0.0 if version.function else max(cost, 2 * earned)
        return version.function is not None

    def _enter(self, version: Version, frame: Frame, found: Values, position: int) -> tuple[int, int, list[Any] | None]:
        """The exit that was taken, the position reached, and what the inner loops that were under way have left."""
        with Run(version.program, uses_numweld(found)) as run:
            try:
                version.put(run, frame, found)
            except Unreachable:
                self._account(
                    0, lambda: ("an array is unaligned or cannot leave its GPU, or a generator is busy", None)
                )
                return statements.AT_TOP, position, None
            number = run.call(version.function, position)
            exit = version.program.exits.get(number)
            if exit and (number, frame.code) not in version.continuations:
                version.continuations[number, frame.code] = resuming.Continuation(
                    self._site.source, self._loop, *exit, frame
                )
            loops = version.continuations[number, frame.code].loops if exit else []
            values, rests = version.take(run, [resuming.rest_name(loop) for loop in loops])
            frame.write(values)
            self.entries += 1
            self.exits += exit is not None
            if (cause := run.word(loop_support.CAUSE)) in _CAUSES:
                self._refuse(_CAUSES[cause], (self._site.source.file, exit.node.lineno) if exit else None)
            work = -_MOST_CREDIT // 2 if cause == emitter.LONG_CALL else run.word(loop_support.WORK)
            self._account(work, lambda: self._excuse(version, number))
            return number, run.word(loop_support.POSITION), rests if exit else None

    def _account(self, work: int, excuse: Any) -> None:
        self._credit = min(self._credit + work - _ENTRY, _MOST_CREDIT)
        if self._credit < 0:
            self._refuse(*excuse())

    def _excuse(self, version: Version, number: int) -> tuple[str, tuple[str, int] | None]:
        refusal, exit = version.program.refusals.get(number), version.program.exits.get(number)
        if refusal:
            return f"{refusal} too often", refusal.culprit
        if exit is None or isinstance(exit.node, ast.Return):
            return "its runs are too short, or are mostly calls of NumPy", None
        reason = "this statement keeps needing Python, as it does for an overflow, a warning or an unusual layout"
        return reason, (self._site.source.file, exit.node.lineno)
