"""Runs a cell on NumPy and on numweld. NumPy's turn is in a forked process, so the notebook's state changes once."""

import contextlib
import io
import multiprocessing
import numbers
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy
from IPython.utils.capture import capture_output

import numweld
from numweld.arrays.core.array import Array
from numweld.arrays.core.config import config
from numweld.control.waiting import synchronize, to_numpy
from numweld.leases.wording import plain
from numweld.scripts.compare_outputs import compare_outputs


class _Outcome(NamedTuple):
    seconds: float
    printed: str
    values: dict[str, Any]


def compare_cell(
    run: Callable[[], Any],
    names: list[str],
    namespace: dict[str, Any],
    unload: Callable[[], None],
    rtol: float,
    atol: float,
) -> Any:
    """Print the verdict on the variables that the cell names, its last value and its output. Return that value."""
    theirs = _in_child(lambda: _on_numpy(run, names, namespace, unload))
    synchronize([x for x in map(namespace.get, names) if isinstance(x, Array)])  # the fork took them off the GPU
    printed, start = io.StringIO(), time.perf_counter()
    try:
        with contextlib.redirect_stdout(printed):
            value = run()
            synchronize()
        seconds = time.perf_counter() - start
    finally:
        print(printed.getvalue(), end="")
    ours = _Outcome(seconds, printed.getvalue(), _values(names, namespace, value))
    if isinstance(theirs, str):
        print(f"Nothing was compared: {plain(theirs)}")
    else:
        print(f"NumPy {theirs.seconds:.3f} s, numweld {seconds:.3f} s: speed-up {theirs.seconds / seconds:.2f} x")
        print(_verdict(ours, theirs, rtol, atol))
    return value


def _in_child(work: Callable[[], _Outcome]) -> _Outcome | str:
    """Its outcome, or why there is none."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def answer() -> None:
        try:
            writer.send(work())
        except Exception as error:
            writer.send(f"on NumPy, the cell raised {traceback.format_exception_only(error)[-1].strip()}")

    child = context.Process(target=answer)
    with reader:
        with writer:
            child.start()
        try:
            return reader.recv()
        except EOFError:
            return "NumPy's process ended before the cell did."
        finally:
            child.kill()
            child.join()


def _on_numpy(
    run: Callable[[], Any], names: list[str], namespace: dict[str, Any], unload: Callable[[], None]
) -> _Outcome:
    unload()
    config.small = sys.maxsize  # arrays inside other objects stay numweld's, but NumPy does all their work
    namespace.update({name: numpy.asarray(x) for name, x in namespace.items() if isinstance(x, Array)})
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("np") is numweld:
            module.np = numpy  # type: ignore[attr-defined]
    with capture_output() as captured:
        start = time.perf_counter()
        value = run()
        seconds = time.perf_counter() - start
    return _Outcome(seconds, captured.stdout, _values(names, namespace, value))


def _values(names: list[str], namespace: dict[str, Any], last: Any) -> dict[str, Any]:
    found = {name: namespace.get(name) for name in names} | {"the last value": last}
    return {place: x for name, value in found.items() for place, x in _numbers_in(name, value, 2)}


def _numbers_in(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The arrays and numbers in a value, down to `depth` levels of lists, tuples and dictionaries."""
    if isinstance(value, Array | numpy.ndarray | numpy.generic | numbers.Number):
        if (host := to_numpy(value)).dtype.kind in "biufc":  # type: ignore[arg-type]
            yield name, host
    elif depth and isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers_in(f"{name}[{key!r}]", item, depth - 1)


def _verdict(ours: _Outcome, theirs: _Outcome, rtol: float, atol: float) -> str:
    names, output = list(ours.values | theirs.values), compare_outputs(ours.printed, theirs.printed, rtol, atol)
    problems = [
        f"{name}: {problem}"
        for name in names
        if (problem := _difference(ours.values.get(name), theirs.values.get(name), rtol, atol))
    ]
    problems += [f"line {line} of the output: {a} on numweld, {b} on NumPy" for line, a, b in output.differences]
    if problems:
        more = [f"and {len(problems) - 10} more"] if len(problems) > 10 else []
        return "\n  ".join([f"The results DIFFER (rtol {rtol:g}, atol {atol:g}):", *map(plain, problems[:10]), *more])
    if not names and not output.numbers:
        return "Nothing was compared: the cell names no array or number, and prints none."
    return f"The results agree: {len(names)} arrays and numbers, and {output.numbers} printed."


def _difference(a: Any, b: Any, rtol: float, atol: float) -> str | None:
    if a is None or b is None:
        return f"it is an array or a number only on {'NumPy' if a is None else 'numweld'}"
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return f"{a.dtype} {a.shape} on numweld, {b.dtype} {b.shape} on NumPy"
    wrong = ~numpy.isclose(a, b, rtol, atol, equal_nan=True) if a.dtype.kind in "fc" else a != b
    if not wrong.any():
        return None
    first = tuple(map(int, numpy.unravel_index(wrong.argmax(), a.shape)))
    where = f" at {list(first)}; {wrong.sum():,} of {a.size:,} differ" if first else ""
    return f"{a[first]} on numweld, {b[first]} on NumPy{where}"
