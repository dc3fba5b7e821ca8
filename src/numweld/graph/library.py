"""A call of the device's library, as the detail of a `call` node."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from numweld.runtime.device import DType

# A name for each axis of an array, as in `einsum`: one that the result lacks is summed. None must stay whole.
Axes = tuple[Hashable, ...]


class Routine:
    """`run(xp, out, *operands, *scalars, *options)` fills `out`, with `xp` being NumPy or CuPy.

    `on_cuda` replaces `run` on a GPU. A routine that works `in_place` gets no operands: `out` starts as a copy of
    the only one. One that reads its operands many times has `axes`, which names those of a call's result and of each
    operand, so that a full GPU can cut them into tiles.
    """

    def __init__(
        self,
        name: str,
        run: Callable[..., Any],
        on_cuda: Callable[..., Any] | None = None,
        in_place: bool = False,
        axes: Callable[["LibraryCall"], Sequence[Axes]] | None = None,
    ) -> None:
        self.name, self.run, self.on_cuda, self.in_place, self.axes = name, run, on_cuda, in_place, axes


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
