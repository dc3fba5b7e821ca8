"""Publishes this process's work in a watchdog's progress table. Without a watchdog, it does nothing."""

import functools
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numweld.runtime import activity
from numweld.runtime.device import Stream
from numweld.runtime.progress_table import (
    CURSOR,
    DEVICE_UNTRACKED,
    KINDS,
    QUEUED,
    RECORD,
    RECORDS_AT,
    SLOTS,
    ProgressTable,
    field,
)
from numweld.runtime.sites import Site, line_of, user_site

_NUMBERS = {kind: number for number, kind in enumerate(KINDS)}


class _Context(threading.local):
    layer = b""
    is_replay = False


class _Publisher:
    """Gives each piece of work a slot, which is cleared when it finishes: by the stream itself, on a GPU."""

    keeps_time = False

    def __init__(self, table: ProgressTable) -> None:
        self.table = table
        self.stages: list[list[str]] | None = None
        self._serial = 0
        self._slots: dict[int, int] = {}
        self._lock = threading.Lock()

    @functools.cached_property
    def flags(self) -> Any:
        from numweld.runtime.cuda.mapped_flags import MappedFlags  # only a GPU's work needs the CUDA packages

        return MappedFlags(self.table.flags)

    def began(self, work: activity.Work) -> None:
        table, kind = self.table, _NUMBERS.get(work.kind)
        if kind is None:
            return
        if work.stream is not None and not work.stream.device.is_host:
            self.flags.device_address(work.stream)
        line, name, file = _described(work.name, work.site)
        with self._lock:
            for _ in range(SLOTS):
                self._serial += 1
                if not table.flags[slot := self._serial % SLOTS]:
                    break
            facts = self._serial, time.monotonic(), kind, _context.is_replay, line, name, _context.layer, file
            RECORD.pack_into(table.memory, RECORDS_AT + slot * RECORD.size, *facts)
            table.words[QUEUED + kind] += 1
            table.flags[slot] = 1
        self._slots[id(work)] = slot

    def ended(self, work: activity.Work) -> None:
        slot = self._slots.pop(id(work), None)
        if slot is None:
            return
        if work.stream is not None and not work.stream.device.is_host:
            if self.flags.write(work.stream, slot, 0):
                return
            self.table.words[DEVICE_UNTRACKED] = 1
        self.table.flags[slot] = 0


_publisher: _Publisher | None = None
_context = _Context()


def publish_on(table: ProgressTable) -> None:
    global _publisher
    _publisher = _Publisher(table)
    activity.watchers.append(_publisher)


def set_phase(phase: str) -> None:
    """Say what the process is doing, in words that follow "while", such as "loading the model"."""
    if _publisher is not None:
        _publisher.table.phase = phase


@contextmanager
def in_layer(name: str) -> Iterator[None]:
    """Attribute the work in the `with` block to a model's layer."""
    outer, _context.layer = _context.layer, field(name, 127)
    try:
        yield
    finally:
        _context.layer = outer


def mark_stage(stream: Stream, finished: int) -> None:
    """During graph capture: add a node that publishes, on each replay, that `finished` stages are done."""
    if _publisher is not None:
        _publisher.flags.write_in_graph(stream, CURSOR, finished)


@contextmanager
def replaying(name: str, stages: list[list[str]], stream: Stream) -> Iterator[None]:
    """Report a graph replay as one library call, whose groups of layers are `stages`."""
    if _publisher is not None and _publisher.stages is not stages:
        _publisher.stages = _publisher.table.stages = stages
    _context.is_replay = True
    try:
        with activity.doing("library", name, stream=stream, site=user_site()):
            yield
    finally:
        _context.is_replay = False


@functools.lru_cache(maxsize=SLOTS)
def _described_in(file: str, name: str, site: Site) -> tuple[int, bytes, bytes]:
    return line_of(site), name.encode(errors="backslashreplace"), field(file, 255)


def _described(name: str, site: Site | None) -> tuple[int, bytes, bytes]:
    if site is None:
        return 0, name.encode(errors="backslashreplace"), b""
    return _described_in(site[0].co_filename, name, site)  # code objects from two files can be equal


def _stop_in_child() -> None:
    """A forked child shares the table, and its work would be mistaken for its parent's."""
    global _publisher
    if _publisher in activity.watchers:
        activity.watchers.remove(_publisher)
    _publisher = None


os.register_at_fork(after_in_child=_stop_in_child)
