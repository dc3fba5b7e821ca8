"""The watched process's side of a watchdog."""

import io
import os
import sys
import threading

from numweld import settings
from numweld.runtime import progress
from numweld.runtime.board import MAIN_THREAD, Board
from numweld.tasks import stacks


def publish_progress() -> Board | None:
    """Let the watchdog that started this process see its work and its stacks. Without one, do nothing."""
    numbers = settings.WATCHDOG.get()
    if not numbers:
        return None
    del os.environ[settings.WATCHDOG.name]  # This process's children are not the ones being watched.
    board_descriptor, stacks_descriptor = map(int, numbers.split(","))
    for descriptor in (board_descriptor, stacks_descriptor):
        os.set_inheritable(descriptor, False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # What is printed just before a hang must not die in a buffer.
        sys.stdout.reconfigure(line_buffering=True)
    board = Board(board_descriptor)
    progress.publish_on(board)
    stacks.offer(stacks_descriptor)
    board.words[MAIN_THREAD] = threading.get_ident()
    board.phase = "running"
    return board
