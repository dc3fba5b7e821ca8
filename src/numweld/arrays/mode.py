"""When work is left to NumPy on the host: because it is small, or because floating-point errors must be noticed."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy

from numweld import settings
from numweld.fusion import pending
from numweld.runtime import selection
from numweld.runtime.device import Device

SMALL = 1 << 15  # elements; below this, recording and launching cost more than fusion saves


class _Mode:
    __slots__ = ("calm", "small", "thorough")

    small: int  # SMALL, or 0 if every array is to be on the device
    thorough: bool  # whether to take every device path even where NumPy would do, as tests want
    calm: object  # an error state under which kernels may run


mode = _Mode()


def configure() -> None:
    fuse = settings.FUSE.get()
    mode.thorough = fuse == "always"
    mode.small = 0 if mode.thorough or settings.DEVICE.get().startswith("cuda") else SMALL
    mode.calm = None
    pending.tape.at_once = pending.tape.eager = fuse == "never"


def small_on(device: Device | None) -> int:
    """The size below which results stay thin. Thin arrays have no device of their own, so a chosen one gets none."""
    if device is None:
        if selection.current.stream is None and not selection.current.preferred:
            return mode.small
        device = selection.current_stream().device
    return mode.small if selection.is_default_kind(device) else 0


def _find_error_state() -> Callable[[], object]:
    """A quick way to tell that `numpy.errstate` has changed: the context variable that it sets."""

    def probe() -> list[contextvars.ContextVar[Any]]:
        with numpy.errstate(all="ignore"):
            return list(contextvars.copy_context())

    found = contextvars.Context().run(probe)
    return found[0].get if len(found) == 1 else object


error_state = _find_error_state()


def is_calm() -> bool:
    """Whether floating-point errors may pass unnoticed, as they do in a kernel."""
    state = error_state()
    if state is not mode.calm:
        if not {"ignore", "warn"}.issuperset(numpy.geterr().values()):
            return False
        mode.calm = state
    return True


configure()
