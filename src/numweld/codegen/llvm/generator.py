"""A kernel as LLVM IR: a function over a range of work, with SIMD lanes along the loop or along the last axis.

The work is counted in rows. Data is always held in whole vectors, even where every lane has the same value.
"""

import struct
from collections import Counter
from collections.abc import Callable, Iterable

from numweld.codegen.backend import NAME
from numweld.codegen.llvm import indices, memory
from numweld.codegen.llvm.indices import constant_of, least
from numweld.codegen.llvm.memory import Operand, Ramp, as_vector, both
from numweld.codegen.llvm.vectors import Function, Processor, scalar_type
from numweld.graph.kernel import Combiner, Kernel, Stage, stages
from numweld.graph.scalar import ROUTINES

_TWO_VERSIONS_UP_TO = 160  # instructions; a longer body gets only the masked version, to save compile time
State = list[str]


def source(kernel: Kernel, processor: Processor) -> str:
    return _Writer(kernel, processor).write()


def _ends_lane_by_lane(kernel: Kernel, processor: Processor) -> bool:
    """Whether what is left of a segment after its whole vectors is quicker one element at a time than under a mask.

    Before AVX-512, a masked access is slow to run and to compile. But a routine takes as long for one lane as for all.
    """
    ops = Counter(instruction.op for instruction in kernel.instructions)
    if not processor.single_lanes or kernel.along_loop or ops["step"] or ops["fold"] or ops["prefix"]:
        return False
    return kernel.lanes * sum(ops[name] for name in ROUTINES) <= ops["load"] + ops["store"]


class _Writer:
    def __init__(self, kernel: Kernel, processor: Processor) -> None:
        self.kernel = kernel
        self.code = kernel.instructions
        self.f = Function(kernel.lanes, processor)
        self.values: dict[int, Operand] = {}
        self.groups: dict[int, State] = {}  # the scalars of each load, fold and prefix
        self.running: dict[int, State] = {}  # the variables in which folds and prefixes build up
        self.mask: str | None = None  # the lanes that are within the segment
        self.axes: list[str] = []
        self.step = ""
        self.lane_source = ("step", None) if kernel.along_loop else ("axis", kernel.axes - 1)
        self.uniform: list[bool] = []
        for op, _, args, detail in self.code:
            varies = (op, detail) == self.lane_source or (op == "prefix" and kernel.along_loop)
            self.uniform.append(not varies and all(self.uniform[arg] for arg in args))

    def write(self) -> str:
        f, kernel = self.f, self.kernel
        self.read_arguments()
        plan, advance = stages(kernel), ["1"]
        with f.loop("%start", "%stop", advance) as row:
            self.find_axes(row)
            if kernel.along_loop:
                self.run_stages(plan, self.loop_across_lanes)
            else:
                in_axis = f.emit(f"sub i64 {self.extents[-1]}, {self.axes[-1]}")
                limit = least(f, in_axis, f.emit(f"sub i64 %stop, {row}"))
                once = [place for stage in plan if not stage.looped for place in stage.places]
                advance[0] = self.sweep(sorted(once), limit, lambda: self.run_stages(plan, self.loop_in_each_lane))
        f.lines.append("  ret void")
        function = f.text(f"void @{NAME}(ptr noalias %arguments, i64 %start, i64 %stop) nounwind")
        return "\n".join([function, *f.globals.values(), ""])

    def read_arguments(self) -> None:
        f, kernel = self.f, self.kernel

        def read(type: str, offset: int) -> str:
            return f.emit(f"load {type}, ptr {f.emit(f'getelementptr i8, ptr %arguments, i64 {offset}')}")

        layout, first = kernel.changing_format(), kernel.offset_of_indices()
        self.pointers = [read("ptr", 8 * k) for k in range(len(kernel.pointers))]
        indices = [read("i64", first + 8 * k) for k in range(kernel.integers + kernel.axes + 1)]
        self.extents, self.length = indices[kernel.integers : -1], indices[-1]
        for place, (op, type, _, detail) in enumerate(self.code):
            if op == "integer":
                self.values[place] = Ramp(indices[detail])
            elif op == "constant" and type == "index":
                self.values[place] = Ramp(str(constant_of(self.code, place)))
            elif op == "scalar":
                k = len(kernel.pointers) + detail
                self.values[place] = f.splat(
                    type, read(scalar_type(type), struct.calcsize(f"{layout[:k]}0{layout[k]}"))
                )

    def find_axes(self, row: str) -> None:
        self.axes = []
        for extent in self.extents[:0:-1]:
            self.axes.insert(0, self.f.emit(f"urem i64 {row}, {extent}"))
            row = self.f.emit(f"udiv i64 {row}, {extent}")
        self.axes.insert(0, row)

    def sweep(self, places: Iterable[int], limit: str, body: Callable[[], None]) -> str:
        """Run `body` over the next segment, of at most `limit` lanes, and return its length."""
        f, outside = self.f, self.values
        self.values = at_start = dict(outside)
        for place in places:
            op, type, args, _ = self.code[place]
            if (type == "index" or op == "inside") and op != "convert" and place not in at_start:
                operands = [at_start.get(arg) for arg in args]
                found = self.ramp(place)
                if found is None and op in indices.PIECEWISE and all(isinstance(x, Ramp) for x in operands):
                    piece = indices.segment(f, op, *operands, constant_of(self.code, args[1]))  # type: ignore[arg-type,call-arg]
                    if piece is not None:
                        found, limit = piece[0], least(f, limit, piece[1])
                if found is not None:
                    at_start[place] = found

        def run_from(offset: str, masked: bool) -> None:
            self.values = {
                place: Ramp(f.emit(f"add i64 {x.first}, {f.emit(f'mul i64 {offset}, {x.stride}')}"), x.stride)
                if isinstance(x, Ramp) and x.stride
                else x
                for place, x in at_start.items()
            }
            if masked:
                self.mask = f.first_lanes(least(f, f.emit(f"sub i64 {limit}, {offset}"), str(f.lanes)))
            body()
            self.mask = None

        whole = "0"
        if len(self.code) <= _TWO_VERSIONS_UP_TO or not f.processor.masks:
            whole = f.emit(f"and i64 {limit}, {-f.lanes}")
            with f.loop("0", whole, [str(f.lanes)]) as offset:
                run_from(offset, masked=False)
            if _ends_lane_by_lane(self.kernel, f.processor):
                for place, x in at_start.items():
                    if isinstance(x, str):  # one of the program's scalars, in every lane
                        at_start[place] = f.shuffle(self.code[place].type, f.lanes, x, "poison", [0])
                with f.one_lane(), f.loop(whole, limit, ["1"]) as offset:
                    run_from(offset, masked=False)
            else:
                with f.when(f.emit(f"icmp slt i64 {whole}, {limit}")):
                    run_from(whole, masked=True)
        else:
            with f.loop(whole, limit, [str(f.lanes)]) as offset:
                run_from(offset, masked=True)
        self.values = outside
        return limit

    def run_stages(self, plan: list[Stage], loop: Callable[[tuple[int, ...]], None]) -> None:
        f = self.f
        for looped, places in plan:
            if not looped:
                self.run(places)
                continue
            carried = [place for place in places if self.code[place].op in ("fold", "prefix")]
            for place in carried:
                combiner = self.code[place].detail
                starts = zip(combiner.identity, self.identity(combiner), strict=True)
                self.running[place] = [f.variable(f.vector(constant.type), x) for constant, x in starts]
            loop(places)
            for place in carried:
                if self.code[place].op == "fold":
                    self.groups[place] = self.fold_lanes(self.code[place].detail, self.so_far(place))

    def loop_across_lanes(self, places: tuple[int, ...]) -> None:
        advance = [""]
        with self.f.loop("0", self.length, advance) as self.step:
            advance[0] = self.sweep(
                places, self.f.emit(f"sub i64 {self.length}, {self.step}"), lambda: self.run(places)
            )

    def loop_in_each_lane(self, places: tuple[int, ...]) -> None:
        outside, self.values = self.values, dict(self.values)
        with self.f.loop("0", self.length, ["1"]) as self.step:
            self.run(places)
        self.values = outside
        self.step = ""

    def ramp(self, place: int) -> Ramp | None:
        """The instruction's value in scalars, where that holds whatever the segment."""
        op, _, args, detail = self.code[place]
        if op in ("axis", "step"):
            return Ramp(self.step if op == "step" else self.axes[detail], int((op, detail) == self.lane_source))
        a, b = (self.values.get(arg) for arg in args) if len(args) == 2 else (None, None)
        if isinstance(a, Ramp) and isinstance(b, Ramp):
            return indices.ramp(self.f, op, a, b, constant_of(self.code, args[1]))
        return None

    def run(self, places: Iterable[int]) -> None:
        f, code, values = self.f, self.code, self.values
        for place in places:
            if place in values:
                continue
            instruction = op, type, args, detail = code[place]
            if op in ("load", "store"):
                self.access(place)
            elif op in ("fold", "prefix"):
                self.accumulate(place)
            elif op == "part":
                values[place] = self.groups[args[0]][detail]
            elif (found := self.ramp(place)) is not None:
                values[place] = found
            else:
                values[place] = vector = f.primitive(instruction, self.vectors(args), [code[a].type for a in args])
                if type == "index" and self.uniform[place]:  # a gathered row is contiguous
                    values[place] = Ramp(f.emit(f"extractelement {f.vector(type)} {vector}, i32 0"))

    def vectors(self, places: Iterable[int]) -> list[str]:
        return [as_vector(self.f, self.code[place].type, self.values[place]) for place in places]

    def access(self, place: int) -> None:
        op, type, (address, condition, *stored), detail = self.code[place]
        when = None if self.code[condition].op == "constant" else self.values[condition]
        if op == "load":
            base, count = self.pointers[detail[0]], detail[1]
            self.groups[place] = memory.load(self.f, type, base, self.values[address], count, when, self.mask)
        else:
            mask = both(self.f, self.mask, when)
            memory.store(self.f, type, self.pointers[detail], self.values[address], self.vectors(stored), mask)

    def identity(self, combiner: Combiner) -> State:
        return [self.f.primitive(constant, (), ()) for constant in combiner.identity]

    def so_far(self, place: int) -> State:
        pairs = zip(self.code[place].detail.identity, self.running[place], strict=True)
        return [self.f.emit(f"load {self.f.vector(constant.type)}, ptr {variable}") for constant, variable in pairs]

    def combine(self, combiner: Combiner, left: State, right: State) -> State:
        inputs, names, code = left + right, list[str](), combiner.instructions
        for instruction in code:
            args, types = [names[a] for a in instruction.args], [code[a].type for a in instruction.args]
            is_input = instruction.op == "input"
            names.append(inputs[instruction.detail] if is_input else self.f.primitive(instruction, args, types))
        return [names[place] for place in combiner.results]

    def permute(self, combiner: Combiner, state: State, order: list[int]) -> State:
        """Lanes of `state` in a new order, in which a negative number takes the identity."""
        f, order = self.f, [self.f.lanes if lane < 0 else lane for lane in order]
        parts = zip(combiner.identity, state, self.identity(combiner), strict=True)
        return [f.shuffle(constant.type, f.lanes, x, nothing, order) for constant, x, nothing in parts]

    def accumulate(self, place: int) -> None:
        f, lanes = self.f, range(self.f.lanes)
        op, _, args, combiner = self.code[place]
        state, so_far = self.vectors(args), self.so_far(place)
        if self.mask is not None and self.kernel.along_loop:
            parts = zip(combiner.identity, state, self.identity(combiner), strict=True)
            state = [f.select(constant.type, self.mask, x, nothing) for constant, x, nothing in parts]
        self.groups[place] = so_far
        if op == "prefix" and self.kernel.along_loop:
            for distance in (1 << k for k in range(f.lanes.bit_length() - 1)):
                state = self.combine(combiner, self.permute(combiner, state, [k - distance for k in lanes]), state)
            self.groups[place] = self.combine(combiner, so_far, self.permute(combiner, state, [k - 1 for k in lanes]))
            state = self.permute(combiner, state, [f.lanes - 1] * f.lanes)
        updated = self.combine(combiner, so_far, state)
        for constant, variable, x in zip(combiner.identity, self.running[place], updated, strict=True):
            f.set(variable, f.vector(constant.type), x)

    def fold_lanes(self, combiner: Combiner, state: State) -> State:
        if not self.kernel.along_loop:
            return state
        distance = lanes = self.f.lanes
        while distance := distance // 2:
            turned = self.permute(combiner, state, [(lane + distance) % lanes for lane in range(lanes)])
            state = self.combine(combiner, state, turned)
        return [self.f.spread_first(constant.type, x) for constant, x in zip(combiner.identity, state, strict=True)]
