"""Keeps one usable process on a lease: it serialises callers, and replaces a process that has failed."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numweld.errors import TaskError
from numweld.leases import Lease
from numweld.leases.wording import plain
from numweld.tasks.failures import TaskCrash
from numweld.tasks.process import Process
from numweld.tasks.serialization import Payload

_DEFERRED_CALL_SECONDS = 60.0
_log = logging.getLogger("numweld.tasks")


class Supervisor:
    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.deferred_calls: list[tuple[Callable[[Any], None], Any]] = []  # run before the next call
        self._process: Process | None = None
        self._lock = threading.RLock()
        self._in_use = False
        self._closed_reason: str | None = None
        _all.add(self)

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.pid if process is not None and (process.is_usable or self._in_use) else None

    @property
    def is_open(self) -> bool:
        return self._closed_reason is None

    @contextmanager
    def exclusive(self) -> Iterator[Process]:
        """Lock the worker for this thread, and yield a running process."""
        with self._lock:
            self._check_open()
            if self._in_use:
                raise TaskError(f"{self._title()} was called from a signal handler or finalizer during another call.")
            self._in_use = True
            try:
                process = self._ready()
                while self.deferred_calls:
                    function, argument = self.deferred_calls.pop()
                    process.call("Tidying up", Payload((function, (argument,), {})), _DEFERRED_CALL_SECONDS)
                yield process
            except TaskCrash:
                self._check_open()  # If `close()` killed the process, report that rather than a crash.
                raise
            finally:
                self._in_use = False
                if self._closed_reason is not None:
                    self._release()

    def close(self) -> None:
        if self._closed_reason is not None:
            return
        self._closed_reason = "is closed. Start another with numweld.tasks.Worker(...)."
        while not self._lock.acquire(timeout=0.02):  # Another thread's call may never end.
            self._interrupt()
        try:
            if self._in_use:  # Called from a signal handler during a call, which cleans up as it unwinds.
                self._interrupt()
            else:
                self._release()
        finally:
            self._lock.release()

    def disown(self) -> None:
        self._closed_reason = (
            self._closed_reason or "belongs to the process that this one was forked from. Start one here."
        )
        self._lock, self._in_use = threading.RLock(), False
        process, self._process = self._process, None
        if process is not None:
            process.disown()

    def _ready(self) -> Process:
        process = self._process
        if process is not None and process.is_usable:
            if not process.has_died():
                return process
            _log.warning("%s died between two calls, so a fresh process takes this one.", self._title())
        self._drop_process()
        process = self._process = Process(self.lease)
        process.wait_until_started()
        return process

    def _interrupt(self) -> None:
        if (process := self._process) is not None:
            process.kill()

    def _drop_process(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.close()

    def _release(self) -> None:
        try:
            self._drop_process()
        finally:
            self.lease.release()

    def _check_open(self) -> None:
        if self._closed_reason is not None:
            raise TaskError(f"{self._title()} {self._closed_reason}") from None

    def _title(self) -> str:
        return f'The worker "{plain(self.lease.name)}"'


def _disown_in_child() -> None:
    for supervisor in list(_all):
        supervisor.disown()


_all: weakref.WeakSet[Supervisor] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown_in_child)
