"""The owner's handle on one worker process, from its start to its end."""

import json
import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import Any

from numweld import settings
from numweld.errors import TaskError
from numweld.leases import Lease
from numweld.runtime.memfd import create_memfd
from numweld.runtime.progress_table import WORKER_PID
from numweld.tasks import service, start
from numweld.tasks.channel import Channel
from numweld.tasks.failures import TaskCrash, TaskTimeout
from numweld.tasks.serialization import Payload
from numweld.tasks.watchdog import Watchdog

_START_SECONDS = 120.0
_EXIT_SECONDS = 2.0
_BRIEF_SECONDS = 0.2
_TEARDOWN_SECONDS = 30.0  # A GPU driver can take this long to release a killed process.


class Process:
    """`is_usable` is false while a call is in flight, and permanently after a timeout, crash or device fault."""

    def __init__(self, lease: Lease) -> None:
        self.is_usable = False
        self._search_paths = _search_paths()
        with ExitStack() as undo, ExitStack() as theirs:
            self._watchdog = Watchdog(lease)
            undo.callback(self._watchdog.close)
            # The owner keeps the read end of the call pipe open too, so that a dead worker causes no SIGPIPE.
            memory, (calls_read, call), (answers_read, answer) = create_memfd("channel"), os.pipe(), os.pipe()
            self._channel = Channel(memory, answers_read, call)
            undo.callback(self._channel.close)
            undo.callback(os.close, calls_read)
            theirs.callback(os.close, answer)
            handover = json.dumps([self._search_paths[1], [memory, calls_read, answer]])
            self._reaper = subprocess.Popen(
                self._watchdog.command([sys.executable, "-P", start.__file__, handover]),
                stdin=subprocess.DEVNULL,
                env={**os.environ, **lease.child_environment(), **_device(lease), **self._watchdog.environment()},
                pass_fds=(memory, calls_read, answer, *self._watchdog.descriptors, *lease.child_descriptors()),
                start_new_session=True,  # Shields the reaper from Ctrl-C and from a kill of the owner's group.
            )
            self._resources = undo.pop_all()

    @property
    def pid(self) -> int:
        return self._watchdog.table.words[WORKER_PID]

    def wait_until_started(self) -> None:
        self._answer("The start", _START_SECONDS)

    def has_died(self) -> bool:
        """An idle worker sends nothing, so any event means that it has died."""
        return self._has_event(0)

    def call(self, task: str, payload: Payload, limit: float | None) -> Any:
        if (search_paths := _search_paths()) != self._search_paths:
            self._search_paths = search_paths
            self.call(task, Payload((service.set_search_paths, search_paths, {})), limit)
        self.is_usable = False
        table = self._watchdog.table
        table.restart_counts()
        table.phase = "unpacking the function and its arguments"
        self._channel.send(payload)
        return self._answer(task, limit)

    def kill(self) -> None:
        """Kill the process and its descendants, without waiting for a GPU driver to release them."""
        while self._reaper.poll() is None and not self._watchdog.end():
            self._wait(0.01)
        self._wait(_BRIEF_SECONDS)

    def close(self) -> None:
        if self.is_usable:
            self.is_usable = False
            self._channel.hang_up()
            self._wait(_EXIT_SECONDS)
        self.kill()
        self._wait(_TEARDOWN_SECONDS)
        self._resources.close()

    def disown(self) -> None:
        """In a forked child: close the inherited memory and pipes, without touching the parent's worker."""
        self._reaper.returncode = 0
        self._resources.close()

    def _answer(self, task: str, limit: float | None) -> Any:
        try:
            if not self._watchdog.wait(self._has_event, limit):
                raise TaskTimeout(self._watchdog.timed_out(task, limit))
            if not self._channel.is_readable(0) or (message := self._channel.receive()) is None:
                raise TaskCrash(self._watchdog.crashed(task, limit, self._reaper.wait()))
        except BaseException:  # This includes Ctrl-C: the reply would never be read.
            self.kill()
            raise
        self.is_usable = True
        try:
            value, raised, has_faulted = pickle.loads(message[0], buffers=message[1])
        except Exception as cause:
            raise TaskError(f"{task} finished, but what it sent back cannot be unpacked here: {cause!r}") from cause
        if has_faulted:
            self.is_usable = False
            self.kill()
        if raised is not None:
            raise raised.error()
        return value

    def _has_event(self, seconds: float) -> bool:
        """Whether a reply or a death is pending. A fork in another thread may hold the pipe open, so poll too."""
        return self._channel.is_readable(seconds) or self._reaper.poll() is not None

    def _wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._reaper.wait(seconds)


def _search_paths() -> tuple[str, list[str]]:
    try:
        folder = os.getcwd()
    except OSError:  # It has been removed.
        folder = ""
    return folder, [entry for entry in sys.path if isinstance(entry, str)]


def _device(lease: Lease) -> dict[str, str]:
    """NUMWELD_DEVICE for the worker. It sees only its leased GPUs, so the owner's ordinal would be wrong there."""
    if lease.devices == ["cpu"]:
        return {settings.DEVICE.name: "cpu"}
    return {settings.DEVICE.name: "cuda"} if settings.DEVICE.get().startswith("cuda") else {}
