"""Standard streams for a script that runs twice: the same input both times, and its output kept."""

import os
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_CHUNK = 1 << 16


class Replay:
    """Gives both runs the same standard input. A pipe is read on demand, so an endless one does not block."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._reading = threading.Lock()
        self._is_pipe, self._start = False, None
        with suppress(OSError):  # It is closed, or a terminal.
            mode = os.fstat(0).st_mode
            self._is_pipe = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
            self._start = os.lseek(0, 0, os.SEEK_CUR)

    @contextmanager
    def stdin(self) -> Iterator[int | None]:
        """A descriptor for one run, or None if it is to use this process's."""
        if not self._is_pipe:
            if self._start is not None:
                os.lseek(0, self._start, os.SEEK_SET)
            yield None
            return
        reader, writer = os.pipe()
        threading.Thread(target=self._feed, args=(writer,), daemon=True).start()
        try:
            yield reader
        finally:
            os.close(reader)

    def _feed(self, writer: int) -> None:
        index = 0
        with suppress(OSError), open(writer, "wb") as pipe:
            while chunk := self._chunk(index):
                pipe.write(chunk)
                pipe.flush()
                index += 1

    def _chunk(self, index: int) -> bytes:
        if index == len(self._chunks):
            with self._reading:  # The first run's feeder may still be waiting for this very chunk.
                if index == len(self._chunks):
                    self._chunks.append(os.read(0, _CHUNK))
        return self._chunks[index]


class Capture:
    """A run's output. It goes through a file, so a process that the script leaves behind cannot keep it open."""

    def __init__(self) -> None:
        self.text = ""

    @contextmanager
    def stdout(self, shown: bool) -> Iterator[int]:
        with tempfile.TemporaryFile("a+b") as file:
            ended = threading.Event()
            follower = threading.Thread(target=_follow, args=(file.fileno(), ended), daemon=True)
            if shown:
                follower.start()
            try:
                yield file.fileno()
            finally:
                ended.set()
            if shown:
                follower.join()
            file.seek(0)
            self.text = file.read().decode(errors="backslashreplace")


def _follow(descriptor: int, ended: threading.Event) -> None:
    done, is_last = 0, False
    with suppress(OSError):  # Nobody is reading any more, but the comparison is still wanted.
        while not is_last:
            is_last = ended.wait(0.05)
            while chunk := os.pread(descriptor, _CHUNK, done):
                done += os.write(1, chunk)
