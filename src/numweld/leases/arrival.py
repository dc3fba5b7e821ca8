"""Makes commands that a shell starts with `&` reach the queue in the order in which they were typed.

Each takes a different time to start Python, so each waits here until those started before it have arrived.
"""

import os
import sys
import time

from numweld.hardware.processes import Process, all_processes, command_line, process
from numweld.leases.folder import Folder

_STARTED_TOGETHER = 10  # Seconds. An older process is doing something other than starting.
_PATIENCE = 30.0
_NAP = 0.02


def let_earlier_commands_arrive(folder: Folder) -> None:
    if (me := process(os.getpid())) is None:
        return
    ours = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 2]  # Up to the name of the subcommand.
    oldest = me.started - _STARTED_TOGETHER * os.sysconf("SC_CLK_TCK")
    give_up = time.monotonic() + _PATIENCE
    earlier = [
        each
        for each in all_processes()
        if each.session == me.session
        and (oldest, 0) < (each.started, each.pid) < (me.started, me.pid)
        and command_line(each.pid)[: len(ours)] == ours
    ]
    while (earlier := _still_starting(earlier, folder)) and time.monotonic() < give_up:
        time.sleep(_NAP * len(earlier))


def _still_starting(processes: list[Process], folder: Folder) -> list[Process]:
    """One that has a record has arrived, and one that has a child is running its command without a lease."""
    if not processes:
        return []
    running = all_processes()
    arrived = {record.pid for record in folder.records()} | {each.parent for each in running}
    starting = {each.pid for each in processes} - arrived
    return [each for each in running if each.pid in starting and not each.is_stopped]
