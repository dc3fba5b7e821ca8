"""What a caller asks for, checked before anything is locked."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from numweld.errors import LeaseError
from numweld.settings import parse_size

_LONGEST_NAME = 200
_AS_GOOD_AS_FOREVER = 10**9  # Seconds.


class RequestError(LeaseError, ValueError):
    """An argument of a lease makes no sense."""


@dataclass(frozen=True)
class Request:
    name: str
    count: int
    memory: int | None
    wait: float
    falls_back: bool
    for_command: bool  # The GPUs are for a new process, and the user spelt the request with flags.


def checked_request(
    name: object, gpus: object, memory: object, wait: object, fallback: object, *, for_command: bool
) -> Request:
    if not isinstance(name, str) or not name.strip():
        raise RequestError(f'a lease needs a name such as "upscaler", got {name!r}')
    if len(name) > _LONGEST_NAME:
        raise RequestError(f"the name of a lease has at most {_LONGEST_NAME} characters, got {len(name)}")
    if isinstance(gpus, bool) or not isinstance(gpus, Integral) or int(gpus) < 0:
        raise RequestError(f"gpus must be a whole number, 0 or more, got {gpus!r}")
    if fallback not in (None, "cpu"):
        raise RequestError(f'fallback must be "cpu" or None, got {fallback!r}')
    return Request(name, int(gpus), _budget(memory), _seconds(wait), fallback is not None, for_command)


def _budget(memory: object) -> int | None:
    if memory is None:
        return None
    try:
        size = parse_size(str(memory))
    except (ValueError, OverflowError):
        size = 0
    if not 0 < size < 2**63:
        raise RequestError(f'memory must be a size such as "20GB", or a number of bytes above 0, got {memory!r}')
    return size


def _seconds(wait: object) -> float:
    if wait is None:
        return 0.0
    if isinstance(wait, bool) or not isinstance(wait, Real) or not float(wait) >= 0:
        raise RequestError(f"wait must be a number of seconds, 0 or more, got {wait!r}")
    return math.inf if float(wait) > _AS_GOOD_AS_FOREVER else float(wait)
