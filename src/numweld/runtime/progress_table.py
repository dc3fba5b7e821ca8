"""A table in shared memory where a process publishes its progress, which another can read even if it is stuck."""

import json
import mmap
import os
import struct
from typing import NamedTuple

import numpy

from numweld.runtime.memfd import create_memfd

KINDS = ("upload", "kernel", "library", "download", "compile", "fallback")
SLOTS = 4096  # more than a driver lets a process queue

# The 64-bit words at the start. The reaper, which imports nothing of numweld, writes the first two.
REAPER_PID, WORKER_PID, MAIN_THREAD, DEVICE_UNTRACKED, QUEUED = range(5)
_PHASE = struct.Struct("256p")
_PHASE_AT = 256

# The 32-bit flags that a GPU writes: one per slot, set while its step is unfinished, then a replay's stage count.
FLAGS_AT = 1 << 16  # a whole number of pages on any machine
FLAGS_BYTES = 1 << 16
CURSOR = SLOTS

# Serial number, time, kind, whether it is a replay, line, then name, layer and file.
RECORD = struct.Struct("qdB?i128p128p256p")
RECORDS_AT = FLAGS_AT + FLAGS_BYTES
_SIZE = RECORDS_AT + SLOTS * RECORD.size  # a replay's layers follow, as one line of JSON


class Entry(NamedTuple):
    serial: int
    began: float  # by the monotonic clock, which processes share
    kind: str
    is_replay: bool
    line: int
    name: str
    layer: str
    file: str


class ProgressTable:
    """Creates the shared memory, or maps the `descriptor` that the watchdog created."""

    def __init__(self, descriptor: int | None = None) -> None:
        if descriptor is None:
            descriptor = create_memfd("progress")
            os.ftruncate(descriptor, _SIZE)
        self.descriptor = descriptor
        self.memory = mmap.mmap(descriptor, _SIZE)
        self.words = memoryview(self.memory)[:_PHASE_AT].cast("q")
        self.flags = memoryview(self.memory)[FLAGS_AT:RECORDS_AT].cast("I")

    @property
    def phase(self) -> str:
        return _text(_PHASE.unpack_from(self.memory, _PHASE_AT)[0])

    @phase.setter
    def phase(self, phase: str) -> None:
        _PHASE.pack_into(self.memory, _PHASE_AT, field(phase, 255))

    @property
    def stages(self) -> list[list[str]]:
        """The layers of the latest graph replay, grouped into the stages that the cursor counts."""
        stored = os.pread(self.descriptor, max(0, os.fstat(self.descriptor).st_size - _SIZE), _SIZE)
        try:
            return json.loads(stored.partition(b"\n")[0])
        except ValueError:  # not written yet, or half written
            return []

    @stages.setter
    def stages(self, stages: list[list[str]]) -> None:
        os.pwrite(self.descriptor, json.dumps(stages).encode() + b"\n", _SIZE)

    def queued(self) -> dict[str, int]:
        return dict(zip(KINDS, self.words[QUEUED : QUEUED + len(KINDS)], strict=True))

    def restart_counts(self) -> None:
        for word in range(QUEUED, QUEUED + len(KINDS)):
            self.words[word] = 0

    def unfinished_slots(self) -> list[int]:
        return numpy.flatnonzero(numpy.array(self.flags[:SLOTS])).tolist()

    def unfinished(self) -> list[Entry]:
        """Oldest first."""
        entries = []
        for slot in self.unfinished_slots():
            serial, began, kind, is_replay, line, *texts = RECORD.unpack_from(
                self.memory, RECORDS_AT + slot * RECORD.size
            )
            entries.append(Entry(serial, began, KINDS[kind % len(KINDS)], is_replay, line, *map(_text, texts)))
        return sorted(entries)

    def close(self) -> None:
        self.words.release()
        self.flags.release()
        self.memory.close()
        os.close(self.descriptor)


def field(text: str, most: int) -> bytes:
    """Text cut to fit. Paths and layer names differ at their ends, so the end is kept."""
    encoded = text.encode(errors="backslashreplace")
    return encoded if len(encoded) <= most else b"..." + encoded[3 - most :]


def _text(stored: bytes) -> str:
    return stored.decode(errors="ignore")
