"""The threads that share a CPU kernel's work.

The caller posts tickets and works through them itself; helpers take what they can. Between kernels a helper
spins in native code for a moment, then sleeps on a Python lock. `team_source.py` has the native half.
"""

import ctypes
import os
import threading

_Lead = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_Help = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
_SPINS = 1000  # each yields the core; together they last about as long as the Python between two kernels


class Team:
    """One kernel runs at a time: callers hold the recorder's lock."""

    def __init__(self, size: int, lead: int, help: int) -> None:
        self._size = size
        self._lead = _Lead(lead)
        self._help = _Help(help)
        self._board = (ctypes.c_int64 * 32)()
        self._helpers: list[tuple[threading.Thread, threading.Lock]] = []
        self._leaving = False
        os.register_at_fork(before=self._dismiss)

    def run(self, function: int, arguments: int, items: int, per_ticket: int) -> None:
        tickets = -(-items // per_ticket)
        if tickets > 1:
            while len(self._helpers) < min(tickets, self._size) - 1:
                self._hire()
            for _, bell in self._helpers[: tickets - 1]:
                if bell.locked():
                    bell.release()
        self._lead(self._board, function, arguments, items, per_ticket)

    def _hire(self) -> None:
        bell = threading.Lock()
        thread = threading.Thread(target=self._serve, args=(bell,), name="numweld-helper", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # the interpreter is closing, or the process may have no more threads
            self._size = len(self._helpers) + 1
        else:
            self._helpers.append((thread, bell))

    def _serve(self, bell: threading.Lock) -> None:
        while bell.acquire() and not self._leaving:
            self._help(self._board, _SPINS)

    def _dismiss(self) -> None:
        """End the helpers, so that a fork copies no thread. The next kernel hires new ones."""
        self._leaving = True
        for thread, bell in self._helpers:
            while thread.is_alive():
                if bell.locked():
                    bell.release()
                thread.join(0.001)
        self._helpers.clear()
        self._leaving = False
