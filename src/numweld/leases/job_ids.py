"""Gives each job the next small number, with no lock and without writing to another user's file.

A job takes the id N by creating the empty file `N.job` in the lease folder. The highest of these is never removed.
"""

import os
import re
from contextlib import suppress

from numweld.leases.folder import Folder

_MARKER = re.compile(r"([0-9]{1,15})\.job")


def new_job_id(folder: Folder, above: int = 0) -> int:
    number = above
    while True:
        number = max(number, *_taken(folder)) + 1
        try:
            os.close(os.open(f"{number}.job", os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder.fileno()))
        except FileExistsError:
            continue
        taken = _taken(folder)
        if max(taken) <= number:  # Otherwise this number may have been used, and its file removed, in the meantime.
            break
    for older in taken - {0, number}:
        with suppress(OSError):  # Another user's stays until that user's next job.
            os.unlink(f"{older}.job", dir_fd=folder.fileno())
    return number


def _taken(folder: Folder) -> set[int]:
    return {0, *(int(match[1]) for name in os.listdir(folder.fileno()) if (match := _MARKER.fullmatch(name)))}
