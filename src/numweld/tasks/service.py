"""The worker process's loop: take a call, run it, wait for the device, and send back its value or its error."""

import os
import pickle
import sys
from contextlib import suppress
from typing import Any

from numweld.errors import DeviceError, TaskError
from numweld.runtime import selection
from numweld.runtime.progress_table import ProgressTable
from numweld.tasks.channel import Channel
from numweld.tasks.serialization import UNSENDABLE, Payload, RemoteException
from numweld.tasks.watched import publish_progress


def serve(*descriptors: int) -> None:
    """Serve calls until the owner hangs up. Each reply is (value, exception, whether the device has faulted)."""
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    channel, table, pid = Channel(*descriptors), publish_progress(), os.getpid()
    assert table is not None
    channel.send(Payload((None, None, False)))
    while (message := channel.receive()) is not None:
        answer = _answer(table, *message)
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        if os.getpid() != pid:  # The call forked, and this is the child, which must not reply too.
            os._exit(0)
        channel.send(answer)
        del message, answer


def set_search_paths(folder: str, path: list[str]) -> None:
    """Adopt the owner's working directory and `sys.path`, so that imports and relative paths resolve alike."""
    sys.path[:] = path
    with suppress(OSError):
        os.chdir(folder)


def _answer(table: ProgressTable, pickled: Any, buffers: list[Any]) -> Payload:
    try:
        try:
            function, args, kwargs = pickle.loads(pickled, buffers=buffers)
        except Exception as error:
            raise TaskError(f"The worker could not unpack the function or its arguments: {error!r}") from error
        table.phase = "running"
        value = function(*args, **kwargs)
        table.phase = "waiting for the device"
        _wait_for_devices()
        table.phase = "sending its result"
        try:
            return Payload((value, None, False))
        except UNSENDABLE as error:
            raise TaskError(f"The call finished, but its result cannot be sent back: {error}") from None
    except BaseException as error:
        return Payload((None, RemoteException(error), _has_faulted(table)))


def _wait_for_devices() -> None:
    """Wait for queued GPU work, so that it counts against this call's deadline and not the next one's."""
    for device in selection.opened():
        device.synchronize()


def _has_faulted(table: ProgressTable) -> bool:
    table.phase = "waiting for the device"
    try:
        _wait_for_devices()
    except DeviceError:
        return True
    return False
