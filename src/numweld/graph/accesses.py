"""Find which elements a launch loads and stores, by running its index arithmetic with NumPy.

This shares nothing with the planner's own reasoning about indices, which is what the verifier checks.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from numweld.graph.kernel import Instruction, varying
from numweld.graph.plan import Launch

_MOST_POINTS = 1 << 18  # a larger launch is followed only near both ends of each axis

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": numpy.add,
    "sub": numpy.subtract,
    "mul": numpy.multiply,
    "and": numpy.logical_and,
    "quot": lambda x, n: (x - numpy.fmod(x, n)) // n,
    "rem": numpy.fmod,
    "wrap": lambda x, n: numpy.where(x < n, x, x - n),
    "inside": lambda x, n: (x >= 0) & (x < n),
}


class Access(NamedTuple):
    """One scalar of a load or a store, at each point where it happens. Addresses count scalars."""

    buffer: int
    addresses: NDArray[Any]
    rows: NDArray[Any]  # the number of the row that makes each access
    steps: NDArray[Any] | None  # and the step, if it is inside the row's loop


class Accesses:
    """Each value is an array that broadcasts to (*rows, steps), or None if it depends on data."""

    def __init__(self, launch: Launch) -> None:
        self._launch, kernel = launch, launch.kernel
        self._code, self._varies = kernel.instructions, varying(kernel)
        extents = [max(n, 1) for n in launch.indices[kernel.integers :][: kernel.axes + 1]]
        self.is_exhaustive = math.prod(extents) <= _MOST_POINTS
        *self._axes, self._step = numpy.ix_(*_positions(extents))
        self._row = sum(axis * math.prod(extents[k + 1 : -1]) for k, axis in enumerate(self._axes))
        self.values: list[Any] = []
        for instruction in self._code:
            self.values.append(self._evaluate(instruction))

    def reach(self, place: int) -> tuple[int, int] | None:
        """The lowest and highest scalar that the load or store at `place` touches; None if nothing bounds them."""
        op, _, args, detail = self._code[place]
        address, when = self.values[args[0]], self.values[args[1]]
        count = detail[1] if op == "load" else len(args) - 2
        if address is None:  # a gather, which is safe only under a test of this very address
            guard = self._code[args[1]]
            is_guarded = guard.op == "inside" and guard.args[0] == args[0]
            return (0, int(self.values[guard.args[1]]) + count - 2) if is_guarded else None
        address, when = numpy.broadcast_arrays(address, True if when is None else when)
        touched = address if when.all() else address[when]
        return (int(touched.min()), int(touched.max()) + count - 1) if touched.size else (0, 0)

    def stores(self) -> list[Access]:
        return [
            self._access(place, k, self.values[args[1]], self._launch.buffers[pointer])
            for place, (op, _, args, pointer) in enumerate(self._code)
            if op == "store"
            for k in range(len(args) - 2)
        ]

    def used_loads(self, buffer: int) -> list[Access] | None:
        """The loads from `buffer` whose values can reach a store; None if one is a gather, which may read anywhere."""
        used, found = self._used(), []
        for place, (op, _, args, which) in enumerate(self._code):
            load = self._code[args[0]] if op == "part" else None
            if load and load.op == "load" and self._launch.buffers[load.detail[0]] == buffer and place in used:
                if self.values[load.args[0]] is None:
                    return None
                found.append(self._access(args[0], which, used[place] & self.values[load.args[1]], buffer))
        return found

    def _access(self, place: int, scalar: int, mask: Any, buffer: int) -> Access:
        args, in_loop = self._code[place].args, self._varies[place]
        if not in_loop and numpy.ndim(mask):
            mask = mask.any(-1, keepdims=True)
        address, row, step, mask = numpy.broadcast_arrays(
            self.values[args[0]] + scalar, self._row, self._step if in_loop else 0, mask
        )
        return Access(buffer, address[mask], row[mask], step[mask] if in_loop else None)

    def _used(self) -> dict[int, Any]:
        """For each instruction, the points at which its value matters. A kernel loads some that it throws away."""
        used: dict[int, Any] = {}
        for place in reversed(range(len(self._code))):
            op, _, args, _ = self._code[place]
            mask = self.values[args[1]] if op == "store" else used.get(place)
            if mask is None:
                continue
            if op in ("fold", "prefix") and numpy.ndim(mask):
                mask = mask.any(-1, keepdims=True)
            masks = [mask] * len(args)
            if op == "select" and (condition := self.values[args[0]]) is not None:
                masks = [mask, mask & condition, mask & ~condition]
            for arg, own in zip(args, masks, strict=True):
                used[arg] = own if used.get(arg, own) is own else used[arg] | own
        return used

    def _evaluate(self, instruction: Instruction) -> Any:
        op, type, args, detail = instruction
        if op in ("axis", "step"):
            return self._step if op == "step" else self._axes[detail]
        if op == "integer":
            return numpy.int64(self._launch.indices[detail])
        if op == "constant" and type in ("index", "bool"):
            return numpy.bool_(detail) if type == "bool" else numpy.uint64(detail).view(numpy.int64)
        operands = [self.values[arg] for arg in args]
        if type not in ("index", "bool") or op not in _OPERATIONS or any(x is None for x in operands):
            return None
        return _OPERATIONS[op](*operands)


def _positions(extents: list[int]) -> list[NDArray[Any]]:
    counts = list(extents)
    while math.prod(counts) > _MOST_POINTS:
        longest = counts.index(max(counts))
        counts[longest] = -(-counts[longest] // 2)
    return [numpy.r_[: count // 2, n - count + count // 2 : n] for count, n in zip(counts, extents, strict=True)]
