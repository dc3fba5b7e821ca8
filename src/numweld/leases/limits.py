"""How long a lease may last and may lie idle: the request's own limits, or else the administrator's defaults."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path

from numweld import settings
from numweld.errors import SettingError
from numweld.leases.durations import parse_limit

_VERSION = 1
_DEFAULT_FILE = Path("/etc/numweld/limits.toml")
_KEYS = ("timeout", "idle_timeout")


@dataclass(frozen=True)
class Limits:
    """In seconds. None means not given, and infinity means no limit."""

    timeout: float | None = None
    idle_timeout: float | None = None

    def filled_from(self, defaults: "Limits") -> "Limits":
        return Limits(self.timeout or defaults.timeout, self.idle_timeout or defaults.idle_timeout)


def finite(limit: float | None) -> float | None:
    return None if limit is None or math.isinf(limit) else limit


def warning_time(limit: float) -> float:
    """How long before its limit a holder is warned."""
    return min(limit / 10, 600.0)


def grace_time(limit: float) -> float:
    """How long a holder that has reached its limit has between SIGTERM and SIGKILL."""
    return min(max(limit / 10, 1.0), 30.0)


def default_limits() -> Limits:
    path = settings.LIMITS.get() or _DEFAULT_FILE
    try:
        return _checked(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        if path is _DEFAULT_FILE and isinstance(error, FileNotFoundError):
            return Limits()
        raise SettingError(f"the limits file {str(path)!r} cannot be read: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SettingError(f'the limits file {str(path)!r} is not TOML such as timeout = "12h": {error}') from None
    except ValueError as error:
        raise SettingError(f"the limits file {str(path)!r} is not valid: {error}") from None


def _checked(document: dict[str, object]) -> Limits:
    if (version := document.pop("version", _VERSION)) != _VERSION:
        raise ValueError(f"it has version {version!r}, and this numweld reads version {_VERSION}")
    limits = {}
    for key, value in document.items():
        if key not in _KEYS:
            raise ValueError(f"it has the unknown key {key!r}; the keys are {' and '.join(_KEYS)}")
        try:
            limits[key] = parse_limit(str(value))  # TOML takes an unquoted 12:00:00 for a time of day.
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return Limits(**limits)
