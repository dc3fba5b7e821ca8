"""Tells a statement that is run again, as a notebook's cell is, from a program that means to do a thing twice."""

import dis
from collections.abc import Iterator
from types import FrameType


def top_level(frame: FrameType) -> FrameType | None:
    """The script, module or cell statement that `frame` is running for."""
    return next((outer for outer in _stack(frame) if outer.f_code.co_name == "<module>"), None)


def supersedes(caller: FrameType, earlier: object, made_under: FrameType | None) -> bool:
    """Whether the call in `caller` takes the place of the one that made `earlier`, under the top level `made_under`.

    It does if that cell has ended, or if its result goes to the variable that holds `earlier`.
    """
    if made_under is not None and made_under.f_globals is caller.f_globals and made_under not in _stack(caller):
        return True
    following = next((step for step in dis.get_instructions(caller.f_code) if step.offset > caller.f_lasti), None)
    if following is None or following.opname not in ("STORE_NAME", "STORE_GLOBAL", "STORE_FAST", "STORE_DEREF"):
        return False
    variables = caller.f_globals if following.opname == "STORE_GLOBAL" else caller.f_locals
    is_rebound = variables.get(following.argval) is earlier
    return is_rebound and not _is_in_a_loop(caller)


def _is_in_a_loop(frame: FrameType) -> bool:
    """Each turn of a loop may hand its result on, to a list for example, before the variable is set again."""
    jumps = [step for step in dis.get_instructions(frame.f_code) if "JUMP_BACKWARD" in step.opname]
    return any(jump.argval <= frame.f_lasti < jump.offset for jump in jumps)


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
