"""The description of one kernel, from which either device's code is generated.

A kernel runs its instructions once for each point of its parallel axes, a "row". It may also have one loop
within the row, over which it folds or scans. Extents, strides and offsets are arguments, so one description serves
many shapes. Beside the primitives of `graph.scalar`, an instruction is one of:

    operation  args                     detail
    axis       -                        which       the row's place on a parallel axis
    step       -                        -           the place in the loop
    integer    -                        which       an index argument
    scalar     -                        which       a number from the user's program
    inside     x, n                     -           0 <= x < n
    wrap       x, n                     -           x % n, given 0 <= x < 2n
    load       address, when            (pointer, count)    `count` adjacent scalars; anything if not `when`
    store      address, when, *values   pointer
    fold       *state                   Combiner    the whole loop's states, combined
    prefix     *state                   Combiner    the states of all earlier steps, combined
    part       a load, fold or prefix   which       one of its scalars

An output may share its memory with an input that is read at the same elements, so each step's stores come last.
"""

import struct
from typing import Any, NamedTuple

_CODES = {"bool": "?", "f32": "f", "f64": "d", "i8": "b", "i16": "h", "i32": "i", "i64": "q"}
_CODES |= {"u8": "B", "u16": "H", "u32": "I", "u64": "Q"}


class Instruction(NamedTuple):
    op: str
    type: str
    args: tuple[int, ...]  # places of earlier instructions
    detail: Any


class Combiner(NamedTuple):
    """Instructions that combine two states. Each `input` has a place among the left state's scalars and the right's."""

    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]
    identity: tuple[Instruction, ...]


class Kernel(NamedTuple):
    """Its arguments are one C struct: the pointers, the scalars, then the indices.

    The indices are the `integers`, each axis's extent, the loop's extent, and whatever the back end adds.
    """

    instructions: tuple[Instruction, ...]
    pointers: tuple[str, ...]
    scalars: tuple[str, ...]
    integers: int
    axes: int
    index_bits: int
    lanes: int  # SIMD lanes, or the GPU threads that share a row
    along_loop: bool  # whether the lanes lie along the loop rather than across rows
    one_step: bool  # whether the loop is no longer than the lanes

    def changing_format(self) -> str:
        """The `struct` format of the arguments that change from launch to launch."""
        return "P" * len(self.pointers) + "".join(_CODES[type] for type in self.scalars)

    def index_code(self) -> str:
        return "i" if self.index_bits == 32 else "q"

    def offset_of_indices(self) -> int:
        return struct.calcsize(f"{self.changing_format()}0{self.index_code()}")


class Stage(NamedTuple):
    """Instructions that run once per row, or once per step of a pass over the loop."""

    looped: bool
    places: tuple[int, ...]


def varying(kernel: Kernel) -> list[bool]:
    """Whether each instruction runs once for each step of the loop, rather than once for the row."""
    varies: list[bool] = []
    for op, _, args, _ in kernel.instructions:
        varies.append(op in ("step", "prefix") or (op != "fold" and any(varies[arg] for arg in args)))
    return varies


def stages(kernel: Kernel) -> list[Stage]:
    """Order the work. What needs a fold's result goes in a later pass, which computes its operands again."""
    code, varies = kernel.instructions, varying(kernel)
    level: list[int] = []
    for op, _, args, _ in code:
        level.append(max((level[arg] for arg in args), default=0) + (op == "fold"))
    stores = [place for place, instruction in enumerate(code) if instruction.op == "store"]
    folds = [place for place, instruction in enumerate(code) if instruction.op == "fold"]
    once = [p for p, instruction in enumerate(code) if not varies[p] and instruction.op not in ("store", "fold")]
    last = max([level[p] for p in stores if varies[p]] + [level[p] - 1 for p in folds], default=-1)

    found = []
    for number in range(last + 1):
        found.append(Stage(False, tuple(p for p in once if level[p] == number)))
        needed = {p for p in folds if level[p] == number + 1} | {p for p in stores if varies[p] and number == last}
        for place in range(len(code) - 1, -1, -1):
            if place in needed:
                needed.update(arg for arg in code[place].args if varies[arg])
        found.append(Stage(True, tuple(sorted(needed))))
    found.append(Stage(False, (*(p for p in once if level[p] > last), *(p for p in stores if not varies[p]))))
    return found
