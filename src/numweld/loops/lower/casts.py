"""Constants, and conversions between scalar types. One that would raise, warn or wrap is left to Python."""

from typing import Any

import numpy

from numweld.codegen.llvm.loop_builder import real_literal
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import DTYPE, KIND, LLVM, PYTHONS, SIZE, Known, Scalar, Unsupported, Value, described

EXACT = 1 << 53  # a double holds every integer up to this
PART: dict[type, type] = {complex: float, numpy.complex64: numpy.float32, numpy.complex128: numpy.float64}


def constant(value: Any) -> Scalar:
    kind = type(value)
    if KIND[kind] == "c":
        part = LLVM[PART[kind]]
        return Scalar(kind, f"<{part} {real_literal(value.real)}, {part} {real_literal(value.imag)}>", value)
    if KIND[kind] == "f":
        return Scalar(kind, real_literal(value), value)
    least, most = limits(kind)
    if not least <= value <= most:
        raise Unsupported("an integer has more than 64 bits")
    return Scalar(kind, str(bool(value)).lower() if KIND[kind] == "b" else str(value), value)


def literal(value: Any) -> Value:
    return constant(value) if type(value) in PYTHONS else Known(value)


def limits(kind: type) -> tuple[int, int]:
    bits = 8 * SIZE[kind]
    return {"b": (0, 1), "u": (0, (1 << bits) - 1), "i": (-1 << bits - 1, (1 << bits - 1) - 1)}[KIND[kind]]


def scalar(value: Value) -> Scalar:
    if not isinstance(value, Scalar):
        raise Unsupported(f"it uses {described(value)} as a number")
    return value


def index(out: Emitter, value: Value) -> str:
    """As `operator.index`, without booleans, which mean something else in a subscript."""
    if not isinstance(value, Scalar) or KIND[value.type] not in "iu":
        raise Unsupported(f"it uses {described(value)} as an index or a count")
    return convert(out, value, int).register


def truth(out: Emitter, x: Scalar) -> str:
    x = out.checked(x)
    if KIND[x.type] == "c":
        return out.any_of(*(truth(out, part) for part in parts(out, x)))
    if KIND[x.type] == "f":
        return out.op("fcmp une", x.register, "0.0", LLVM[x.type])
    return x.register if KIND[x.type] == "b" else out.compare("ne", x.register, 0, LLVM[x.type])


def parts(out: Emitter, z: Scalar) -> tuple[Scalar, Scalar]:
    real, imaginary = (out.emit(f"extractelement {LLVM[z.type]} {z.register}, i32 {lane}") for lane in (0, 1))
    return Scalar(PART[z.type], real), Scalar(PART[z.type], imaginary)


def from_parts(out: Emitter, kind: type, real: str, imaginary: str) -> Scalar:
    whole, part = LLVM[kind], LLVM[PART[kind]]
    half = out.emit(f"insertelement {whole} poison, {part} {real}, i32 0")
    return Scalar(kind, out.emit(f"insertelement {whole} {half}, {part} {imaginary}, i32 1"))


def resized(out: Emitter, x: Scalar, llvm: str) -> str:
    """An integer or a boolean with another number of bits, unchecked."""
    have, want = int(LLVM[x.type][1:]), int(llvm[1:])
    if have == want:
        return x.register
    how = "trunc" if want < have else "sext" if KIND[x.type] == "i" else "zext"
    return out.emit(f"{how} {LLVM[x.type]} {x.register} to {llvm}")


def guard_between(out: Emitter, x: Scalar, least: int, most: int) -> None:
    own_least, own_most = limits(x.type) if x.constant is None else (int(x.constant), int(x.constant))
    if x.constant is not None and not least <= own_least <= most:
        return out.guard("false")
    if own_least < least:
        out.guard(out.compare("sge", x.register, least, LLVM[x.type]))
    if own_most > most:
        out.guard(out.compare("sle" if KIND[x.type] == "i" else "ule", x.register, most, LLVM[x.type]))


def convert(out: Emitter, x: Scalar, kind: type) -> Scalar:
    source, target, llvm = KIND[x.type], KIND[kind], LLVM[kind]
    if DTYPE[x.type] == DTYPE[kind]:
        return Scalar(kind, x.register, x.constant, x.unchecked)
    x = out.checked(x)
    if target == "b":
        return Scalar(kind, truth(out, x))
    if target == "c":
        pair = parts(out, x) if source == "c" else (x, constant(0.0))
        return from_parts(out, kind, *(out.checked(convert(out, part, PART[kind])).register for part in pair))
    if source == "c":
        raise Unsupported("it makes a complex number real")
    if target in "iu":
        if source == "f":
            return _truncated(out, x, kind)
        guard_between(out, x, *limits(kind))
        return Scalar(kind, resized(out, x, llvm), x.constant and int(x.constant))
    if source != "f":
        if llvm == "float":  # NumPy may round it twice, through a double
            guard_between(out, x, -EXACT, EXACT)
        how = "sitofp" if source == "i" else "uitofp"
        register = out.emit(f"{how} {LLVM[x.type]} {x.register} to {llvm}")
        return Scalar(kind, register, x.constant if llvm == "double" else None)
    if llvm == "double":
        return Scalar(kind, out.emit(f"fpext float {x.register} to double"))
    narrow = Scalar(kind, out.emit(f"fptrunc double {x.register} to float"))
    if x.constant is None or not abs(x.constant) < 1e38:
        is_special = out.negation(out.is_finite(x.register, "double"))
        out.guard(out.any_of(out.is_finite(narrow.register, "float"), is_special))
    return narrow


def _truncated(out: Emitter, x: Scalar, kind: type) -> Scalar:
    least, most = limits(kind)
    wide = convert(out, x, float).register
    out.guard(out.op("fcmp oge", wide, real_literal(least), "double"))
    out.guard(out.op("fcmp olt", wide, real_literal(most + 1), "double"))
    whole = out.emit(f"{'fptosi' if least else 'fptoui'} double {wide} to {LLVM[kind]}")
    return Scalar(kind, out.emit(f"freeze {LLVM[kind]} {whole}"))
