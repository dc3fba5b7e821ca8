"""A few threads that share one copy in host memory. They stay, since starting one takes as long as copying a MiB."""

import ctypes
import queue
import sys
import threading

_LEAST_PIECE = 256 << 10


class Copiers:
    def __init__(self, size: int) -> None:
        self._size = size
        self._helpers = 0
        self._pieces: queue.SimpleQueue[tuple[int, int, int, threading.Lock]] = queue.SimpleQueue()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """No helper touches either address afterwards, even if Ctrl-C comes in the middle."""
        count = self._hire(min(self._size, nbytes // _LEAST_PIECE) - 1) + 1
        each, unfinished = nbytes // count // 64 * 64, []
        try:
            for start in range(0, each * (count - 1), each or 1):
                done = threading.Lock()
                done.acquire()
                self._pieces.put((target + start, source + start, each, done))
                unfinished.append(done)
            start = each * (count - 1)
            ctypes.memmove(target + start, source + start, nbytes - start)
            while unfinished:
                with unfinished[-1]:
                    unfinished.pop()
        finally:
            for done in unfinished:
                done.acquire()

    def _hire(self, wanted: int) -> int:
        if sys.is_finalizing():  # daemon threads no longer run
            return 0
        while self._helpers < wanted:
            try:
                threading.Thread(target=self._serve, name="numweld-copier", daemon=True).start()
            except RuntimeError:  # the interpreter is closing, or the process may have no more threads
                return self._helpers
            self._helpers += 1
        return max(0, wanted)

    def _serve(self) -> None:
        while True:
            target, source, nbytes, done = self._pieces.get()
            ctypes.memmove(target, source, nbytes)
            done.release()
