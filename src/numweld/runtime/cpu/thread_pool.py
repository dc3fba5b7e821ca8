"""The threads that share a CPU kernel's work.

The caller posts chunks and works through them itself; helpers take what they can. Between kernels a helper
spins in native code for a moment, then sleeps on a Python lock. `thread_pool_source.py` has the native half.
"""

import ctypes
import os
import threading

from numweld.runtime.workers import share_of

_Lead = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_Help = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_SPINS = 1000  # each yields the core; together they last about as long as the Python between two kernels


class ThreadPool:
    """One kernel runs at a time: callers hold `lazy.lock`."""

    def __init__(self, size: int, lead: int, help: int) -> None:
        self._size = size
        self._lead = _Lead(lead)
        self._help = _Help(help)
        self._queue = (ctypes.c_int64 * 32)()
        self._helpers: list[tuple[threading.Thread, threading.Lock]] = []
        self._leaving = False
        _pools.append(self)

    def run(self, function: int, arguments: int, items: int, per_chunk: int) -> None:
        chunks = -(-items // per_chunk)
        if chunks > 1:
            threads = share_of(chunks)
            while len(self._helpers) < min(threads, self._size) - 1:
                self._start_worker()
            for _, wakeup in self._helpers[: threads - 1]:
                if wakeup.locked():
                    wakeup.release()
        self._lead(self._queue, function, arguments, items, per_chunk)

    def _start_worker(self) -> None:
        wakeup = threading.Lock()
        thread = threading.Thread(target=self._serve, args=(wakeup,), name="numweld-helper", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # the interpreter is closing, or the process may have no more threads
            self._size = len(self._helpers) + 1
        else:
            self._helpers.append((thread, wakeup))

    def _serve(self, wakeup: threading.Lock) -> None:
        while wakeup.acquire() and not self._leaving:
            self._help(self._queue, _SPINS)

    def _stop_workers(self) -> None:
        """End the helpers, so that a fork copies no thread. The next kernel starts new ones."""
        self._leaving = True
        for thread, wakeup in self._helpers:
            while thread.is_alive():
                if wakeup.locked():
                    wakeup.release()
                thread.join(0.001)
        self._helpers.clear()
        self._leaving = False


def _stop_all_workers() -> None:
    for pool in _pools:
        pool._stop_workers()


_pools: list[ThreadPool] = []
os.register_at_fork(before=_stop_all_workers)  # registered early, so that it runs after hooks that may start helpers
