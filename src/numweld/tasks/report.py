"""The facts about a call that hung or crashed, and their stored form."""

import json
import os
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from numweld.errors import TaskError

FORMAT = "numweld task report"
VERSION = 1


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str | None
    source: str | None


@dataclass(frozen=True)
class Thread:
    name: str
    frames: list[Frame]  # outermost first


@dataclass(frozen=True)
class Count:
    queued: int
    finished: int


@dataclass(frozen=True)
class Step:
    kind: str
    name: str
    age: float  # seconds since it was queued
    layers: list[str]  # its model layer; for a CUDA graph, the group of layers that was running
    place: Frame | None


@dataclass(frozen=True)
class Movement:
    verdict: str  # "slow" or "stuck"
    still_for: float  # seconds since a step was last seen to finish, or since the call began
    python_moved: bool | None  # whether the stacks changed after the deadline; None if there were none
    cores: float | None  # processor time over elapsed time, after the deadline
    state: str | None  # the process's state code, as `ps` shows it


@dataclass(frozen=True)
class DeviceState:
    name: str
    model: str | None = None
    memory: int | None = None
    memory_used: int | None = None
    load: int | None = None
    others: list[str] | None = None  # who else is on it


@dataclass(frozen=True)
class Facts:
    outcome: str  # "timeout" or "crash"
    owner: str  # the name of the worker, and of its lease
    task: str
    phase: str
    elapsed: float
    limit: float | None
    status: int | None  # after a crash: the exit status, or minus the signal
    when: str
    counts: dict[str, Count]
    sees_device: bool  # if not, a GPU's work counts as finished once it is queued
    step: Step | None
    place: Frame | None
    movement: Movement | None
    threads: list[Thread]
    devices: list[DeviceState] | None  # None if the driver did not answer

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}, indent=2)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON that `numweld explain` reads."""
        Path(path).write_text(self.to_json() + "\n")


def checked_fields(document: object) -> dict[str, Any]:
    """Validate a stored report, which may have been edited or damaged, and return its fields."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TaskError("it is JSON, but not a numweld task report")
    if document.get("version") != VERSION:
        raise TaskError(f"it has version {document.get('version')!r}, and this numweld reads version {VERSION}")
    return vars(_read(Facts, document, "report"))


def _read(kind: Any, value: Any, where: str) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else _read(parts[0], value, where)
    if origin is list and isinstance(value, list):
        return [_read(parts[0], item, f"{where}[{n}]") for n, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {key: _read(parts[1], item, f"{where}[{key!r}]") for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return kind(
            **{key: _read(hint, value.get(key), f"{where}.{key}") for key, hint in get_type_hints(kind).items()}
        )
    is_right_type = type(value) is kind or (kind is float and type(value) is int)
    if is_right_type and (kind is str or abs(value) < 2**63):  # NaN fails this too
        return value
    raise TaskError(f"{where} is {'missing' if value is None else 'damaged'}")
