"""Reads a length of time as people type it."""

import math
from contextlib import suppress
from datetime import timedelta
from numbers import Real

_EXAMPLES = "90, 30m, 2h or 1:00:00"
_AS_GOOD_AS_FOREVER = 10**9  # Seconds.
_LONGEST_TEXT = 100


def parse_duration(value: object) -> float:
    """The seconds in a number, a `timedelta`, or text such as "90", "1h30m", "1:00:00" or "inf". Never negative."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        try:
            seconds = float(value)
        except ValueError:
            from pytimeparse.timeparse import timeparse

            with suppress(ValueError):
                seconds = timeparse(value)
    if isinstance(seconds, bool) or not isinstance(seconds, Real) or seconds < 0 or seconds != seconds:
        raise ValueError(f"expected a duration such as {_EXAMPLES}, got {value!r}")
    return float(seconds) if seconds <= _AS_GOOD_AS_FOREVER else math.inf


def parse_limit(value: object) -> float:
    """A duration that is above 0."""
    with suppress(ValueError):
        if seconds := parse_duration(value):
            return seconds
    raise ValueError(f"expected a number of seconds above 0, or a duration such as {_EXAMPLES}, got {value!r}")
