"""Index arithmetic for SIMD lanes, kept in scalars wherever the lanes' values form a ramp.

A roll's wrap, a region's edge and a division all break a ramp, but only at a few places. So a sweep is cut into
segments at those places, and within a segment every address is a ramp and every condition is the same in all lanes.
"""

from collections.abc import Sequence

from numweld.codegen.llvm.memory import Ramp
from numweld.codegen.llvm.vectors import Function
from numweld.graph.kernel import Instruction

PIECEWISE = ("inside", "wrap", "quot", "rem")
ENDLESS = str(1 << 62)
_SHORTEST_SEGMENT = 8


def ramp(f: Function, op: str, a: Ramp, b: Ramp, factor: int | None) -> Ramp | None:
    """`op` on two ramps, if the result is always one. `factor` is b's value where that is a constant."""
    if op == "add":
        return Ramp(f.emit(f"add i64 {a.first}, {b.first}"), a.stride + b.stride)
    if op == "mul" and not b.stride and (factor is not None or not a.stride):
        return Ramp(f.emit(f"mul i64 {a.first}, {b.first}"), a.stride * (factor or 0))
    return Ramp(_at_first_lane(f, op, a.first, b.first)) if op in PIECEWISE and not (a.stride or b.stride) else None


def segment(f: Function, op: str, a: Ramp, b: Ramp, divisor: int | None) -> tuple[Ramp, str] | None:
    """A piecewise `op` as a ramp, and for how many lanes that holds; None if that would always be very few."""
    divides = op in ("quot", "rem")
    if b.stride or (divides and divisor is not None and divisor < _SHORTEST_SEGMENT * abs(a.stride)):
        return None
    x, n, pace = _at_first_lane(f, "rem", a.first, b.first) if divides else a.first, b.first, abs(a.stride)
    if a.stride < 0:  # reflect a falling ramp, so that the rising case below applies
        x = f.emit(f"sub i64 {f.emit(f'sub i64 {n}, 1')}, {x}")
    edge = f.emit(f"select i1 {f.emit(f'icmp slt i64 {x}, 0')}, i64 0, i64 {n}")
    gap = f.emit(f"add i64 {f.emit(f'sub i64 {edge}, {x}')}, {pace - 1}")
    run = f.emit(
        f"select i1 {f.emit(f'icmp slt i64 {x}, {n}')}, i64 {f.emit(f'udiv i64 {gap}, {pace}')}, i64 {ENDLESS}"
    )
    return Ramp(_at_first_lane(f, op, a.first, n), a.stride if op in ("wrap", "rem") else 0), run


def constant_of(code: Sequence[Instruction], place: int) -> int | None:
    op, _, _, pattern = code[place]
    return pattern - (pattern >> 63 << 64) if op == "constant" else None


def least(f: Function, a: str, b: str) -> str:
    return f.call("i64", "llvm.smin.i64", [("i64", a), ("i64", b)])


def _at_first_lane(f: Function, op: str, x: str, n: str) -> str:
    if op == "wrap":
        return f.emit(f"select i1 {f.emit(f'icmp slt i64 {x}, {n}')}, i64 {x}, i64 {f.emit(f'sub i64 {x}, {n}')}")
    return f.emit(f"{ {'inside': 'icmp ult', 'quot': 'udiv', 'rem': 'urem'}[op] } i64 {x}, {n}")
