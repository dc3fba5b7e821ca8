"""The record that a job keeps in the lease folder, and its stored form."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from numweld.hardware.processes import pid_namespace

VERSION = 1

# An idle process has released a GPU but still has its CUDA context there, which only its exit removes.
State = Literal["holding", "waiting", "idle"]


def new_id() -> str:
    return os.urandom(8).hex()


@dataclass(frozen=True)
class Record:
    """Never changed once written: a waiter that is served writes a new record."""

    state: State
    name: str
    # By UUID. For a holder, its budget on each GPU, None being the whole.
    # For a waiter, the size of each GPU that it could use, None being unknown.
    gpus: dict[str, int | None]
    ancestors: tuple[str, ...] = ()  # The ids of the leases that its process runs under.

    # What a waiter asks for, its place in the queue, and when it gives up.
    count: int = 0
    memory: int | None = None
    ticket: int = 0
    deadline: float | None = None

    since: float = field(default_factory=time.time)
    pid: int = field(default_factory=os.getpid)  # Never used to judge whether the job lives: its lock says that.
    namespace: int = field(default_factory=pid_namespace)

    # The first release neither writes nor reads the fields from here to `is_touched`. They are optional within
    # version 1, because that release takes any record of a later version for a holder, even a waiter's.
    job: int | None = None  # The id that users see. A waiter keeps it when it is served.
    command: str | None = None
    timeout: float | None = None  # How long it may hold its GPUs, in seconds.
    shares: bool = False  # A waiter that accepts a GPU with unleased processes on it.
    kinds: dict[str, str] = field(default_factory=dict)  # By UUID, for a waiter whose GPUs must all be of one kind.
    # Whether it keeps the file's time current: a waiter at each look, and a holder whenever its GPUs are busy.
    is_touched: bool = False

    # These two are the file's name and owner, and are not stored in it.
    id: str = field(default_factory=new_id)
    uid: int = field(default_factory=os.geteuid)


def encode(record: Record) -> bytes:
    stored = {key: getattr(record, key) for key in _CHECKS | _OPTIONAL_CHECKS}
    return json.dumps({"version": VERSION, **stored}).encode()


def decode(data: bytes, record_id: str, file: os.stat_result) -> Record | None:
    """The record in a locked file that anyone could have written, or None if it is junk."""
    try:
        stored = json.loads(data)
    except (ValueError, RecursionError):
        return None
    if not isinstance(stored, dict) or not _is_number(stored.get("version")):
        return None
    if stored["version"] > VERSION and isinstance(stored.get("gpus"), dict):
        # Every version keeps `gpus` keyed by UUID, so that an older numweld can stay off them.
        gpus: dict[str, int | None] = dict.fromkeys(stored["gpus"])
        name = "(a newer numweld)"
        return Record("holding", name, gpus, since=file.st_mtime, pid=0, id=record_id, uid=file.st_uid)
    if not all(key in stored and check(stored[key]) for key, check in _CHECKS.items()):
        return None
    stored["ancestors"] = tuple(stored["ancestors"])
    keys = [*_CHECKS, *(key for key, check in _OPTIONAL_CHECKS.items() if check(stored.get(key)))]
    return Record(**{key: stored[key] for key in keys}, id=record_id, uid=file.st_uid)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**64


def _is_whole(value: Any) -> bool:
    return type(value) is int and _is_number(value)


def _is_size(value: Any) -> bool:
    return value is None or _is_whole(value)


_CHECKS = {
    "state": lambda value: value in get_args(State),
    "name": lambda value: isinstance(value, str),
    "gpus": lambda value: isinstance(value, dict) and all(map(_is_size, value.values())),
    "ancestors": lambda value: isinstance(value, list) and all(isinstance(item, str) for item in value),
    "count": _is_whole,
    "memory": _is_size,
    # Unbounded, so that the place after any valid ticket is valid too.
    "ticket": lambda value: type(value) is int,
    "deadline": lambda value: value is None or _is_number(value),
    "since": _is_number,
    "pid": _is_whole,
    "namespace": _is_whole,
}
_OPTIONAL_CHECKS: dict[str, Callable[[Any], bool]] = {
    "job": _is_whole,
    "command": lambda value: isinstance(value, str),
    "timeout": _is_number,
    "shares": lambda value: isinstance(value, bool),
    "kinds": lambda value: isinstance(value, dict) and all(isinstance(kind, str) for kind in value.values()),
    "is_touched": lambda value: isinstance(value, bool),
}
