"""Follows the user's code line by line, and reports what each line left in its variables, printed or raised."""

import dis
import functools
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy

from numweld.scripts.summaries import Summary, summarise
from numweld.scripts.user_code import UserCode

# A line's variables are read each time that it runs, until one of these is spent. Then, each time its count doubles.
_VISITS, _ELEMENTS = 200, 20_000_000
_ITEMS = 16  # of a list, tuple or dict
_ENDS_OF_LOOPS = StopIteration, StopAsyncIteration, GeneratorExit


class Step(NamedTuple):
    file: str
    line: int
    values: dict[str, Summary]
    printed: str
    raised: str | None


class LineTrace:
    """Gives `report` a step as each line of the main thread ends. Standard output must be a file that can be read.

    `np` is the module that the user's code knows as NumPy.
    """

    def __init__(self, own: UserCode, np: Any, report: Callable[[Step], None]) -> None:
        self._own, self._report = own, report
        self._arrays = np.ndarray, numpy.generic
        self._np, self._to_numpy = np, getattr(np, "to_numpy", numpy.asarray)
        self._visits, self._elements = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
        self._stdout, self._printed = os.dup(1), 0
        self._is_on = False

    def start(self) -> None:
        self._is_on = True
        os.register_at_fork(after_in_child=self.stop)
        sys.settrace(self._on_call)

    def stop(self) -> None:
        self._is_on = False
        sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self._own.includes(frame.f_globals):
            return None
        running = None  # the line that has begun, and is not yet reported

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal running
            raised = argument[0] if event == "exception" else None
            if self._is_on and not (raised and issubclass(raised, _ENDS_OF_LOOPS)):
                if running is not None:
                    self._end_line(frame, running, argument if event == "return" else None, raised)
                running = frame.f_lineno if event == "line" else None
            return on_event

        return on_event

    def _end_line(self, frame: FrameType, line: int, returned: Any, raised: type | None) -> None:
        place, printed = (frame.f_code.co_filename, line), self._new_output()
        count = self._visits[place] = self._visits[place] + 1
        values = {}
        if (count <= _VISITS and self._elements[place] <= _ELEMENTS) or count.bit_count() == 1:
            for name, value in self._numbers(frame, line, returned):
                host = self._to_numpy(value)
                if host.dtype.kind in "biufc":
                    values[name] = summarise(host)
                    self._elements[place] += host.size
        elif not printed and raised is None:
            return
        self._report(Step(*place, values, printed, raised.__name__ if raised else None))

    def _new_output(self) -> str:
        if sys.__stdout__ is not None and not sys.__stdout__.closed:
            sys.__stdout__.flush()
        start, self._printed = self._printed, os.fstat(self._stdout).st_size
        return os.pread(self._stdout, max(0, self._printed - start), start).decode(errors="backslashreplace")

    def _numbers(self, frame: FrameType, line: int, returned: Any) -> list[tuple[str, Any]]:
        """Python's own numbers count only on a line that uses arrays. Elsewhere they are mostly times."""
        names, scopes = _names_by_line(frame.f_code)[line], (frame.f_locals, frame.f_globals)
        named = [(name, next((x[name] for x in scopes if name in x), None)) for name in names]
        found = [part for name, value in [*named, ("the result", returned)] for part in _parts(name, value, names)]
        arrays = [(name, value) for name, value in found if issubclass(type(value), self._arrays)]
        if not arrays and not any(value is self._np for _, value in found):
            return []
        return arrays + [(name, value) for name, value in found if type(value) in (bool, int, float, complex)]


def _parts(name: str, value: Any, attributes: list[str]) -> Iterator[tuple[str, Any]]:
    """A value, its first items, and those of its attributes that the line names. No code of the user's is run."""
    yield name, value
    if type(value) in (list, tuple):
        yield from ((f"{name}[{place}]", item) for place, item in enumerate(value[:_ITEMS]))
    elif type(value) is dict:
        yield from ((f"{name}[{k!r}]", item) for k, item in islice(value.items(), _ITEMS) if type(k) in (str, int))
    elif type(value).__dictoffset__ and not issubclass(type(value), (type, type(sys))):
        members = object.__getattribute__(value, "__dict__")
        yield from ((f"{name}.{member}", members[member]) for member in attributes if member in members)


@functools.cache
def _names_by_line(code: CodeType) -> dict[int | None, list[str]]:
    """The variables and attributes that each line names."""
    found: dict[int | None, list[str]] = defaultdict(list)
    for step in dis.get_instructions(code):
        if step.opcode in (*dis.hasname, *dis.haslocal, *dis.hasfree) and step.positions:
            names = found[step.positions.lineno]
            names += [x for x in (step.argval if type(step.argval) is tuple else [step.argval]) if x not in names]
    return found
