"""Vector loads and stores in LLVM IR: contiguous where the lanes' addresses allow, else gathered and scattered."""

from collections.abc import Sequence
from typing import NamedTuple

from numweld.codegen.llvm.vectors import Function, scalar_type, suffix
from numweld.graph.scalar import bits

WIDEST_STRIDE = 16  # up to here, one wide load and a shuffle beat a gather


class Ramp(NamedTuple):
    """An index or a condition that is `first + lane * stride`, with `first` a scalar."""

    first: str
    stride: int = 0


Operand = Ramp | str


def as_vector(f: Function, type: str, value: Operand) -> str:
    """`value` as a vector."""
    if isinstance(value, str):
        return value
    vector = f.splat(type, value.first)
    if not value.stride:
        return vector
    return f.emit(f"add {f.vector(type)} {vector}, <{', '.join(f'i64 {k * value.stride}' for k in range(f.lanes))}>")


def both(f: Function, mask: str | None, when: Operand | None) -> str | None:
    """The lanes in which both hold; None means all."""
    if when is None:
        return mask
    vector = as_vector(f, "bool", when)
    return vector if mask is None else f.emit(f"and {f.vector('bool')} {mask}, {vector}")


def load(
    f: Function, type: str, base: str, address: Operand, count: int, when: Operand | None, mask: str | None
) -> list[str]:
    """`count` adjacent scalars for each lane, as `count` vectors."""
    stride = address.stride if isinstance(address, Ramp) else None
    contiguous = stride is not None and (count <= abs(stride) <= WIDEST_STRIDE or stride == 0)
    if not contiguous or (stride == 0 and isinstance(when, str)):
        mask = both(f, mask, when) or f.splat("bool", "true")
        name, vector = f"llvm.masked.gather.{suffix(type, f.lanes)}.v{f.lanes}p0", f.vector(type)
        rest = [("i32", str(bits(type) // 8)), (f.vector("bool"), mask), (vector, "zeroinitializer")]
        return [f.call(vector, name, [_pointers(f, type, base, address, k), *rest]) for k in range(count)]
    assert isinstance(address, Ramp) and stride is not None
    pointer, starts = _span(f, type, base, address)
    # the condition is uniform, so a disabled load reads from a block of zeros instead of masking
    if isinstance(when, Ramp):
        zeros = f"@zeros{f.lanes}"
        f.globals[zeros] = f"{zeros} = internal constant [{f.lanes * WIDEST_STRIDE} x i64] zeroinitializer"
        pointer, when = f.emit(f"select i1 {when.first}, ptr {pointer}, ptr {zeros}"), None
    scalar = scalar_type(type)
    if stride == 0:
        places = [f.emit(f"getelementptr {scalar}, ptr {pointer}, i64 {k}") for k in range(count)]
        return [f.splat(type, f.emit(f"load {scalar}, ptr {place}")) for place in places]
    total, mask = f.lanes * abs(stride), both(f, mask, when)
    if mask is None:
        total -= abs(stride) - count  # the gaps between lanes are read too, but the one after the last may lie outside
        loaded = f.emit(f"load {f.vector(type, total)}, ptr {pointer}, align {bits(type) // 8}")
    else:
        total, mask = _wide_mask(f, type, mask, starts, count, total)
        wide = f.vector(type, total)
        args = [("ptr", pointer), ("i32", str(bits(type) // 8)), (f.vector("bool", total), mask)]
        loaded = f.call(wide, f"llvm.masked.load.{suffix(type, total)}.p0", [*args, (wide, "zeroinitializer")])
    return [f.shuffle(type, total, loaded, "poison", (start + k for start in starts)) for k in range(count)]


def store(f: Function, type: str, base: str, address: Operand, values: Sequence[str], mask: str | None) -> None:
    count, alignment = len(values), ("i32", str(bits(type) // 8))
    if isinstance(address, Ramp) and address.stride == 0:  # every lane has the same value
        scalar, (pointer, _) = scalar_type(type), _span(f, type, base, address)
        with f.when("true" if mask is None else f.emit(f"extractelement {f.vector('bool')} {mask}, i32 0")):
            for k, value in enumerate(values):
                place = f.emit(f"getelementptr {scalar}, ptr {pointer}, i64 {k}")
                f.set(place, scalar, f.emit(f"extractelement {f.vector(type)} {value}, i32 0"))
    elif isinstance(address, Ramp) and abs(address.stride) == count:
        pointer, starts = _span(f, type, base, address)
        total = f.lanes * count
        order = {start + k: k * f.lanes + lane for lane, start in enumerate(starts) for k in range(count)}
        joined, lanes = f.join(type, f.lanes, values)
        if mask is not None:
            total, mask = _wide_mask(f, type, mask, starts, count, total)
        wide = f.vector(type, total), f.shuffle(type, lanes, joined, "poison", (order.get(k, 0) for k in range(total)))
        if mask is None:
            f.lines.append(f"  store {wide[0]} {wide[1]}, ptr {pointer}, align {alignment[1]}")
        else:
            args = [wide, ("ptr", pointer), alignment, (f.vector("bool", total), mask)]
            f.call("void", f"llvm.masked.store.{suffix(type, total)}.p0", args)
    else:
        lanes_on = f.vector("bool"), mask or f.splat("bool", "true")
        for k, value in enumerate(values):
            args = [(f.vector(type), value), _pointers(f, type, base, address, k), alignment, lanes_on]
            f.call("void", f"llvm.masked.scatter.{suffix(type, f.lanes)}.v{f.lanes}p0", args)


def _span(f: Function, type: str, base: str, address: Ramp) -> tuple[str, list[int]]:
    """A pointer to the lowest of the lanes' addresses, and each lane's distance from it."""
    lowest = min(0, (f.lanes - 1) * address.stride)
    first = f.emit(f"add i64 {address.first}, {lowest}")
    pointer = f.emit(f"getelementptr {scalar_type(type)}, ptr {base}, i64 {first}")
    return pointer, [lane * address.stride - lowest for lane in range(f.lanes)]


def _wide_mask(f: Function, type: str, mask: str | None, starts: list[int], count: int, total: int) -> tuple[int, str]:
    """The width and the mask of an access to a span. Gaps between lanes are left out: the last may lie outside."""
    lane_of = {start + k: lane for lane, start in enumerate(starts) for k in range(count)}
    order = (lane_of.get(k, f.lanes) for k in range(total))
    wide = f.shuffle("bool", f.lanes, mask or f.splat("bool", "true"), "zeroinitializer", order)
    if not (f.processor.masks and total == 8 and bits(type) == 8):
        return total, wide
    # AVX-512 masks at least 16 bytes. LLVM 22 clears the 8 extra bits with a `kmovb`, which its register allocator
    # drops when it spills, and the access then passes its end. So they are cleared in an integer register.
    byte = f.opaque("i8", f.emit(f"bitcast <8 x i1> {wide} to i8"))
    return 16, f.emit(f"bitcast i16 {f.emit(f'zext i8 {byte} to i16')} to <16 x i1>")


def _pointers(f: Function, type: str, base: str, address: Operand, offset: int) -> tuple[str, str]:
    scalar, addresses = scalar_type(type), as_vector(f, "index", address)
    start = f.emit(f"getelementptr {scalar}, ptr {base}, i64 {offset}")
    return f"<{f.lanes} x ptr>", f.emit(f"getelementptr {scalar}, ptr {start}, {f.vector('index')} {addresses}")
