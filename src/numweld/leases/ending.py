"""What becomes of a lease's processes when it reaches a limit, and of those that outlive its command."""

import logging
import os
import shlex
import signal
import threading
import time

from numweld.hardware.processes import Process, all_processes, command_line, with_descendants
from numweld.leases.folder import live_records
from numweld.leases.members import end, members
from numweld.leases.records import Record
from numweld.leases.wording import plain

_log = logging.getLogger("numweld.leases")

_STRAGGLER_SECONDS = 0.5  # Helpers, such as multiprocessing's resource tracker, end just after their program.


def end_command(record: Record, grace: float, *, is_whole_program: bool) -> None:
    """End what was started under a lease. With `is_whole_program`, that is every descendant of this process."""
    end(lambda: members({record.id}, with_own_children=is_whole_program), grace)


def end_this_program(record: Record, grace: float, is_released: threading.Event) -> None:
    """End this process and its descendants. It is spared SIGKILL if it answers SIGTERM by releasing the lease."""
    descendants = [members({record.id}, with_own_children=True)]
    end(lambda: descendants.pop() if descendants else [], grace / 2)  # Found just once: a pool replaces its workers.
    if not is_released.is_set():
        os.kill(os.getpid(), signal.SIGTERM)
    if not is_released.wait(grace / 2):
        end(lambda: members({record.id}, with_own_children=True), 0, patience=0.1)
        os.kill(os.getpid(), signal.SIGKILL)


def warn_of_leftovers(record: Record) -> None:
    give_up = time.monotonic() + _STRAGGLER_SECONDS
    while (left := _leftovers(record)) and time.monotonic() < give_up:
        time.sleep(0.02)
    if left:
        others = f" and {len(left) - 1} more" if len(left) > 1 else ""
        _log.warning(
            "the lease has ended with its command, but process %s (%s)%s ran under it and goes on without one. "
            "Let the command wait for what it starts, or use `numweld lease --background`.",
            left[0].pid,
            plain(shlex.join(command_line(left[0].pid))[:100]),
            others,
        )


def _leftovers(record: Record) -> list[Process]:
    if not (left := members({record.id})):
        return []
    with_leases = {other.pid for other in live_records() if record.id in other.ancestors}
    covered = {each.pid for each in with_descendants(with_leases, all_processes())}
    return [each for each in left if each.pid not in covered]
