"""A model that lives in a worker's process, and is loaded again into each fresh one."""

import itertools
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

from numweld.models.description import Arrays, Description
from numweld.models.engine import LAYOUTS_KEPT, Layout, layout_of
from numweld.models.session import Diagnostics, LoadOptions, Session
from numweld.tasks.process import Process
from numweld.tasks.serialization import pickled_call
from numweld.tasks.supervisor import Supervisor
from numweld.tasks.watchdog import checked_limit

_keys = itertools.count()
_sessions: dict[int, Session] = {}  # filled only in a worker's process
_timers: dict[int, Iterator[float]] = {}  # likewise


class RemoteModel:
    """The owner's proxy. Loading and preparing use the model's limit, so a run's timeout covers only the run."""

    description: Description

    def __init__(
        self, worker: object, supervisor: Supervisor, path: Path, choice: LoadOptions, limit: float | None
    ) -> None:
        self._worker = worker  # kept alive, because an unreferenced worker closes itself
        self._supervisor, self._path, self._choice, self._limit = supervisor, path, choice, limit
        self._key = next(_keys)
        self._loaded_in: Process | None = None
        self._prepared: list[Layout] = []
        with supervisor.exclusive() as process:
            self._load_into(process)
        # A finalizer can run in the middle of another call, so it defers the unload.
        self._drop = weakref.finalize(self, supervisor.deferred_calls.append, (_unload, self._key))

    def run(
        self, mode: str, inputs: Arrays, folder: Path, timeout: float | None, layers: Sequence[str] = ()
    ) -> tuple[Arrays, Diagnostics]:
        limit = checked_limit(timeout)
        with self._supervisor.exclusive() as process:
            self._make_ready(process, mode, layout_of(inputs))
            return self._call(process, limit, _run, mode, inputs, folder, layers)

    def timed_runs(self, inputs: Arrays, timeout: float | None) -> Generator[float, None, None]:
        """Send the inputs once, then time each run as a call with its own limit, holding the worker throughout."""
        limit = checked_limit(timeout)
        with self._supervisor.exclusive() as process:
            self._make_ready(process, "normal", layout_of(inputs))
            self._call(process, self._limit, _start_timing, inputs)
            try:
                while True:
                    yield self._call(process, limit, _time_one_run)
            finally:
                self._supervisor.deferred_calls.append((_stop_timing, self._key))

    def close(self) -> None:
        self._drop()
        if self._supervisor.is_open and self._loaded_in is not None and self._loaded_in.is_usable:
            with self._supervisor.exclusive():
                pass

    def _make_ready(self, process: Process, mode: str, layout: Layout) -> None:
        if process is not self._loaded_in:
            self._load_into(process)
        if mode != "normal" or layout not in self._prepared:
            self._call(process, self._limit, _prepare, mode, layout)
        if mode == "normal":
            others = [each for each in self._prepared if each != layout]
            self._prepared = [layout, *others][:LAYOUTS_KEPT]

    def _load_into(self, process: Process) -> None:
        self.description = self._call(process, self._limit, _load, self._path, self._choice)
        self._loaded_in, self._prepared = process, []

    def _call(self, process: Process, limit: float | None, function: Callable[..., Any], *args: Any) -> Any:
        return process.call(self._path.name, pickled_call(self._path.name, function, (self._key, *args), {}), limit)


def _load(key: int, path: Path, choice: LoadOptions) -> Description:
    _sessions[key] = Session(path, choice)
    return _sessions[key].description


def _prepare(key: int, mode: str, layout: Layout) -> None:
    _sessions[key].prepare(mode, layout)


def _run(key: int, mode: str, inputs: Arrays, folder: Path, layers: Sequence[str]) -> tuple[Arrays, Diagnostics]:
    return _sessions[key].run(mode, inputs, folder, layers=layers)


def _start_timing(key: int, inputs: Arrays) -> None:
    _timers[key] = _sessions[key].timed_runs(inputs)


def _time_one_run(key: int) -> float:
    return next(_timers[key])


def _stop_timing(key: int) -> None:
    _timers.pop(key, None)


def _unload(key: int) -> None:
    _sessions.pop(key, None)
