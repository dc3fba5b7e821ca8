"""Finds or makes the version of a loop that suits a frame's types, and compiles it once that would pay."""

import atexit
import platform
import sys
from typing import Any

import numpy

from numweld import garbage, settings
from numweld._native import config
from numweld.codegen.llvm.loop_builder import VECTOR_LOOP
from numweld.lazy.lock import lock
from numweld.loops import arrays, syntax
from numweld.loops.budget import budget
from numweld.loops.frames import Frame
from numweld.loops.lower import program, reductions
from numweld.loops.lower.values import Unsupported
from numweld.loops.sites import Site
from numweld.loops.versions import Values, Version

_MOST_VERSIONS, _MOST_WAITS = 6, 32
_BETWEEN_POLLS = 0.01  # seconds
_PER_LINE, _PER_VECTOR_LOOP = 1.2e-4, 8e-3  # guesses at the seconds that LLVM takes


class Specialiser:
    def __init__(self, site: Site, loop: syntax.Loop) -> None:
        self._site, self._loop = site, loop
        self._names = syntax.names(syntax.repeated_part(loop))
        self._versions: list[Version] = []
        self._has_waited, self._waits = False, 0

    def version(self, frame: Frame, items: Any, foreseen: float | None) -> tuple[Version, Values] | None:
        """A compiled version and its inputs, or None if Python must go on. Without `foreseen`, it is only lowered."""
        with lock:  # so that no signal handler's exception is taken for a failure of ours
            try:
                found = self._matching(frame, items)
                if found is None or foreseen is None or found[0].function:
                    return found
                self._load(found[0], foreseen)
                return found if found[0].function else None
            except Unsupported as refusal:
                self._site.give_up(str(refusal), refusal.culprit)
                refusal.__traceback__ = None  # it is part of a cycle, and leads back to the user's frame
            except RecursionError:
                self._site.give_up("it is nested too deeply")
            except Exception as error:
                if settings.VERIFY.get():
                    raise
                self._site.give_up(f"the loop compiler failed with {error!r}")
            return None

    def _matching(self, frame: Frame, items: Any) -> tuple[Version, Values] | None:
        wraps = _ignores_overflow()
        if not frame.is_reachable(self._names):
            raise Unsupported("its variables are not those of a function or a module")
        for version in self._versions:
            if version.wraps == wraps and (found := version.match(frame, items)) is not None:
                self._has_waited = False
                return self._checked(version, found, frame)
        self._has_waited = bool(self._versions) and not self._has_waited and self._waits < _MOST_WAITS
        self._waits += self._has_waited
        if self._has_waited:  # one iteration in Python often settles the types, as when a sum starts from 0
            return None
        if len(self._versions) == _MOST_VERSIONS:
            raise Unsupported("the types of its variables keep changing")
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            raise Unsupported("loops are compiled only on x86-64 Linux")
        with budget.charged(), garbage.uncollected():
            version = Version(program.lower(self._loop, self._site.source.file, frame, items, wraps), wraps)
        self._versions.insert(0, version)
        found = version.match(frame, items)
        return None if found is None else self._checked(version, found, frame)

    def _checked(self, version: Version, found: Values, frame: Frame) -> tuple[Version, Values] | None:
        reason = arrays.obstacle(version.program.has_array_statements)
        if not (reason and arrays.has_ours([*found.values(), *map(frame.read, frame.assigned)])):
            return version, found
        if not config.is_tiered or config.like_cupy:
            raise Unsupported(reason)
        self._site.pause(_BETWEEN_POLLS)  # small arrays leave a named GPU once it has lost enough on them
        return None

    def _load(self, version: Version, foreseen: float) -> None:
        """From a cache, or else by compiling. If that is not done now, try again when the loop has cost more."""
        site, source = self._site, version.program.source
        if version.job is not None and version.job.poll() is None:
            return site.pause(_BETWEEN_POLLS)
        cost = _PER_LINE * source.count("\n") + _PER_VECTOR_LOOP * source.count(VECTOR_LOOP)
        with budget.charged():
            from numweld.codegen.llvm import loop_compiler

            version.function = loop_compiler.load(source, may_compile=False)
        if not version.function and cost <= budget.allowed(site.seconds, foreseen):
            with budget.charged():
                version.function = loop_compiler.load(source, may_compile=True)
            budget.refund(min(cost, foreseen))
        if not version.function and version.job is None:
            with budget.charged():
                from numweld.codegen.llvm import background

                version.job = background.start(source)
            if version.job is not None:
                atexit.register(_note_if_unfinished, version.job, site)
                return site.pause(cost / 2)
        site.due = 0.0 if version.function else 1.25 * (site.seconds + foreseen)


def _note_if_unfinished(job: Any, site: Site) -> None:
    """The compile ends with the program, and would be as late in the next run."""
    if job.poll() is None:
        site.note_as_vain()


def _ignores_overflow() -> bool:
    errors = numpy.geterr()
    if errors["under"] != "ignore" or numpy.getbufsize() != reductions.BUFFER:
        raise Unsupported("NumPy is set to report underflow, or has another buffer size")
    return errors["over"] == "ignore"
