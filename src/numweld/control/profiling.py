"""`profile()`: what ran, for which line and for how long, as counts, a table and a Chrome trace."""

import json
import os
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from numweld.arrays.core.config import config
from numweld.lazy import pending
from numweld.lazy.lock import lock
from numweld.runtime import activity, sites
from numweld.runtime.activity import Work
from numweld.runtime.device import Event
from numweld.settings import format_size

PHASES = "compile", "upload", "compute", "download", "fallback", "host"
_PHASE_OF = {"kernel": "compute", "library": "compute"}
_READ_EVERY = 256  # events are read in batches, so that a long run does not accumulate them
_ROWS = 15


@dataclass(slots=True)
class Entry:
    """One piece of work. `seconds` leaves out any work nested in it."""

    kind: str
    name: str
    site: sites.Site | None
    nbytes: int
    pieces: int
    start: float  # seconds into the profile at which it was issued
    seconds: float = 0.0
    reason: str = ""  # why a library or NumPy had it, rather than a fused kernel

    @property
    def line(self) -> str:
        return sites.describe(self.site)


class profile:
    """Watch the work done inside a `with` block, in any thread. Pending work is run when it begins and when it ends."""

    keeps_time = True

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.total = 0.0
        self._open: dict[int, list[tuple[Entry, Event | None]]] = defaultdict(list)  # by thread
        self._queued: list[tuple[Entry, Event, Event]] = []
        self._start = 0.0

    def __enter__(self) -> Self:
        with lock:
            pending.compute_all(spare_expansions=True)
        self._start = time.perf_counter()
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
    def seconds(self) -> dict[str, float]:
        """By phase. Queued work is timed on its device; `host` is the rest of the block's time."""
        found = dict.fromkeys(PHASES, 0.0)
        for entry in self.entries:
            found[_PHASE_OF.get(entry.kind, entry.kind)] += entry.seconds
        found["host"] = max(0.0, self.total - sum(found.values()))
        return found

    def table(self) -> str:
        """The costliest work by line, then the totals."""
        groups: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
        for entry in self.entries:
            if entry.kind != "compile":
                groups[entry.kind, entry.name, entry.site, entry.reason].append(entry)
        ranked = sorted(groups.values(), key=lambda group: -sum(entry.seconds for entry in group))
        rows = [("ms", "calls", "bandwidth", "kind", "line", "work")]
        for group in ranked[:_ROWS]:
            first, seconds = group[0], sum(entry.seconds for entry in group)
            rate = (
                f"{format_size(sum(entry.nbytes for entry in group) / seconds)}/s" if seconds and first.nbytes else ""
            )
            work = _short(f"{first.name} (not fused: {first.reason})" if first.reason else first.name)
            rows.append((f"{seconds * 1e3:.3f}", str(len(group)), rate, first.kind, _short(first.line), work))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if k < 3 else cell.ljust(width)
                for k, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        if len(ranked) > _ROWS:
            lines.append(f"and {len(ranked) - _ROWS} more")
        if config.small:
            lines.append(f"arrays of under {config.small:,} elements go to NumPy at once, which counts as host time")
        lines.append(f"kernels {self.kernels}, compiles {self.compiles}, fallbacks {self.fallbacks}")
        lines.append(", ".join(f"{phase} {seconds * 1e3:.1f} ms" for phase, seconds in self.seconds.items()))
        return "\n".join(lines)

    __str__ = table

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


def _short(line: str) -> str:
    text = line.removeprefix(os.getcwd() + os.sep)
    return "".join(letter if letter.isprintable() else "?" for letter in text)
