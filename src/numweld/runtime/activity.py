"""Tells observers, such as the profiler and the watchdog, of each compile, copy, launch and library call."""

from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple, Protocol

from numweld._native import config
from numweld.runtime.device import Stream
from numweld.runtime.sites import Site, describe, user_site


class Work(NamedTuple):
    """`kind` is kernel, library, compile, upload, download, spill or fallback."""

    kind: str
    name: str
    site: Site | None
    nbytes: int
    stream: Stream | None  # where it is queued; None if it is finished when its call returns
    pieces: int  # how many kernels a parallel compile covers
    reason: str  # why a library or NumPy has the work, rather than a fused kernel


class Watcher(Protocol):
    """Work may nest: a fallback's download begins and ends inside it. `ended` is called after an error too."""

    keeps_time: bool  # whether copies should wait for the device, so that each is charged only its own time

    def began(self, work: Work) -> None: ...

    def ended(self, work: Work) -> None: ...


# An unwatched program pays one test of this list per launch.
watchers: list[Watcher] = []
config.watchers = watchers
RECENT_LAUNCHES = 8
recent_launches: deque[tuple[str, Site | None]] = deque(maxlen=RECENT_LAUNCHES)
_UNWATCHED = nullcontext()


def doing(
    kind: str,
    name: str,
    nbytes: int = 0,
    stream: Stream | None = None,
    site: Site | None = None,
    pieces: int = 1,
    reason: str = "",
) -> AbstractContextManager[None]:
    """Report the work in the `with` block to the watchers."""
    return _watched(Work(kind, name, site or user_site(), nbytes, stream, pieces, reason)) if watchers else _UNWATCHED


@contextmanager
def _watched(work: Work) -> Iterator[None]:
    told = watchers.copy()
    for watcher in told:
        watcher.began(work)
    try:
        yield
    finally:
        for watcher in told:
            watcher.ended(work)


def is_timed() -> bool:
    return bool(watchers) and any(watcher.keeps_time for watcher in watchers)


def describe_recent() -> str:
    lines = [f"  {name} from {describe(site)}" for name, site in recent_launches]
    return "The most recent launches, oldest first:\n" + "\n".join(lines) if lines else "No kernel has been launched."
