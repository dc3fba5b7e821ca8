"""Keeps numweld's frames out of tracebacks and debuggers, as NumPy's compiled code shows none."""

import bdb
import os
import sys
import traceback
from types import FrameType, TracebackType
from typing import Any

import numweld
from numweld import settings
from numweld.scripts.user_code import UserCode

_OURS = os.path.dirname(numweld.__file__) + os.sep, "<numweld "
_LAUNCHER = os.path.dirname(__file__) + os.sep


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OURS)


def trim_traceback(error: BaseException) -> None:
    """Remove numweld's frames. NUMWELD_DEBUG keeps them."""
    errors, seen = [] if settings.DEBUG.get() else [error], set()
    for each in errors:  # It grows as causes are found.
        seen.add(id(each))
        entries, entry = [], each.__traceback__
        while entry is not None:
            entries.append(entry)
            entry = entry.tb_next
        for earlier in reversed(entries):
            if not _is_ours(earlier.tb_frame):
                earlier.tb_next, entry = entry, earlier
        each.__traceback__ = entry
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        errors += [x for x in (each.__cause__, each.__context__, *members) if x is not None and id(x) not in seen]


def show_trimmed(error: BaseException) -> None:
    """Trim an error that will end the process. The frames that it has yet to pass through are left out too."""
    trim_traceback(error)
    hook, trimmed = sys.excepthook, error.__traceback__

    def show(kind: type[BaseException], found: BaseException, whole: TracebackType | None) -> None:
        sys.excepthook = hook
        if found is error:
            whole = sys.last_traceback = error.__traceback__ = trimmed
        hook(kind, found, whole)

    sys.excepthook = show


def hide_from_debuggers(own: UserCode) -> None:
    """Make pdb, and whatever else is built on `bdb`, step over array operations. NUMWELD_DEBUG steps into them."""
    if settings.DEBUG.get():
        return
    stop_here, get_stack = bdb.Bdb.stop_here, bdb.Bdb.get_stack

    def is_hidden(frame: FrameType) -> bool:
        """Whether it is numweld's, or a library's that numweld called. The launcher calls everything."""
        for caller, _ in traceback.walk_stack(frame):
            if _is_ours(caller) and (caller is frame or not caller.f_code.co_filename.startswith((_LAUNCHER, "<"))):
                return True
            if own.includes(caller.f_globals):
                break
        return False

    def stop_outside(self: bdb.Bdb, frame: FrameType) -> bool:
        return stop_here(self, frame) and not is_hidden(frame)

    def get_shown_stack(self: bdb.Bdb, f: Any, t: Any) -> tuple[list[tuple[FrameType, int]], int]:
        stack, current = get_stack(self, f, t)
        shown = [place for place, (frame, _) in enumerate(stack) if not is_hidden(frame)]
        if not shown:
            return stack, current
        return [stack[place] for place in shown], max(0, sum(place <= current for place in shown) - 1)

    bdb.Bdb.stop_here, bdb.Bdb.get_stack = stop_outside, get_shown_stack  # type: ignore[method-assign]
