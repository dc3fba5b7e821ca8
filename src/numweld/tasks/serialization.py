"""Pickles functions, values and exceptions for another process of the same Python."""

import io
import linecache
import marshal
import pickle
import re
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any

import cloudpickle

from numweld.errors import TaskError

UNSENDABLE = (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError)
_BARE_FRAME = re.compile(r'^([ |]*  )File "(.*)", line (\d+), in .*\n(?!\1  )', re.MULTILINE)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:  # cloudpickle may drop the file's name, which a report needs
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


class Payload:
    """A pickled value. Array data stays out of band, so that it is copied only once, into the channel."""

    def __init__(self, value: Any) -> None:
        file = io.BytesIO()
        buffers: list[pickle.PickleBuffer] = []
        _Pickler(file, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append).dump(value)
        self.pickled = memoryview(file.getvalue())
        self.buffers = [buffer.raw() for buffer in buffers]


def pickled_call(task: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Payload:
    try:
        return Payload((function, args, kwargs))
    except UNSENDABLE as error:
        raise TaskError(
            f"{task} cannot be sent to the worker, because of an argument or a variable that it uses: {error}"
        ) from None


class WorkerTraceback(Exception):
    """The cause of an exception that was raised in a worker: its traceback there, as text."""


class RemoteException:
    """An exception sent from a worker. It is raised in the owner as its own type, where that is possible and safe."""

    def __init__(self, error: BaseException) -> None:
        below_ours = error.__traceback__ and error.__traceback__.tb_next
        self._text = "".join(traceback.format_exception(type(error), error, below_ours))
        self._kind, self._message = type(error).__name__, _message(error)
        self._pickles: list[bytes] = []
        if isinstance(error, Exception):  # SystemExit or KeyboardInterrupt would end the owner
            for candidate in (error, _Rebuilt(error)):
                with suppress(Exception):
                    self._pickles.append(cloudpickle.dumps(candidate))

    def error(self) -> BaseException:
        errors = []
        for candidate in self._pickles:
            with suppress(Exception):
                errors.append(pickle.loads(candidate))
        # If a class's __init__ formats its message, an ordinary pickle formats it twice, so prefer an exact copy.
        faithful = [each for each in errors if _message(each) == self._message]
        error = next(iter(faithful + errors), None)
        if error is None:
            error = TaskError(f"The call raised {self._kind}: {self._message}")
        error.__cause__ = WorkerTraceback("\n" + _BARE_FRAME.sub(_with_source, self._text).rstrip())
        return error


class _Rebuilt:
    """Unpickles as the exception without calling its `__init__`, whose parameters need not match its `args`."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self._error), self._error.args, vars(self._error))


def _rebuild(kind: type[Exception], args: tuple[Any, ...], attributes: dict[str, Any]) -> Exception:
    error = kind.__new__(kind, *args)
    error.args = args
    vars(error).update(attributes)
    return error


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be shown)"


def _with_source(frame: re.Match[str]) -> str:
    """Add a frame's source line in the owner, because the worker cannot read a notebook's cells."""
    source = linecache.getline(frame[2], int(frame[3])).strip()
    return frame[0] + (f"{frame[1]}  {source}\n" if source else "")
