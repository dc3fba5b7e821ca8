"""A call of the device's library, as the detail of a `call` node."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numweld.runtime.device import DType


@dataclass(frozen=True, eq=False)
class Routine:
    """`run(xp, out, *operands, *scalars, *options)` fills `out`, with `xp` being NumPy or CuPy.

    `on_cuda` replaces `run` on a GPU. A routine that works `in_place` gets no operands: `out` starts as a copy of
    the only one.
    """

    name: str
    run: Callable[..., Any]
    on_cuda: Callable[..., Any] | None = None
    in_place: bool = False


class Strided(NamedTuple):
    """Where an array lies in its buffer, in bytes."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType


class LibraryCall(NamedTuple):
    routine: Routine
    options: tuple[Any, ...]  # part of the plan's key, unlike the node's scalars
    operands: tuple[Strided, ...]
    result: Strided
    reason: str  # why it is not fused, for the profile
