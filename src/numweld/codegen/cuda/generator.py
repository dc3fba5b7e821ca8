"""A kernel as CUDA C. A row belongs to one thread, or to a group of `lanes` threads that share its loop."""

from collections.abc import Sequence

from numweld.codegen.backend import NAME
from numweld.codegen.cuda.expressions import PRELUDE, expression
from numweld.graph.kernel import Combiner, Instruction, Kernel, stages
from numweld.graph.scalar import bits

_WARP = 32
State = list[str]


def block_size(kernel: Kernel) -> int:
    return max(kernel.lanes, 128 if kernel.along_loop else 256)


def extra_indices(kernel: Kernel, rows: Sequence[int], total: int) -> list[int]:
    """The row count, then a multiplier and a shift that divide a 31-bit number by each inner extent."""
    indices = [total]
    for extent in rows[1:] if kernel.index_bits == 32 else ():
        shift = (extent - 1).bit_length()
        multiplier = (((1 << shift) - extent) << 32) // extent + 1
        indices += [multiplier - (multiplier >> 31 << 32), shift]
    return indices


def source(kernel: Kernel) -> str:
    return _Writer(kernel).write()


class _Writer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.code = kernel.instructions
        self.lanes = kernel.lanes
        self.lines: list[str] = []
        self.depth = 1
        self.count = 0
        self.groups: dict[int, State] = {}  # the scalars of each load, fold and prefix
        self.written: set[int] = set()

    def write(self) -> str:
        kernel = self.kernel
        self.find_row()
        if kernel.one_step:
            self.line("const bool active = lane < a.length; const index step = active ? lane : a.length - 1;")
        for stage in stages(kernel):
            if stage.looped:
                self.loop(stage.places)
            else:
                for place in stage.places:
                    self.instruction(place, "live && lane == 0" if self.lanes > 1 else "")
        indices = [f"n{k}" for k in range(kernel.integers)] + [f"extent{k}" for k in range(kernel.axes)]
        indices += ["length", "rows"]
        if kernel.index_bits == 32:
            indices += [f"{name}{k}" for k in range(1, kernel.axes) for name in ("multiplier", "shift")]
        fields = [f"{type}* p{k};" for k, type in enumerate(kernel.pointers)]
        fields += [f"{type} s{k};" for k, type in enumerate(kernel.scalars)]
        return (
            f"{PRELUDE}typedef i{kernel.index_bits} index; typedef u{kernel.index_bits} uindex;\n"
            f"struct Arguments {{ {' '.join(fields)} index {', '.join(indices)}; }};\n"
            f'extern "C" __global__ void __launch_bounds__({block_size(kernel)}) {NAME}('
            "const Arguments a, const u32 first_block) {\n" + "\n".join(self.lines) + "\n}\n"
        )

    def line(self, text: str) -> None:
        self.depth -= text == "}"
        self.lines.append("  " * self.depth + text)
        self.depth += text.endswith("{")

    def declare(self, type: str, text: str) -> str:
        self.count += 1
        self.line(f"{type} t{self.count} = ({type})({text});")
        return f"t{self.count}"

    def find_row(self) -> None:
        per_block = block_size(self.kernel) // self.lanes
        self.line(f"const index lane = threadIdx.x % {self.lanes};")
        self.line(f"index row = (index)(first_block + blockIdx.x) * {per_block} + threadIdx.x / {self.lanes};")
        if self.lanes == 1:
            self.line("if (row >= a.rows) return;")
        else:  # spare threads must still reach every shuffle and barrier
            self.line("const bool live = row < a.rows; if (!live) row = a.rows - 1;")
        for k in range(self.kernel.axes - 1, 0, -1):
            narrow = f"(__umulhi((u32)row, (u32)a.multiplier{k}) + (u32)row) >> a.shift{k}"
            above = self.declare("index", narrow if self.kernel.index_bits == 32 else f"row / a.extent{k}")
            self.line(f"const index axis{k} = row - {above} * a.extent{k}; row = {above};")
        self.line("const index axis0 = row;")

    def loop(self, places: tuple[int, ...]) -> None:
        folds = [place for place in places if self.code[place].op == "fold"]
        scans = [place for place in places if self.code[place].op == "prefix"]
        running = {place: self.identity(self.code[place].detail) for place in folds + scans}
        one_step = self.kernel.one_step
        lockstep = one_step or (bool(scans) and self.lanes > 1)
        if one_step:  # there is no loop, so what earlier passes computed is still in registers
            places = tuple(place for place in places if place not in self.written)
            self.written.update(places)
        elif lockstep:
            self.line(f"for (index first = 0; first < a.length; first += {self.lanes}) {{")
            self.line("const bool active = first + lane < a.length;")
            self.line("const index step = active ? first + lane : a.length - 1;")
        else:
            self.line(f"#pragma unroll {4 if len(places) < 48 else 2 if len(places) < 128 else 1}")
            self.line(f"for (index step = lane; step < a.length; step += {self.lanes}) {{")
        guard = " && ".join(["live"] * (self.lanes > 1) + ["active"] * lockstep)
        for place in places:
            if place not in running:
                self.instruction(place, guard)
                continue
            op, _, args, combiner = self.code[place]
            state = [f"v{arg}" for arg in args]
            if lockstep:
                state = self.choose(combiner, "active", state, self.identity(combiner))
            if op == "prefix":
                earlier, state = self.scan_lanes(combiner, state)
                self.groups[place] = earlier if one_step else self.combine(combiner, running[place], earlier)
            self.assign(running[place], self.combine(combiner, running[place], state))
        if not one_step:
            self.line("}")
        for place in folds:
            self.groups[place] = self.fold_lanes(self.code[place].detail, running[place])

    def instruction(self, place: int, guard: str) -> None:
        instruction = op, type, args, detail = self.code[place]
        if op == "load":
            return self.load(place)
        if op == "store":
            return self.store(instruction, guard)
        named = {"axis": f"axis{detail}", "step": "step", "integer": f"a.n{detail}", "scalar": f"a.s{detail}"}
        if op == "part":
            text = self.groups[args[0]][detail]
        else:
            text = named.get(op) or expression(instruction, [f"v{a}" for a in args], [self.code[a].type for a in args])
        self.line(f"const {type} v{place} = ({type})({text});")

    def load(self, place: int) -> None:
        _, type, (address, when), (pointer, count) = self.code[place]
        pack, per_word = _pack(type, count)
        condition = "" if self.code[when].op == "constant" else f"if (v{when}) "
        self.line(f"{pack} v{place} = {{}}; {condition}v{place} = *(const {pack}*)(a.p{pointer} + v{address});")
        self.groups[place] = [
            f"v{place}.at[{k // per_word}]" + f" >> {k % per_word * bits(type)}" * (per_word > 1) for k in range(count)
        ]

    def store(self, instruction: Instruction, guard: str) -> None:
        _, type, (address, when, *values), pointer = instruction
        pack, per_word = _pack(type, len(values))
        words = [f"v{value}" for value in values]
        if per_word > 1:
            words = [f"(u32)(u{bits(type)}){word} << {k % per_word * bits(type)}" for k, word in enumerate(words)]
            words = [" | ".join(words[k : k + per_word]) for k in range(0, len(words), per_word)]
        condition = " && ".join(filter(None, (guard, f"v{when}")))
        self.line(f"if ({condition}) *({pack}*)(a.p{pointer} + v{address}) = {pack}{{{{{', '.join(words)}}}}};")

    def identity(self, combiner: Combiner) -> State:
        return [self.declare(constant.type, expression(constant, (), ())) for constant in combiner.identity]

    def each(self, combiner: Combiner, pattern: str, *states: State) -> State:
        """A new state, with `pattern` applied to each scalar of `states`."""
        return [self.declare(c.type, pattern.format(*xs)) for c, *xs in zip(combiner.identity, *states, strict=True)]

    def choose(self, combiner: Combiner, condition: str, yes: State, no: State) -> State:
        return self.each(combiner, f"({condition}) ? {{}} : {{}}", yes, no)

    def shuffle(self, combiner: Combiner, kind: str, state: State, distance: int) -> State:
        return self.each(combiner, f"__shfl{kind}_sync(~0u, +{{}}, {distance}, {min(self.lanes, _WARP)})", state)

    def assign(self, targets: State, values: State, condition: str = "") -> None:
        assignments = ", ".join(f"{target} = {value}" for target, value in zip(targets, values, strict=True))
        self.line(f"{f'if ({condition}) ' if condition else ''}{assignments};")

    def combine(self, combiner: Combiner, left: State, right: State) -> State:
        inputs, names, code = left + right, list[str](), combiner.instructions
        for instruction in code:
            args, types = [names[a] for a in instruction.args], [code[a].type for a in instruction.args]
            text = inputs[instruction.detail] if instruction.op == "input" else expression(instruction, args, types)
            names.append(self.declare(instruction.type, text))
        return [names[place] for place in combiner.results]

    def share_between_warps(self, combiner: Combiner, state: State, writer: int) -> list[State]:
        """The `state` of lane `writer` of each of this row's warps."""
        warps = self.lanes // _WARP
        arrays = [f"shared{self.count}_{k}" for k in range(len(state))]
        for constant, array in zip(combiner.identity, arrays, strict=True):
            self.line(f"__shared__ {constant.type} {array}[{block_size(self.kernel) // _WARP}];")
        self.assign([f"{array}[threadIdx.x / {_WARP}]" for array in arrays], state, f"lane % {_WARP} == {writer}")
        self.line("__syncthreads();")
        first = f"threadIdx.x / {self.lanes} * {warps}"
        return [self.each(combiner, f"{{}}[{first} + {warp}]", arrays) for warp in range(warps)]

    def fold_lanes(self, combiner: Combiner, state: State) -> State:
        """Reduce across a row's lanes. The result is broadcast from one tree, so all lanes get the same bits."""
        distance = min(self.lanes, _WARP)
        while distance := distance // 2:
            state = self.combine(combiner, state, self.shuffle(combiner, "_down", state, distance))
        if self.lanes <= _WARP:
            return state if self.lanes == 1 else self.shuffle(combiner, "", state, 0)
        totals = self.share_between_warps(combiner, state, 0)
        while len(totals) > 1:
            totals = [self.combine(combiner, *totals[k : k + 2]) for k in range(0, len(totals), 2)]
        return totals[0]

    def scan_lanes(self, combiner: Combiner, state: State) -> tuple[State, State]:
        """The combined states of the earlier lanes, and of all lanes."""
        width, nothing = min(self.lanes, _WARP), self.identity(combiner)
        if width == 1:
            return nothing, state
        for distance in (1 << k for k in range(width.bit_length() - 1)):
            joined = self.combine(combiner, self.shuffle(combiner, "_up", state, distance), state)
            state = self.choose(combiner, f"lane % {width} >= {distance}", joined, state)
        earlier = self.choose(combiner, f"lane % {width}", self.shuffle(combiner, "_up", state, 1), nothing)
        if self.lanes <= _WARP:
            return earlier, self.shuffle(combiner, "", state, width - 1)
        total, *others = self.share_between_warps(combiner, state, _WARP - 1)
        if not self.kernel.one_step:
            self.line("__syncthreads();")  # the next step writes the same slots
        before = nothing
        for warp, other in enumerate(others, 1):
            before = self.choose(combiner, f"lane / {_WARP} == {warp}", total, before)
            total = self.combine(combiner, total, other)
        return self.combine(combiner, before, earlier), total


def _pack(type: str, count: int) -> tuple[str, int]:
    """The C type that moves `count` scalars in one access, and how many share each of its members."""
    per_word = 32 // bits(type)
    return (f"Pack<u32, {count // per_word}>", per_word) if 1 < per_word <= count else (f"Pack<{type}, {count}>", 1)
