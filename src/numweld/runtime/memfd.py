"""Anonymous shared memory, which is freed when the last process that holds its descriptor ends."""

import ctypes
import os

_CLOSE_ON_EXEC = 1


def create_memfd(label: str) -> int:
    """Call `memfd_create` through the C library, because conda's builds of Python lack `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(f"numweld-{label}".encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
