"""The threads that share a CPU kernel's work. `native/workers.c` runs them."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numweld._native import Workers
from numweld.runtime.workers import share_of

T = TypeVar("T")
R = TypeVar("R")


class ThreadPool:
    """It has one job at a time. A thread that finds it busy does its own job alone."""

    def __init__(self) -> None:
        self._workers = Workers()
        # A fork then copies no thread. These are registered early, so that they run after hooks that start helpers.
        os.register_at_fork(before=lambda: self._workers.stop(), after_in_child=self._renew)

    def _renew(self) -> None:
        self._workers = Workers()

    def run(self, function: int, arguments: int, items: int, per_chunk: int, threads: int) -> None:
        self._workers.run(function, arguments, items, per_chunk, share_of(threads))

    def map(self, function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
        """For calls that release the GIL, and are too short to start threads for. The first error ends it."""
        results: list[Any] = [None] * len(items)
        self._workers.call(lambda k: results.__setitem__(k, function(items[k])), len(items), share_of(threads))
        return results


pool = ThreadPool()
