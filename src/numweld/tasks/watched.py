"""The watched process's side of a watchdog."""

import io
import os
import sys
import threading

from numweld import settings
from numweld.runtime import progress
from numweld.runtime.progress_table import MAIN_THREAD, ProgressTable
from numweld.tasks import stacks


def publish_progress() -> ProgressTable | None:
    """Let the watchdog that started this process see its work and its stacks. Without one, do nothing."""
    numbers = settings.WATCHDOG.get()
    if not numbers:
        return None
    del os.environ[settings.WATCHDOG.name]  # This process's children are not the ones being watched.
    table_descriptor, stacks_descriptor = map(int, numbers.split(","))
    for descriptor in (table_descriptor, stacks_descriptor):
        os.set_inheritable(descriptor, False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # What is printed just before a hang must not die in a buffer.
        sys.stdout.reconfigure(line_buffering=True)
    table = ProgressTable(table_descriptor)
    progress.publish_on(table)
    stacks.install_handlers(stacks_descriptor)
    table.words[MAIN_THREAD] = threading.get_ident()
    table.phase = "running"
    return table
