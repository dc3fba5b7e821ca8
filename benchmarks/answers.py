"""Each program's inputs and NumPy's answer, made side by side in other processes and kept in a folder."""

import hashlib
import inspect
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy
from catalogue import PROGRAMS

# These runs are not timed, so NumPy may keep its freed pages instead of faulting in new ones for each temporary.
_QUICK_NUMPY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40), "OPENBLAS_NUM_THREADS": "2"}
_PIECE = 2**18
CORES = len(os.sched_getaffinity(0))


class Case:
    """One program at one size. Its files' names depend on its source, so that a kept answer is never stale."""

    def __init__(self, folder, name, size):
        self.name, self.size = name, size
        source = inspect.getsource(sys.modules[PROGRAMS[name].step.__module__])
        digest = hashlib.sha256(f"{numpy.__version__}{source}".encode()).hexdigest()[:12]
        self._folder = Path(folder) / f"{name}-{size}-{digest}"

    def is_ready(self):
        return (self._folder / "ready").exists()

    def make(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        state = PROGRAMS[self.name].inputs(self.size)
        self._save("input", state)
        self._save("answer", PROGRAMS[self.name].run(numpy, *state))
        (self._folder / "ready").touch()

    def inputs(self):
        with ThreadPoolExecutor(CORES) as threads:
            return list(threads.map(numpy.load, sorted(self._folder.glob("input-*"))))

    def answers(self):
        return [numpy.load(path, mmap_mode="r") for path in sorted(self._folder.glob("answer-*"))]

    def _save(self, role, state):
        for index, array in enumerate(state):
            numpy.save(self._folder / f"{role}-{index:03}.npy", array)


def prepare(cases):
    """Make whatever is missing, and return when all of it is there, so that nothing competes with the timing."""
    missing = [case for case in cases if not case.is_ready()]
    if missing:
        context = multiprocessing.get_context("spawn")
        with (
            mock.patch.dict(os.environ, _QUICK_NUMPY),
            ProcessPoolExecutor(CORES, context, max_tasks_per_child=1) as pool,
        ):
            list(pool.map(Case.make, missing))


def relative_error(result, answer):
    """||result - answer|| / ||answer||, or infinity if the shapes differ."""
    if result.shape != answer.shape:
        return numpy.inf
    result, answer, wide = result.reshape(-1), answer.reshape(-1), numpy.result_type(result, answer, "float64")

    def squares(start):
        expected = answer[start : start + _PIECE].astype(wide)
        return [numpy.square(x.view("float64")).sum() for x in (result[start : start + _PIECE] - expected, expected)]

    with ThreadPoolExecutor(CORES) as threads:
        difference, size = numpy.sqrt(numpy.sum(list(threads.map(squares, range(0, answer.size, _PIECE))), axis=0))
    return float(difference / size if size else difference)
