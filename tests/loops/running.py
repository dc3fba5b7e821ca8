"""Runs one program with its loops interpreted and with them compiled, and describes everything that it did."""

import contextlib
import io
import itertools
import linecache
import math
import sys
import traceback
import warnings
from typing import NamedTuple
from unittest import mock

import numpy

import numweld
from numweld import thresholds
from numweld.loops import budget, driver, sites
from numweld.scripts import rewriting

_numbers = itertools.count()


class Compiled(NamedTuple):
    """How the loops of a program fared."""

    entries: int
    exits: int  # iterations that Python had to finish
    refusals: list


@contextlib.contextmanager
def eagerly(persists=True):
    """Every loop is hot from its first iteration. If it `persists`, none is given up for being slow."""
    drivers, start, before = [], driver.Driver.__init__, len(sites.refusals)

    def noted(self, *args):
        start(self, *args)
        drivers.append(self)

    def fared():
        return Compiled(sum(x.entries for x in drivers), sum(x.exits for x in drivers), sites.refusals[before:])

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(thresholds, HOT_LOOP=0, SHORT_LOOP=0))
        stack.enter_context(mock.patch.object(budget.Budget, "allowed", lambda *args: math.inf))
        stack.enter_context(mock.patch.object(driver.Driver, "__init__", noted))
        if persists:
            stack.enter_context(mock.patch.object(driver.Driver, "_account", lambda *args: True))
            stack.enter_context(mock.patch("numweld.loops.lower.python_calls._COST", 0))
        stack.callback(sys.settrace, sys.gettrace())
        sys.settrace(None)
        yield fared


def code_of(source, is_instrumented, file=None):
    file = file or f"<loop program {next(_numbers)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    return (rewriting.compiled if is_instrumented else compile)(source, file, "exec")


def bits(value):
    """Its type and its exact value. All NaNs are alike."""
    if isinstance(value, tuple | list):
        return type(value), [bits(item) for item in value]
    if isinstance(value, numweld.ndarray):
        x = numpy.asarray(value)
        strides = [stride for stride, extent in zip(x.strides, x.shape, strict=True) if extent > 1 and x.size]
        return x.dtype, x.shape, strides, x.flags.writeable, repr(x.tolist())
    if isinstance(value, numpy.random.Generator | numpy.random.RandomState):
        return repr([value.standard_normal(), value.random(dtype="f") if hasattr(value, "integers") else value.rand()])
    if isinstance(value, int) and value.bit_length() > 1000:
        return int, hex(value)
    is_data = isinstance(value, int | float | complex | numpy.generic | str | range | None)
    return (type(value), repr(value)) if is_data else type(value).__name__


def aliases(variables):
    arrays = sorted((name, x) for name, x in variables.items() if isinstance(x, numweld.ndarray))
    pairs = itertools.combinations(arrays, 2)
    return [(a, b, x is y) for (a, x), (b, y) in pairs if x is y or numpy.shares_memory(*map(numpy.asarray, (x, y)))]


def observed(code, np=numpy):
    """The program's globals, with the variables of any function that called `keep()`, and all its other effects."""
    kept, failure = {}, None
    namespace = {"np": np, "math": math, "keep": lambda: kept.update(sys._getframe(1).f_locals)}
    with warnings.catch_warnings(record=True) as warned, contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.simplefilter("always")
        try:
            exec(code, namespace)
        except (Exception, KeyboardInterrupt) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            lines = [(x.name, x.lineno) for x in frames if x.filename == code.co_filename]
            failure = type(error), str(error), lines, type(error.__context__)
    variables = {name: x for name, x in (namespace | kept).items() if not name.startswith("__")}
    return {
        "exception": failure,
        "printed": printed.getvalue(),
        "warnings": [(x.category, str(x.message), x.lineno) for x in warned],
        "aliases": aliases(variables),
        **{f"variable {name}": bits(value) for name, value in variables.items()},
    }


def compare(source, np=numpy, persists=True):
    """Assert that compiling changes nothing, and tell how much was compiled."""
    expected = observed(code_of(source, False), np)
    with eagerly(persists) as fared:
        found = observed(code_of(source, True), np)
    wrong = {
        key: (expected.get(key), found.get(key)) for key in expected | found if expected.get(key) != found.get(key)
    }
    assert not wrong, f"{source}\nexpected and found: {wrong}"
    return fared()
