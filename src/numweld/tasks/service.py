"""The worker process's loop: take a call, run it, wait for the device, and send back its value or its error."""

import os
import pickle
import sys
from contextlib import suppress
from typing import Any

from numweld.errors import DeviceError, TaskError
from numweld.runtime import selection
from numweld.runtime.board import Board
from numweld.tasks.mailbox import Mailbox
from numweld.tasks.parcels import UNSENDABLE, Parcel, Raised
from numweld.tasks.watched import publish_progress


def serve(*descriptors: int) -> None:
    """Each answer is (value, what was raised, whether this process is spent)."""
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    mailbox, board, pid = Mailbox(*descriptors), publish_progress(), os.getpid()
    assert board is not None
    mailbox.send(Parcel((None, None, False)))
    while (message := mailbox.receive()) is not None:
        answer = _answer(board, *message)
        for stream in (sys.stdout, sys.stderr):
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        if os.getpid() != pid:  # The call forked, and came back twice.
            os._exit(0)
        mailbox.send(answer)
        del message, answer


def follow(folder: str, path: list[str]) -> None:
    """Keep up with the owner, so that names and relative paths mean the same here."""
    sys.path[:] = path
    with suppress(OSError):
        os.chdir(folder)


def _answer(board: Board, pickled: Any, buffers: list[Any]) -> Parcel:
    try:
        try:
            function, args, kwargs = pickle.loads(pickled, buffers=buffers)
        except Exception as error:
            raise TaskError(f"The worker could not unpack the function or its arguments: {error!r}") from error
        board.phase = "running"
        value = function(*args, **kwargs)
        board.phase = "waiting for the device"
        _wait_for_devices()
        board.phase = "sending its result"
        try:
            return Parcel((value, None, False))
        except UNSENDABLE as error:
            raise TaskError(f"The call finished, but its result cannot be sent back: {error}") from None
    except BaseException as error:
        return Parcel((None, Raised(error), _has_faulted(board)))


def _wait_for_devices() -> None:
    """Work that was only queued must meet this call's deadline, not the next one's."""
    for device in selection.opened():
        device.synchronize()


def _has_faulted(board: Board) -> bool:
    board.phase = "waiting for the device"
    try:
        _wait_for_devices()
    except DeviceError:
        return True
    return False
