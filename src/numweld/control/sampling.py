"""Which lines the host's own time goes to, found by looking at one thread's stack at intervals."""

import _thread
import os
import sys
import sysconfig
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from types import FrameType

from numweld.lazy.lock import lock
from numweld.runtime.sites import Site

_INTERVAL = 0.01
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_THE_USERS = (_OURS, sysconfig.get_path("stdlib") + os.sep, "<frozen ", "<numweld ")
_CALLING_NUMPY = f"{_OURS}arrays/dispatch/numpys.py", f"{_OURS}arrays/functions/draws/"
_STARTING = frozenset(["_find_and_load", "_open_gpu"])
_running: set["Sampler"] = set()


class Sampler:
    """Watches the thread that made it, except while `is_busy` says that its time is being counted elsewhere.

    `seconds` is by site and cause: "starting", "planning", "operations", "python", "numpy" or a library's name.
    """

    def __init__(self, is_busy: Callable[[int], object]) -> None:
        self.seconds: dict[tuple[Site, str], float] = defaultdict(float)
        self._thread, self._is_busy = _thread.get_ident(), is_busy
        self._go_on, self._alive = _thread.allocate_lock(), _thread.allocate_lock()

    def start(self) -> None:
        with lock:
            _running.add(self)
            self._resume()

    def stop(self) -> None:
        with lock:
            if self in _running:
                _running.remove(self)
                self._pause()

    def _resume(self) -> None:
        self._go_on.acquire()
        self._alive.acquire()
        _thread.start_new_thread(self._watch, ())  # a bare thread, which the program cannot list or join

    def _pause(self) -> None:
        self._go_on.release()
        with self._alive:
            self._go_on.release()

    def _watch(self) -> None:
        try:
            last = time.perf_counter()
            while not self._go_on.acquire(timeout=_INTERVAL):
                found = None if self._is_busy(self._thread) else _place(sys._current_frames().get(self._thread))
                before, last = last, time.perf_counter()
                if found:
                    self.seconds[found] += last - before
        finally:
            self._alive.release()


def _place(innermost: FrameType | None) -> tuple[Site, str] | None:
    """The user's nearest line, and what it is waiting for."""
    below: list[FrameType] = []
    for frame, _ in traceback.walk_stack(innermost) if innermost else ():
        file = frame.f_code.co_filename
        if not file.startswith(_NOT_THE_USERS) and "-packages/" not in file:
            return ((frame.f_code, frame.f_lasti), cause) if (cause := _cause(below)) else None
        below.append(frame)
    return None


def _cause(frames: list[FrameType]) -> str | None:
    """None while it waits for the GPU, whose time the profile has already."""
    functions = {frame.f_code.co_name for frame in frames}
    if not _STARTING.isdisjoint(functions):
        return "starting"
    if "new_plan" in functions:
        return "planning"
    if not frames:
        return "python"
    if frames[0].f_code.co_filename.startswith(f"{_OURS}runtime/cuda/"):
        return None
    if frames[0].f_code.co_filename.startswith(_CALLING_NUMPY):
        return "numpy"
    package = str(frames[-1].f_globals.get("__name__")).partition(".")[0]
    return {"numweld": "operations", "numpy": "python"}.get(package, package)  # NumPy's own frames mean small arrays


def _before_fork() -> None:
    """Python warns of a fork while another thread runs."""
    lock.acquire()
    for sampler in _running:
        sampler._pause()


def _after_fork(is_parent: bool) -> None:
    if not is_parent:
        _running.clear()
    for sampler in _running:
        sampler._resume()
    lock.release()


os.register_at_fork(
    before=_before_fork, after_in_parent=lambda: _after_fork(True), after_in_child=lambda: _after_fork(False)
)
