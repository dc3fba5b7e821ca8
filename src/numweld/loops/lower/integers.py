"""Arithmetic on integers and booleans of one type, by the names of NumPy's ufuncs.

Arrays wrap around in silence. NumPy's scalars warn, and Python's integers grow, so for them overflow is a guard.
"""

from numweld.loops.lower import casts
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import KIND, LLVM, SIZE, Scalar

_BITWISE = {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_BOOLEAN = {**_BITWISE, "add": "or", "multiply": "and", "maximum": "or", "minimum": "and"}
_OVERFLOWING = {"add": "add", "subtract": "sub", "multiply": "mul"}


def operate(out: Emitter, name: str, operands: list[Scalar], wraps: bool) -> str | None:
    """None if it has no formula."""
    x, a, b = operands[0], operands[0].register, operands[-1].register
    llvm, sign = LLVM[x.type], "s" if KIND[x.type] == "i" else "u"
    if KIND[x.type] == "b":
        if name in _BOOLEAN:
            return out.op(_BOOLEAN[name], a, b, llvm)
        return out.negation(a) if name == "invert" else a if name == "absolute" else None
    if name in _BITWISE:
        return out.op(_BITWISE[name], a, b, llvm)
    if name in _OVERFLOWING:
        if wraps:
            return out.op(_OVERFLOWING[name], a, b, llvm)
        intrinsic = f"llvm.{sign}{_OVERFLOWING[name]}.with.overflow.{llvm}"
        return _unless_overflow(out, out.call(f"{{{llvm}, i1}}", intrinsic, (llvm, a), (llvm, b)), llvm)
    match name:
        case "positive" | "conjugate":
            return a
        case "invert":
            return out.op("xor", a, -1, llvm)
        case "square":
            return operate(out, "multiply", [x, x], wraps)
        case "negative":
            return operate(out, "subtract", [Scalar(x.type, "0"), x], wraps)
        case "absolute" if sign == "s":
            result = out.call(llvm, f"llvm.abs.{llvm}", (llvm, a), ("i1", "false"))
            out.guard("true" if wraps else out.compare("sge", result, 0, llvm))
            return result
        case "absolute":
            return a
        case "maximum" | "minimum":
            return out.call(llvm, f"llvm.{sign}{name[:3]}.{llvm}", (llvm, a), (llvm, b))
        case "floor_divide" | "remainder":
            return _divided(out, name, x, b)
        case "left_shift" | "right_shift":
            return _shifted(out, name, x, b)
        case "power":
            base, exponent = (casts.convert(out, operand, int).register for operand in operands)
            out.guard(out.compare("sge", exponent, 0))
            pair = out.emit(f"call {{i64, i1}} @whole_power(i64 {base}, i64 {exponent})")
            return casts.convert(out, Scalar(int, _unless_overflow(out, pair, "i64")), x.type).register
    return None


def _unless_overflow(out: Emitter, pair: str, llvm: str) -> str:
    out.guard(out.negation(out.emit(f"extractvalue {{{llvm}, i1}} {pair}, 1")))
    return out.emit(f"extractvalue {{{llvm}, i1}} {pair}, 0")


def _divided(out: Emitter, name: str, x: Scalar, b: str) -> str:
    """Python rounds the quotient down, and the processor towards zero."""
    a, llvm, is_signed = x.register, LLVM[x.type], KIND[x.type] == "i"
    is_safe = out.compare("ne", b, 0, llvm)
    if is_signed:
        fits = out.any_of(out.compare("ne", a, casts.limits(x.type)[0], llvm), out.compare("ne", b, -1, llvm))
        is_safe = out.all_of(is_safe, fits)
    out.guard(is_safe)
    b = out.select(is_safe, b, 1, llvm)  # a loop over elements goes on after a failed guard
    if not is_signed:
        return out.op("urem" if name == "remainder" else "udiv", a, b, llvm)
    rest = out.op("srem", a, b, llvm)
    signs_differ = out.compare("slt", out.op("xor", rest, b, llvm), 0, llvm)
    is_off = out.all_of(out.compare("ne", rest, 0, llvm), signs_differ)
    if name == "remainder":
        return out.op("add", rest, out.select(is_off, b, 0, llvm), llvm)
    return out.op("sub", out.op("sdiv", a, b, llvm), out.select(is_off, 1, 0, llvm), llvm)


def _shifted(out: Emitter, name: str, x: Scalar, b: str) -> str:
    llvm, bits = LLVM[x.type], 8 * SIZE[x.type]
    out.guard(out.compare("ult", b, bits, llvm))
    b = out.op("and", b, bits - 1, llvm)
    if name == "right_shift":
        return out.op("ashr" if KIND[x.type] == "i" else "lshr", x.register, b, llvm)
    result = out.op("shl", x.register, b, llvm)
    if x.type is int:
        out.guard(out.compare("eq", out.op("ashr", result, b), x.register))
    return result
