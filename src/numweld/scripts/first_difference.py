"""Inside a traced run: NumPy's saves each line's results, and numweld's finds the first that differs from them."""

import functools
import json
import linecache
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy

import numweld
from numweld.scripts.compare_outputs import compare_outputs
from numweld.scripts.line_trace import LineTrace, Step
from numweld.scripts.summaries import difference
from numweld.scripts.user_code import UserCode


@contextmanager
def saving(own: UserCode, steps: str) -> Iterator[None]:
    _zero_new_memory(numpy)
    with open(steps, "wb", buffering=0) as file:  # A forked child would write a buffer's contents again.
        trace = LineTrace(own, numpy, lambda step: pickle.dump(step, file))
        trace.start()
        try:
            yield
        finally:
            trace.stop()


@contextmanager
def checking(own: UserCode, steps: str, answer: str, rtol: float, atol: float) -> Iterator[None]:
    """The script goes on to its end after a difference, so that the files it writes are left whole."""
    _zero_new_memory(numweld)
    process, last = os.getpid(), None

    def found(step: Step, what: str) -> None:
        nonlocal last
        last = None
        trace.stop()
        source = linecache.getline(step.file, step.line).strip()
        Path(answer).write_text(json.dumps({"file": step.file, "line": step.line, "source": source, "what": what}))

    def check(ours: Step | None) -> None:
        nonlocal last
        theirs = None
        with suppress(EOFError):
            theirs = pickle.load(file)
        if ours is None or theirs is None or ours[:2] != theirs[:2]:
            if last is not None and ours is not theirs:
                found(last, f"after it, numweld goes to {_place(ours)} and NumPy to {_place(theirs)}")
        elif what := _difference(ours, theirs, rtol, atol):
            found(ours, what)
        else:
            last = ours

    with open(steps, "rb") as file:
        trace = LineTrace(own, numweld, check)
        trace.start()
        try:
            yield
        finally:
            trace.stop()
            if last is not None and os.getpid() == process:
                check(None)


def _difference(ours: Step, theirs: Step, rtol: float, atol: float) -> str | None:
    if ours.raised != theirs.raised:
        return f"it raises {ours.raised or 'nothing'} on numweld, {theirs.raised or 'nothing'} on NumPy"
    for name, summary in ours.values.items():
        if name in theirs.values and (what := difference(name, summary, theirs.values[name], rtol, atol)):
            return what
    for _, a, b in compare_outputs(ours.printed, theirs.printed, rtol, atol).differences:
        return f"it prints {(a or 'no more')[:60]} on numweld, {(b or 'no more')[:60]} on NumPy"
    return None


def _place(step: Step | None) -> str:
    return "the end" if step is None else f"{os.path.basename(step.file)}:{step.line}"


def _zero_new_memory(np: Any) -> None:
    """What `empty` leaves in an array differs from run to run, and is no result."""

    def zeroing(function: Any) -> Any:
        @functools.wraps(function)
        def zeroed(*args: Any, **kwargs: Any) -> Any:
            x = function(*args, **kwargs)
            if issubclass(type(x), np.ndarray) and x.dtype.kind in "biufc":
                x.fill(0)
            return x

        return zeroed

    np.empty, np.empty_like = zeroing(np.empty), zeroing(np.empty_like)
