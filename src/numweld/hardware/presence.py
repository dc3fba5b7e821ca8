"""Whether this machine could have a GPU at all, which is far quicker to find than what it has."""

import ctypes

from numweld import settings


def has_driver() -> bool:
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    return True


def may_have_gpus() -> bool:
    return settings.INVENTORY.get() is not None or has_driver()
