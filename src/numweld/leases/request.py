"""What a caller asks for, checked before anything is locked."""

import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from typing import Any, TypedDict

from numweld import settings
from numweld.errors import LeaseError
from numweld.leases.durations import parse_duration, parse_limit
from numweld.leases.limits import Limits

_LONGEST_NAME = 200
_LONGEST_COMMAND = 1000  # What is shown of it. A record has to stay small.


class RequestError(LeaseError, ValueError):
    """An argument of a lease makes no sense."""


Duration = float | str | timedelta | None


class LeaseOptions(TypedDict, total=False):
    """The keywords of `numweld.lease`, for the classes that pass them on."""

    memory: str | int | None
    wait: Duration
    fallback: str | None
    kind: str | None
    min_memory: str | int | None
    index: int | Sequence[int] | None
    share: bool
    timeout: Duration
    idle_timeout: Duration


@dataclass(frozen=True)
class Request:
    name: str
    count: int | None  # None means all that it could have on an empty machine.
    memory: int | None
    wait: float
    fallback: str | None  # "cpu" if the GPUs cannot be had, "none" never, and None only where there is no GPU.
    kind: str | None
    min_memory: int | None
    indices: tuple[int, ...] | None
    shares: bool
    limits: Limits
    for_command: bool  # The GPUs are for a new process, and the user spelt the request with flags.
    command: str  # As `ps` shows it.
    is_job: bool  # This process is there only to run that command, which goes into the user's history.


def checked_request(
    name: object,
    gpus: object = None,
    *,
    memory: object = None,
    wait: object = None,
    fallback: str | None = None,
    kind: str | None = None,
    min_memory: object = None,
    index: object = None,
    share: object = False,
    timeout: object = None,
    idle_timeout: object = None,
    command: Sequence[str] | None = None,
    for_command: bool,
) -> Request:
    if not isinstance(name, str) or not name.strip():
        raise RequestError(f'a lease needs a name such as "upscaler", got {name!r}')
    if len(name) > _LONGEST_NAME:
        raise RequestError(f"the name of a lease has at most {_LONGEST_NAME} characters, got {len(name)}")
    if fallback not in (None, "cpu", "none"):
        raise RequestError(f'fallback must be "cpu", "none" or None, got {fallback!r}')
    if kind is not None and not (isinstance(kind, str) and any(map(str.isalnum, kind))):
        raise RequestError(f'kind must be a GPU\'s name such as "H100", got {kind!r}')
    if not isinstance(share, bool):
        raise RequestError(f"share must be True or False, got {share!r}")
    indices = _indices(index)
    text = shlex.join(sys.orig_argv if command is None else command)
    return Request(
        name,
        _count(gpus, indices),
        _size("memory", memory),
        _seconds("wait", wait, parse_duration) or 0.0,
        fallback or ("none" if settings.DEVICE.get().startswith("cuda") else None),
        kind,
        _size("min_memory", min_memory),
        indices,
        share,
        Limits(_seconds("timeout", timeout, parse_limit), _seconds("idle_timeout", idle_timeout, parse_limit)),
        for_command,
        text if len(text) <= _LONGEST_COMMAND else text[: _LONGEST_COMMAND - 3] + "...",
        is_job=command is not None,
    )


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def _count(gpus: object, indices: tuple[int, ...] | None) -> int | None:
    if gpus is None:
        return 1 if indices is None else len(indices)
    if isinstance(gpus, Integral) and _is_whole(gpus):
        return int(gpus)
    if gpus != "all":
        raise RequestError(f'gpus must be a whole number, 0 or more, or "all", got {gpus!r}')
    return None


def _indices(index: object) -> tuple[int, ...] | None:
    if index is None:
        return None
    indices: list[Any] = list(index) if isinstance(index, Iterable) else [index]
    if not indices or not all(map(_is_whole, indices)) or len(set(indices)) < len(indices):
        raise RequestError(f"index must be a GPU's index, or a list of different ones, got {index!r}")
    return tuple(map(int, indices))


def _size(argument: str, value: object) -> int | None:
    if value is None:
        return None
    try:
        size = settings.parse_size(str(value))
    except (ValueError, OverflowError):
        size = 0
    if not 0 < size < 2**63:
        raise RequestError(f'{argument} must be a size such as "20GB", or a number of bytes above 0, got {value!r}')
    return size


def _seconds(argument: str, value: object, parse: Callable[[object], float]) -> float | None:
    try:
        return None if value is None else parse(value)
    except ValueError as error:
        raise RequestError(f"{argument}: {error}") from None
