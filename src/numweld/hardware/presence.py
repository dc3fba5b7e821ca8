"""Whether this machine could have a GPU at all, which is far quicker to find than what it has."""

import contextlib
import ctypes
from collections.abc import Iterator

from numweld import settings

_NVML = "libnvidia-ml.so.1"


def has_driver() -> bool:
    try:
        ctypes.CDLL(_NVML)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def starting_driver() -> Iterator[None]:
    """NVML starts meanwhile. That mostly waits for the kernel, and the later call for it then returns at once."""
    import threading

    thread = threading.Thread(
        target=lambda: has_driver() and ctypes.CDLL(_NVML).nvmlInitWithFlags(0), name="numweld NVML"
    )
    thread.start()
    try:
        yield
    finally:
        thread.join()


def may_have_gpus() -> bool:
    return settings.INVENTORY.get() is not None or has_driver()
