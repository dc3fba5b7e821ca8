"""The threads that share a CPU kernel's work. `native/workers.c` runs them."""

import os

from numweld._native import Workers
from numweld.runtime.workers import share_of


class ThreadPool:
    """One kernel runs at a time: callers hold `lazy.lock`."""

    def __init__(self, size: int) -> None:
        self._size, self._workers = size, Workers()
        _all.append(self._workers)

    def run(self, function: int, arguments: int, items: int, per_chunk: int) -> None:
        self._workers.run(function, arguments, items, per_chunk, share_of(self._size))


def _stop_helpers() -> None:
    """A fork then copies no thread. The next kernel starts new ones."""
    for workers in _all:
        workers.stop()


_all: list[Workers] = []
os.register_at_fork(before=_stop_helpers)  # registered early, so that it runs after hooks that may start helpers
