"""`profile()`: what ran, for which line and for how long, as counts, a table and a Chrome trace."""

import json
import os
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import Self

from numweld.arrays.core.config import config
from numweld.control.advice import advise
from numweld.control.entries import Entry as Entry
from numweld.control.profile_table import Table, table_of
from numweld.control.sampling import Sampler
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.loops.sites import Refusal, refusals
from numweld.runtime import activity, sites
from numweld.runtime.activity import Work
from numweld.runtime.device import Event
from numweld.settings import format_size

PHASES = "compile", "upload", "compute", "download", "fallback", "host"
_PHASE_OF = {"kernel": "compute", "library": "compute", "spill": "download"}
_READ_EVERY = 256  # events are read in batches, so that a long run does not accumulate them


class profile:
    """Watch the work done inside a `with` block, in any thread. Pending work is run when it begins and when it ends."""

    keeps_time = True

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.total = 0.0
        self._open: dict[int, list[tuple[Entry, Event | None]]] = defaultdict(list)  # by thread
        self._queued: list[tuple[Entry, Event, Event]] = []
        self._start = 0.0
        self._earlier_refusals = 0
        self._refusals: list[Refusal] = []  # hot loops that were left to Python

    def __enter__(self) -> Self:
        with lock:
            pending.compute_all(spare_expansions=True)
        self._start = time.perf_counter()
        self._earlier_refusals = len(refusals)
        activity.watchers.append(self)
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            if error is None:
                with lock:
                    pending.compute_all(spare_expansions=True)
                self._read_events(len(self._queued))
        finally:
            activity.watchers.remove(self)
            self._refusals += refusals[self._earlier_refusals :]
            self.total += time.perf_counter() - self._start

    def began(self, work: Work) -> None:
        entry = Entry(work.kind, work.name, work.site, work.nbytes, work.pieces, time.perf_counter() - self._start)
        entry.reason = work.reason
        self._open[threading.get_ident()].append((entry, work.stream.record() if work.stream else None))

    def ended(self, work: Work) -> None:
        unfinished = self._open[threading.get_ident()]
        entry, before = unfinished.pop()
        seconds = time.perf_counter() - self._start - entry.start
        if unfinished:
            unfinished[-1][0].seconds -= seconds
        self.entries.append(entry)
        if before is None or work.stream is None:
            entry.seconds += seconds
            return
        self._queued.append((entry, before, work.stream.record()))
        if len(self._queued) >= 2 * _READ_EVERY:
            self._read_events(_READ_EVERY)

    def _read_events(self, count: int) -> None:
        for entry, before, after in self._queued[:count]:
            entry.seconds = max(0.0, entry.seconds + after.seconds_since(before))
        del self._queued[:count]

    def _count(self, kind: str) -> int:
        return sum(entry.pieces for entry in self.entries if entry.kind == kind)

    @property
    def kernels(self) -> int:
        """Launches of generated and raw kernels."""
        return self._count("kernel")

    @property
    def compiles(self) -> int:
        """Kernels that were compiled, rather than found in a cache."""
        return self._count("compile")

    @property
    def fallbacks(self) -> int:
        """Calls on a GPU's arrays that NumPy ran on the host."""
        return self._count("fallback")

    @property
    def library_calls(self) -> int:
        return self._count("library")

    @property
    def bytes_uploaded(self) -> int:
        return sum(entry.nbytes for entry in self.entries if entry.kind == "upload")

    @property
    def bytes_downloaded(self) -> int:
        return sum(entry.nbytes for entry in self.entries if entry.kind == "download")

    @property
    def bytes_spilled(self) -> int:
        """Of arrays that were put in the host's memory, or moved there, because the GPU was full."""
        return sum(entry.nbytes for entry in self.entries if entry.kind == "spill")

    @property
    def seconds(self) -> dict[str, float]:
        """By phase. Queued work is timed on its device; `host` is the rest of the block's time."""
        found = dict.fromkeys(PHASES, 0.0)
        for entry in self.entries:
            found[_PHASE_OF.get(entry.kind, entry.kind)] += entry.seconds
        found["host"] = max(0.0, self.total - sum(found.values()))
        return found

    def table(self) -> str:
        """The costliest work by line, the totals, and advice on the lines that cost most."""
        return self._table().text()

    __str__ = __repr__ = table

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> Table:
        small = f"arrays of under {config.small:,} elements go to NumPy at once, which counts as host time"
        notes = [small] if config.small else []
        if config.is_tiered and config.small:
            notes.append("so does large work while fusing would not pay; NUMWELD_DEVICE=cpu fuses it from the start")
        notes.append(f"kernels {self.kernels}, compiles {self.compiles}, fallbacks {self.fallbacks}")
        if self.bytes_spilled:
            notes.append(f"{format_size(self.bytes_spilled)} spilled to the host, since the GPU was full")
        notes.append(", ".join(f"{phase} {seconds * 1e3:.1f} ms" for phase, seconds in self.seconds.items()))
        notes += dict.fromkeys(map(str, self._refusals))
        return table_of(self.entries, notes, advise(self.entries, self._host_lines(), self.total))

    def _host_lines(self) -> dict[tuple[sites.Site, str], float]:
        return {}

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file for Perfetto or chrome://tracing. Queued work is shown from when its device was free for it."""
        events, free = [], dict.fromkeys(PHASES, 0.0)
        for entry in sorted(self.entries, key=lambda entry: entry.start):
            phase = _PHASE_OF.get(entry.kind, entry.kind)
            start = max(entry.start, free[phase])
            free[phase] = start + entry.seconds
            details = {"line": entry.line, "bytes": entry.nbytes} | ({"reason": entry.reason} if entry.reason else {})
            events.append(
                {"name": entry.name, "cat": entry.kind, "ph": "X", "ts": start * 1e6, "dur": entry.seconds * 1e6}
                | {"pid": os.getpid(), "tid": PHASES.index(phase), "args": details}
            )
        names = [
            {"name": "thread_name", "ph": "M", "pid": os.getpid(), "tid": number, "args": {"name": phase}}
            for number, phase in enumerate(PHASES[:-1])
        ]
        Path(path).write_text(json.dumps({"traceEvents": events + names, "otherData": {"numweld_trace_version": 1}}))


class SampledProfile(profile):
    """It also finds the lines that the host's own time goes to, in the thread that made it."""

    def __init__(self) -> None:
        super().__init__()
        self._sampler = Sampler(self._open.get)

    def __enter__(self) -> Self:
        super().__enter__()
        self._sampler.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._sampler.stop()
        super().__exit__(kind, error, traceback)

    def _host_lines(self) -> dict[tuple[sites.Site, str], float]:
        """Scaled down where the host was recording while the GPU worked, since that time is the GPU's."""
        sampled = self._sampler.seconds
        scale = min(1.0, self.seconds["host"] / sum(sampled.values())) if sampled else 0
        return {place: seconds * scale for place, seconds in sampled.items()}
