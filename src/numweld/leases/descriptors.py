"""File descriptors that a forked child closes, so that it neither keeps nor drops its parent's locks."""

import fcntl
import os
import threading
from typing import Self


class Descriptor:
    """An open file. A lock on it belongs to every copy of the descriptor, and a fork makes a copy."""

    def __init__(self, path: str, flags: int, mode: int = 0o600, *, dir_fd: int | None = None) -> None:
        with _no_fork:
            self._number = os.open(path, flags, mode, dir_fd=dir_fd)
            _open.add(self)

    def fileno(self) -> int:
        return self._number

    @property
    def is_open(self) -> bool:
        return self in _open

    def close(self) -> None:
        """Unlock and close. The unlock also takes the lock from the commands that were handed a copy."""
        with _no_fork:
            if self in _open:
                _open.remove(self)
                fcntl.flock(self._number, fcntl.LOCK_UN)
                os.close(self._number)
                self._number = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _close_in_child() -> None:
    while _open:
        descriptor = _open.pop()
        os.close(descriptor._number)
        descriptor._number = -1
    _no_fork.release()


_open: set[Descriptor] = set()
_no_fork = threading.RLock()
os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_close_in_child)
