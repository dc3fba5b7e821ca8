"""Gets Python stacks from a stuck or crashed process, which faulthandler writes from a signal handler."""

import faulthandler
import linecache
import os
import re
import signal
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

from numweld.tasks.report import Frame, Thread

FATAL = (signal.SIGSEGV, signal.SIGFPE, signal.SIGABRT, signal.SIGBUS, signal.SIGILL)
_DUMP_SIGNAL = signal.SIGRTMIN + 4
_QUIET_SECONDS = 0.015  # the dump has no end mark, so it is taken as whole once it stops growing
_THREAD = re.compile(r"(Current thread|Thread) 0x([0-9a-f]+)")
_FRAME = re.compile(r'  File "(.*)", line (\d+|\?\?\?) in (.*)')
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}))")
_OURS = f"{Path(__file__).parent.parent}/"
_LIBRARIES = (_OURS, "<frozen ", *{f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib", "platlib")})


def install_handlers(descriptor: int) -> None:
    """Make this process write its stacks to `descriptor` on request, and when it crashes."""
    faulthandler.enable(descriptor)
    faulthandler.register(_DUMP_SIGNAL, descriptor)


def request(pid: int, descriptor: int, timeout: float) -> str:
    """Signal a process and read its dump. Empty if it is stopped, blocks the signal, or is inside a driver."""
    start = size = os.fstat(descriptor).st_size
    with suppress(OSError):
        os.kill(pid, _DUMP_SIGNAL)
    give_up = time.monotonic() + timeout
    while time.monotonic() < give_up:
        time.sleep(_QUIET_SECONDS)
        before, size = size, os.fstat(descriptor).st_size
        if start < size == before:
            break
    return written(descriptor, start)


def written(descriptor: int, start: int = 0) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size - start, start).decode("ascii", "replace")


def parse(dump: str, main: int, crashed: bool) -> list[Thread]:
    """The threads, outermost frame first. The first thread is the one that crashed, or else the main one."""
    threads: list[Thread] = []
    frames: list[Frame] = []
    for line in dump.splitlines():
        if heading := _THREAD.match(line):
            frames, is_main = [], int(heading[2], 16) == main
            is_first = heading[1] != "Thread" if crashed else is_main
            threads.insert(0 if is_first else len(threads), Thread("main" if is_main else f"0x{heading[2]}", frames))
        elif found := _FRAME.fullmatch(line):
            frames.insert(0, frame_at(_unescaped(found[1]), int(found[2].strip("?") or 0), _unescaped(found[3])))
    return [thread for thread in threads if thread.frames]


def frame_at(file: str, line: int, function: str | None = None) -> Frame:
    """A frame with its source line, looked up in the owner because the worker cannot read a notebook's cells."""
    linecache.checkcache(file)
    return Frame(file, line, function, linecache.getline(file, line).strip() or None)


def users_frame(frames: list[Frame]) -> Frame | None:
    """The innermost frame of the user's own code; failing that, of any code but numweld's."""
    for passed_over in (_LIBRARIES, _LIBRARIES[:2]):
        for frame in reversed(frames):
            if not frame.file.startswith(passed_over):
                return frame
    return None


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1] or match[2] or match[3], 16)), text)
