"""A thread in the holder's own process that notes when its GPUs are busy, and enforces its time and idle limits."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Literal

from numweld.hardware import nvml
from numweld.hardware.gpus import Gpu
from numweld.leases.folder import Entry
from numweld.leases.limits import Limits, finite, grace_time, warning_time
from numweld.leases.wording import duration, plain

_log = logging.getLogger("numweld.leases")

_SAMPLE_SECONDS = 0.5  # NVML's load is an average over the last 1/6 to 1 s.

Expiry = Literal["timeout", "idle"]


class Monitor(threading.Thread):
    """Calls `expire(why, grace)` when a limit is reached, never without a warning some time before."""

    def __init__(self, entry: Entry, gpus: list[Gpu], limits: Limits, expire: Callable[[Expiry, float], None]) -> None:
        super().__init__(name="numweld-lease", daemon=True)
        self.is_released = threading.Event()
        self._entry, self._gpus, self._expire = entry, gpus, expire
        self._is_expiring = False
        self._deciding = threading.RLock()  # Nothing is touched or ended once the lease has been released.
        self._limits: dict[Expiry, float] = {}
        if timeout := finite(limits.timeout):
            self._limits["timeout"] = timeout
        if gpus and (idle_timeout := finite(limits.idle_timeout)):
            self._limits["idle"] = idle_timeout

    def start_if_needed(self) -> None:
        if self._limits or any(real.uuid == gpu.uuid for real in nvml.real_gpus() for gpu in self._gpus):
            # The thread inherits this mask, so that signals still go to the program's own threads.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                self.start()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def stop(self) -> None:
        """If the job is being ended, this waits until it has ended, so that nobody gets its GPUs too soon."""
        with self._deciding:
            self.is_released.set()
        if self._is_expiring and self is not threading.current_thread():
            self.join()

    def run(self) -> None:
        counted_from = dict.fromkeys(self._limits, time.monotonic())
        ends: dict[Expiry, float] = {}  # For the limits that the holder has been warned of.
        now = next_look = time.monotonic()
        while not self.is_released.wait(next_look - now):
            with _no_fork:
                is_busy = any(nvml.load(gpu) != 0 for gpu in self._gpus)  # A load that is unknown counts as busy.
            now = time.monotonic()
            next_look = now + _SAMPLE_SECONDS
            if is_busy:
                counted_from["idle"] = now
                ends.pop("idle", None)
            reached = [why for why, end in ends.items() if now >= end]
            with self._deciding:
                if self.is_released.is_set():
                    return
                if is_busy:
                    self._entry.touch()
                self._is_expiring = bool(reached)
            if reached:
                self._say(reached[0], "is being ended")
                return self._expire(reached[0], grace_time(self._limits[reached[0]]))
            for why, limit in self._limits.items():
                warn_at = counted_from[why] + limit - warning_time(limit)
                if why not in ends and now >= warn_at:
                    ends[why] = now + warning_time(limit)  # From now, in case the process was suspended.
                    self._say(why, f"will be ended in {duration(warning_time(limit))}")
                next_look = min(next_look, ends.get(why, warn_at))

    def _say(self, why: Expiry, fate: str) -> None:
        record, limit = self._entry.record, duration(self._limits[why])
        cause = f"its time limit is {limit}" if why == "timeout" else f"its GPUs are idle, and may be for only {limit}"
        _log.warning('job %s ("%s") %s: %s.', record.job, plain(record.name), fate, cause)


# A child forked in the middle of a call to NVML would find the library's own lock taken for ever.
_no_fork = threading.Lock()
os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_no_fork.release)
