"""The few facts that the warm paths test for themselves. `dispatch/policy.py` sets them."""

import contextvars
from collections.abc import Callable

import numpy

from numweld._native import config as config
from numweld.runtime import selection
from numweld.runtime.device import Device


def small_on(device: Device | None) -> int:
    """The size below which results are wrappers. A wrapper has no device of its own, so a chosen device gets none."""
    if device is None:
        if selection.current.stream is None and not selection.current.preferred:
            return config.small
        device = selection.current_device()
    return config.small if selection.is_default_kind(device) else 0


def _find_error_state() -> Callable[[], object]:
    """A quick way to tell that `numpy.errstate` has changed: read the context variable that it sets."""

    def probe() -> list[contextvars.ContextVar[object]]:
        with numpy.errstate(all="ignore"):
            return list(contextvars.copy_context())

    found = contextvars.Context().run(probe)
    return found[0].get if len(found) == 1 else object


config.error_state = error_state = _find_error_state()
config.small_on = small_on
