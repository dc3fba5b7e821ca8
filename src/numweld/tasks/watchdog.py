"""Watches a process from outside, so that it can be reported on even when it is stuck."""

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from numbers import Real

from numweld import settings
from numweld.leases import Lease
from numweld.runtime.memfd import create_memfd
from numweld.runtime.progress_table import (
    CURSOR,
    DEVICE_UNTRACKED,
    MAIN_THREAD,
    REAPER_PID,
    WORKER_PID,
    Entry,
    ProgressTable,
)
from numweld.tasks import reaper, stacks
from numweld.tasks.devices import DeviceQuery
from numweld.tasks.failures import Report
from numweld.tasks.report import Count, Movement, Step, Thread

_POLL_SECONDS = 0.05
_STACK_SAMPLES = 6
_QUERY_SECONDS = 0.25  # allowed for the stacks, and again for the driver, so that a report takes under a second
_RECENT_SECONDS = 1.0


class Watchdog:
    """Start `command(...)` with `environment()` added and `descriptors` passed on. Then `wait` for each task."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.table = ProgressTable()
        self.table.phase = "starting"
        self._stacks = create_memfd("stacks")
        self.descriptors = self.table.descriptor, self._stacks
        self._began = self._moved = time.monotonic()
        self._seen: object = None

    def command(self, command: Sequence[str]) -> list[str]:
        return [sys.executable, "-I", "-S", reaper.__file__, str(os.getpid()), str(self.table.descriptor), *command]

    def environment(self) -> dict[str, str]:
        return {settings.WATCHDOG.name: ",".join(map(str, self.descriptors))}

    def wait(self, is_done: Callable[[float], object], limit: float | None) -> bool:
        """Wait for the task, and return False if it passes `limit`. `is_done(seconds)` blocks at most that long."""
        self._began = self._moved = now = time.monotonic()
        self._seen = None
        deadline = now + (math.inf if limit is None else limit)
        while not is_done(max(0.0, min(_POLL_SECONDS, deadline - now))):
            if now >= deadline:
                return False
            self._poll_progress()
            now = time.monotonic()
        return True

    def timed_out(self, task: str, limit: float | None) -> Report:
        """Report on the process while it still runs. Taking its stacks can disturb it, so end it afterwards."""
        query, phase, pid = DeviceQuery(self._lease), self.table.phase, self.table.words[WORKER_PID]
        queued, unfinished = self._progress()
        began, (_, used_before) = time.monotonic(), _process_state(pid)
        dumps: list[list[Thread]] = []
        # The process installs its signal handler before it publishes its main thread. Any earlier signal kills it.
        while self.table.words[MAIN_THREAD] and len(dumps) < _STACK_SAMPLES:
            dump = stacks.request(pid, self._stacks, began + _QUERY_SECONDS - time.monotonic())
            if not (threads := stacks.parse(dump, self.table.words[MAIN_THREAD], crashed=False)):
                break
            dumps.append(threads)
        self._poll_progress()
        now, (state, used) = time.monotonic(), _process_state(pid)
        python_moved = any(dump[0] != dumps[0][0] for dump in dumps) if len(dumps) > 1 else None
        recent = min(_RECENT_SECONDS, (now - self._began) / 2)
        stalled = bool(unfinished) and now - unfinished[0].began > recent  # Python may be polling a stuck device
        is_slow = now - self._moved < recent or (bool(python_moved) and not stalled)
        cores = None if used is None or used_before is None else round((used - used_before) / (now - began), 2)
        movement = Movement("slow" if is_slow else "stuck", round(now - self._moved, 3), python_moved, cores, state)
        return self._report(task, phase, limit, None, queued, unfinished, movement, dumps[0] if dumps else [], query)

    def crashed(self, task: str, limit: float | None, status: int) -> Report:
        threads = stacks.parse(stacks.written(self._stacks), self.table.words[MAIN_THREAD], crashed=True)
        query = DeviceQuery(self._lease)
        return self._report(task, self.table.phase, limit, status, *self._progress(), None, threads, query)

    def end(self) -> bool:
        """Ask the reaper to kill the process and its descendants. False if the reaper has not started yet."""
        if pid := self.table.words[REAPER_PID]:
            with suppress(ProcessLookupError):
                os.kill(pid, reaper.END)
        return bool(pid)

    def close(self) -> None:
        self.table.close()
        os.close(self._stacks)

    def _poll_progress(self) -> None:
        seen = sum(self.table.queued().values()) - len(self.table.unfinished_slots()), self.table.flags[CURSOR]
        if seen != self._seen and (self._seen is not None or seen[0] > 0):
            self._moved = time.monotonic()
        self._seen = seen

    def _progress(self) -> tuple[dict[str, int], list[Entry]]:
        unfinished = self.table.unfinished()
        return self.table.queued(), unfinished

    def _step(self, entry: Entry) -> Step:
        layers = [entry.layer] if entry.layer else []
        if entry.is_replay:
            layers = next(iter(self.table.stages[self.table.flags[CURSOR] :]), [])
        place = stacks.users_frame([stacks.frame_at(entry.file, entry.line)]) if entry.file else None
        return Step(entry.kind, entry.name, round(time.monotonic() - entry.began, 3), layers, place)

    def _report(
        self,
        task: str,
        phase: str,
        limit: float | None,
        status: int | None,
        queued: dict[str, int],
        unfinished: list[Entry],
        movement: Movement | None,
        threads: list[Thread],
        query: DeviceQuery,
    ) -> Report:
        query.join(_QUERY_SECONDS)
        left = Counter(entry.kind for entry in unfinished)
        return Report(
            outcome="timeout" if status is None else "crash",
            owner=self._lease.name,
            task=task,
            phase=phase,
            elapsed=round(time.monotonic() - self._began, 3),
            limit=limit,
            status=status,
            when=datetime.now(UTC).isoformat(timespec="seconds"),
            counts={kind: Count(max(n, left[kind]), max(0, n - left[kind])) for kind, n in queued.items()},
            sees_device=not self.table.words[DEVICE_UNTRACKED],
            step=self._step(unfinished[0]) if unfinished else None,
            place=stacks.users_frame(threads[0].frames) if threads else None,
            movement=movement,
            threads=threads,
            devices=query.states,
        )


def checked_limit(timeout: object) -> float | None:
    if timeout is not None and (isinstance(timeout, bool) or not isinstance(timeout, Real) or not float(timeout) > 0):
        raise ValueError(f"timeout must be a number of seconds above 0, or None for no limit; got {timeout!r}")
    return None if timeout is None or math.isinf(timeout) else float(timeout)


def _process_state(pid: int) -> tuple[str | None, float | None]:
    """A process's state code, as `ps` shows it, and the CPU seconds that it has used."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return fields[0].decode(), (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    except (OSError, IndexError):
        return None, None
