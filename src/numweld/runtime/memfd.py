"""Memory that processes share through a descriptor. It has no name, so it ends with the last of them."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def create_memfd(label: str) -> int:
    """A new descriptor. Conda's builds of Python have no `os.memfd_create`, so the C library is asked."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(f"numweld-{label}".encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
