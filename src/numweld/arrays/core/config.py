"""The few facts that the warm paths test for themselves. `dispatch/policy.py` sets them."""

import contextvars
from collections.abc import Callable

import numpy

from numweld.runtime import selection
from numweld.runtime.device import Device


class _Config:
    __slots__ = ("like_cupy", "small", "thorough", "unchecked_errstate")

    small: int  # arrays with fewer elements stay with NumPy; 0 if every array is to be on the device
    thorough: bool  # whether to take every device path even where NumPy would do, as tests want
    like_cupy: bool  # whether a result with no axes stays a pending array, and floating-point errors are ignored
    # An `errstate` that is known to let kernels run; None once the warning filters have changed.
    unchecked_errstate: object


config = _Config()


def small_on(device: Device | None) -> int:
    """The size below which results are wrappers. A wrapper has no device of its own, so a chosen device gets none."""
    if device is None:
        if selection.current.stream is None and not selection.current.preferred:
            return config.small
        device = selection.current_stream().device
    return config.small if selection.is_default_kind(device) else 0


def _find_error_state() -> Callable[[], object]:
    """A quick way to tell that `numpy.errstate` has changed: read the context variable that it sets."""

    def probe() -> list[contextvars.ContextVar[object]]:
        with numpy.errstate(all="ignore"):
            return list(contextvars.copy_context())

    found = contextvars.Context().run(probe)
    return found[0].get if len(found) == 1 else object


error_state = _find_error_state()
