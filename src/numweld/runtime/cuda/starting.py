"""Starts a GPU's context in a thread, since that takes as long as the imports which it would otherwise follow."""

import contextlib
import ctypes
import threading
from collections.abc import Iterator

from numweld import garbage


@contextlib.contextmanager
def starting(ordinal: int) -> Iterator[None]:
    """The context has started when the block ends. If it cannot, CuPy will meet the same error and report it."""
    thread = threading.Thread(target=_start, args=(ordinal,), name="numweld starts CUDA")
    with contextlib.suppress(RuntimeError):  # the interpreter is closing
        thread.start()
    try:
        with garbage.uncollected():
            yield
    finally:
        if thread.ident is not None:
            thread.join()


def start_early(ordinal: int) -> None:
    """The driver makes whoever needs the context wait for it."""
    threading.Thread(target=_start, args=(ordinal,), name="numweld starts CUDA").start()


def _start(ordinal: int) -> None:
    with contextlib.suppress(OSError):
        driver, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
        if not (driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), ordinal)):
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)
