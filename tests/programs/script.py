"""Run a script on NumPy and on numweld side by side, and shrink one that fails."""

import contextlib
import os
import warnings
from typing import NamedTuple
from unittest import mock

import numpy
from guard_zones import guarded
from oracle import assert_same, sample

import numweld
from numweld import thresholds
from numweld._native import config
from numweld.arrays.dispatch import policy
from numweld.arrays.functions import fft, matmul
from numweld.fusion.plan import make_plan
from numweld.graph.verifier import verify
from numweld.lazy import plan_cache, replay, tiers
from numweld.lazy.tape import tape
from numweld.runtime import selection

EXPECTED_ERRORS = TypeError, ValueError, IndexError, OverflowError

# Every threshold, small enough for arrays of a few hundred elements and programs of a few lines to cross it.
SCALED = {
    "SMALL": 96,
    "BYTES_PER_SMALL_ACCESS": 1024,
    "SMALL_PRODUCT": 64,
    "LONG_CALL": 1 << 15,
    "WORTH_A_THREAD": 64,
    "MOST_PIECES": 2,
    "ONE_PASS_VARIANCE": 32,
    "ONE_PASS_SCAN": 1 << 10,
    "GPU_SVD": 256,
    "WORTH_A_TALLY": 64,
    "PARALLEL_DRAW": 96,
    "WORTH_A_SAMPLER": 1 << 12,
    "CPU_DRAW_BATCH": 1 << 12,
    "GPU_DRAW_BATCH": 1 << 12,
    "WORTH_A_JUMP": 1 << 12,
    "FEW_PLACES": thresholds.FEW_PLACES,  # GPU kernels are written for this one
    "SMALL_IN_TIERS": 96,
    "WORTH_FUSING": 1 << 12,
    "WORTH_FUSING_A_PLACE": 16,
    "ALWAYS_FUSED": 1 << 12,
    "WORTH_A_GPU": 1 << 12,
    "ALWAYS_ON_A_GPU": 1 << 12,
    "CPU_PASS_FOR_A_FLUSH": 1 << 13,
    "GPU_PASS_FOR_A_FLUSH": 1 << 13,
    "WORTH_A_GRAPH": 0,
    "FEWEST_IN_A_GRAPH": 2,
    "SHORT_KERNEL": 1 << 15,
    "GRAPH_MEMORY": 1 << 17,
    "LEAST_STAGED": 1 << 9,
    "MOST_STAGED": 1 << 11,
    "IN_THE_CACHE": 1 << 12,
    "FIRST_CUT": 24,
    "LAST_CUT": 96,
    "LARGE_VALUE": 512,
    "LOOK_AT_MEMORY": 1 << 15,
    "MOST_SIBLINGS": 3,
    "LAUNCH_BOUND": 32,
    "MOST_WEIGHT": 400,
    "MOST_ARGUMENTS": 16,
    "SHORT_REDUCTION": 6,
    "WORTH_UNROLLING": 8,
    "WORTH_SPECIALISING": 128,
    "CPU_PIECE": 32,
    "CPU_COLUMN_PIECE": 2,
    "CPU_CHUNK_WORK": 256,
    "GPU_PIECE": 64,
    "GPU_COLUMN_PIECE": 4,
}


class Script(NamedTuple):
    lines: tuple[str, ...]
    helpers: str
    tolerance: float  # as a share of the largest element; 0 means bit for bit
    fuse: str
    scaled: bool
    tiered: bool = False  # whether it starts on NumPy, as under `numweld run`

    def __str__(self):
        settings = f"# NUMWELD_FUSE={self.fuse}{', with scaled thresholds' * self.scaled}{', in tiers' * self.tiered}"
        return "\n".join([settings, *self.lines])


class InvalidScript(Exception):
    """It uses a name that it lacks, as a shrunken one may."""


def namespace(np, helpers):
    def failure(function):
        try:
            function()
        except IndexError as error:
            return error

    force = numweld.synchronize if np is numweld else lambda *arrays: None
    space = {"np": np, "numpy": numpy, "sample": sample, "force": force, "failure": failure, "kept": []}
    space["check"] = lambda value: None
    exec(helpers, space)
    return space


def run(script, other_backend=None):
    """Raises if numweld raises where NumPy does not, or the reverse, or if any `check(...)` sees another value.

    The same graphs are also planned for `other_backend`, and those plans verified.
    """
    theirs, ours, seen = namespace(numpy, script.helpers), namespace(numweld, script.helpers), []
    theirs["check"] = seen.append
    ours["check"] = lambda got: _compare(got, seen.pop(0), script.tolerance)
    with settings_of(script), guarded(), warnings.catch_warnings(action="ignore"):
        try:
            for line in script.lines:
                _run_line(compile(line, "<program>", "exec"), theirs, ours)
        finally:
            ours.clear()
        for _, *graph in plan_cache.plans if other_backend else ():
            verify(make_plan(other_backend, *graph))


def shrunk(script, other_backend=None):
    """The fewest lines that were found to fail in the same way."""
    kind, lines = type(_failure(script, other_backend)), list(script.lines)
    size = len(lines) // 2
    while size:
        before = len(lines)
        for start in reversed(range(0, len(lines), size)):
            fewer = lines[:start] + lines[start + size :]
            if type(_failure(script._replace(lines=tuple(fewer)), other_backend)) is kind:
                lines = fewer
        size = size // 2 or int(len(lines) < before)
    return script._replace(lines=tuple(lines))


@contextlib.contextmanager
def settings_of(script):
    numweld.synchronize()
    try:
        with mock.patch.dict(os.environ, NUMWELD_FUSE=script.fuse), _thresholds(script.scaled):
            _forget_decisions()
            tiers._account = tiers._Account()
            config.is_tiered = config.on_numpy = script.tiered and selection.default_device().is_host
            config.unwatched_work = 0
            yield
    finally:
        config.end_tiers()
        tape.owners = []  # a failure's traceback keeps its arrays, and the next script must not run their work
        _forget_decisions()


def _thresholds(scaled):
    return mock.patch.multiple(thresholds, **SCALED) if scaled else contextlib.nullcontext()


def _forget_decisions():
    policy.configure()
    tape.restart(0)
    plan_cache.plans.clear()
    replay.replays.clear()
    matmul._product_of.cache_clear()
    matmul.recipes.clear()
    fft._recipe.cache_clear()


def _run_line(code, theirs, ours):
    try:
        exec(code, theirs)
    except NameError:
        raise InvalidScript from None
    except EXPECTED_ERRORS as error:
        with contextlib.suppress(type(error)):
            exec(code, ours)
            raise AssertionError(f"NumPy raised {error!r}") from None
    else:
        exec(code, ours)


def _compare(got, wanted, tolerance):
    scale = numpy.nanmax(abs(numpy.asarray(wanted)), initial=1) if tolerance else 0
    assert_same(got, wanted, atol=tolerance * scale)


def _failure(script, other_backend):
    try:
        run(script, other_backend)
    except Exception as error:
        return error
    return None
