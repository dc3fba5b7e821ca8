"""Handles a device running out of memory: frees caches and retries, or reports the largest arrays."""

import gc
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from numweld.errors import OutOfMemoryError
from numweld.runtime.device import Buffer, Device
from numweld.runtime.sites import describe
from numweld.settings import format_size

T = TypeVar("T")

TRACKED_FROM = 1 << 16
_tracked: set[weakref.ref[Buffer]] = set()  # not a WeakSet, whose callback is Python and could swallow an interrupt


def track(buffer: Buffer) -> Buffer:
    """Remember a large buffer for the report below."""
    if buffer.nbytes >= TRACKED_FROM:
        _tracked.add(weakref.ref(buffer, _tracked.discard))
    return buffer


def with_retry(
    device: Device, nbytes: int | None, attempt: Callable[[], T], last_resort: Callable[[], T] | None = None
) -> T:
    """Call `attempt`; if memory is short, drop caches and unreachable arrays, and call it once more."""
    try:
        return attempt()
    except OutOfMemoryError:
        raise
    except MemoryError:
        pass
    gc.collect()
    device.release_cached()
    try:
        return attempt()
    except MemoryError as error:
        request = format_size(nbytes) if nbytes is not None else f"a library call ({error})"
    if last_resort is not None:
        with suppress(MemoryError):
            return last_resort()
    raise OutOfMemoryError(_report(device, request))


def _report(device: Device, request: str) -> str:
    used, _ = device.memory_in_use()
    if device.limit is not None:
        bound = f"the limit is {format_size(device.limit)}"
    else:
        bound = f"the device has {format_size(device.properties()['memory'])}, shared with other programs"
    lines = [f"{device.name} has no room for {request}: {format_size(used)} is in use and {bound}."]
    buffers = filter(None, [reference() for reference in list(_tracked)])
    live = sorted((b for b in buffers if b.stream.device is device), key=lambda b: -b.nbytes)
    if live:
        lines.append("The largest live arrays:")
        lines += [f"  {format_size(buffer.nbytes):>8}  made at {describe(buffer.site)}" for buffer in live[:5]]
    lines.append("Existing arrays are intact. Free some with `del` or `.free()`, or work in smaller pieces.")
    return "\n".join(lines)
