"""Finds the processes that run under a lease, and ends them. Another user's process is never signalled."""

import os
import signal
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from numweld import settings
from numweld.hardware.processes import Process, all_processes, owner, proc_file, process, with_descendants

CANCEL_GRACE = 10.0  # Seconds between SIGTERM and SIGKILL.
_NAP = 0.05


def members(record_ids: Collection[str], *, with_own_children: bool = False) -> list[Process]:
    """The processes that took these leases or inherited them, and their descendants. This process is left out.

    They are known by the lease's id in their environment, or by its lock, and never by the pid in its record: that
    may be another container's, or have been used again.
    """
    everyone, me = all_processes(), os.getpid()
    marked = [each.pid for each in everyone if each.pid != me and _is_marked(each.pid, record_ids)]
    return [each for each in with_descendants(marked + [me] * with_own_children, everyone) if each.pid != me]


def end(find: Callable[[], list[Process]], grace: float, patience: float = float("inf")) -> None:
    """SIGTERM, and after `grace` seconds SIGKILL. Returns when `find` finds none, or `patience` seconds after that."""
    processes, kill_at = find(), time.monotonic() + grace
    send(signal.SIGTERM, processes)
    send(signal.SIGCONT, processes)  # A suspended process would not act on SIGTERM.
    # A process whose parent has just ended may have nothing left by which `find` knows it.
    while processes := list({each.pid: each for each in (*filter(_lives, processes), *find())}.values()):
        if time.monotonic() > kill_at:
            send(signal.SIGKILL, processes)
        if time.monotonic() > kill_at + patience:
            return
        time.sleep(_NAP)


def send(number: signal.Signals, processes: list[Process]) -> None:
    for each in processes:
        if owner(each.pid) == os.geteuid() and _lives(each):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(each.pid, number)


def _lives(known: Process) -> bool:
    found = process(known.pid)
    return found is not None and found.started == known.started


def _is_marked(pid: int, record_ids: Collection[str]) -> bool:
    if owner(pid) != os.geteuid():
        return False
    prefix = f"{settings.LEASE_PARENT.name}=".encode()
    for variable in proc_file(pid, "environ").split(b"\0"):
        if variable.startswith(prefix) and any(each.encode() in variable for each in record_ids):
            return True
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for link in descriptors:
            with suppress(OSError):
                name, _, suffix = os.path.basename(os.readlink(link)).partition(".")
                # Whoever looks at the folder opens records too, but only for reading.
                if suffix == "lease" and name in record_ids and os.lstat(link).st_mode & stat.S_IWUSR:
                    return True
    return False
