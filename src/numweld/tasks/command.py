"""Runs a whole command under the watchdog."""

import os
import signal
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing

from numweld.leases import Lease, run_command
from numweld.tasks import stacks
from numweld.tasks.failures import Report
from numweld.tasks.watchdog import Watchdog, checked_limit


def supervise_command(
    lease: Lease, command: Sequence[str], environment: Mapping[str, str] | None = None, *, task: str, timeout: float
) -> tuple[int, Report | None]:
    """As `leases.run_command`, with a deadline: the exit status, and a report if it timed out or crashed.

    A command that timed out counts as killed. The report names lines and steps if the command is Python that has
    called `publish_progress()`.
    """
    limit, finished = checked_limit(timeout), threading.Event()
    reports: list[Report] = []

    def watch() -> None:
        if not watchdog.wait(finished.wait, limit):
            try:
                reports.append(watchdog.timed_out(task, limit))
            finally:
                while not finished.is_set() and not watchdog.end():
                    finished.wait(0.01)

    with closing(Watchdog(lease)) as watchdog:
        for descriptor in watchdog.descriptors:
            os.set_inheritable(descriptor, True)
        watcher = threading.Thread(target=watch, name="numweld-watchdog", daemon=True)
        watcher.start()
        try:
            status = run_command(lease, watchdog.command(command), {**(environment or {}), **watchdog.environment()})
        finally:
            finished.set()
            watcher.join()
        if reports:
            return -signal.SIGKILL, reports[0]
        return status, watchdog.crashed(task, limit, status) if -status in stacks.FATAL else None
