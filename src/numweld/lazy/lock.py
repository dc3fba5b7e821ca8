"""The lock on all pending work, which also holds back signal handlers.

Python runs a handler between any two bytecodes of the main thread, and the handler may raise, or read arrays. Neither
is safe between a launch and the note that it happened. So every handler is wrapped: if its signal comes while the
main thread has the lock, it runs when the lock is released. `signal.signal` and `signal.getsignal` hide the wrapping.
"""

import _signal  # type: ignore[import-not-found]
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

from numweld._native import Lock, config

T = TypeVar("T")

lock = Lock()
held_back: dict[int, tuple[Callable[..., Any], FrameType | None]] = {}  # like the system, it keeps one of each signal
_unlocked: list[int] = []  # threads that do not have the lock, and must not run a handler all the same
_set_handler, _get_handler = _signal.signal, _signal.getsignal


def call_unlocked(function: Callable[..., T], *args: Any) -> T:
    """Let other threads in meanwhile, unless a caller further up has taken the lock as well. Handlers still wait."""
    _unlocked.append(thread := threading.get_ident())
    lock.release_quietly()
    try:
        return function(*args)
    finally:
        lock.acquire()
        _unlocked.remove(thread)


def raise_if_interrupted() -> None:
    """Answer Ctrl-C now. Call it only where an exception does no harm."""
    waiting = held_back.get(signal.SIGINT)
    if waiting and waiting[0] is signal.default_int_handler and threading.current_thread() is threading.main_thread():
        del held_back[signal.SIGINT]
        raise KeyboardInterrupt


def hold_back_handlers() -> None:
    """Wrap the present handlers and all later ones. Only the main thread can, so it is tried until that one calls."""
    if _signal.signal is _set_handler and threading.current_thread() is threading.main_thread():
        _signal.signal = lambda number, handler: _unwrapped(_set_handler(number, _wrapped(handler)))
        _signal.getsignal = lambda number: _unwrapped(_get_handler(number))
        for number in signal.valid_signals():
            if callable(handler := _get_handler(number)):
                _signal.signal(number, handler)


class _Handler:
    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        held_back[number] = self.handler, frame
        run_handlers()


def _wrapped(handler: Any) -> Any:
    return _Handler(_unwrapped(handler)) if callable(handler) else handler


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _Handler) else handler


def run_handlers() -> None:
    """Run those that were held back, if this is the main thread and it is safe."""
    if lock.is_owned() or threading.get_ident() in _unlocked:
        return
    if threading.current_thread() is not threading.main_thread():
        return
    for number in list(held_back):
        if waiting := held_back.pop(number, None):
            try:
                waiting[0](number, waiting[1])
            finally:  # one that raises must not leave the others waiting
                run_handlers()


def _after_fork_in_child() -> None:
    held_back.clear()
    _unlocked.clear()
    lock.forget_waiters()
    lock.release_quietly()


config.held_back, config.run_handlers = held_back, run_handlers
hold_back_handlers()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=_after_fork_in_child)
