"""Arithmetic on floats of one type, by the names of NumPy's ufuncs, where IEEE 754 or the C library fixes the bits."""

import math

from numweld.loops.lower.emitter import Emitter, suffix
from numweld.loops.lower.values import LLVM, SIZE, Scalar

_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "rint": "roundeven"}
_OPAQUE = "nobuiltin nounwind memory(none)"  # LLVM must not replace `pow(x, 2)` with `x * x`, whose bits can differ


def intrinsic(out: Emitter, name: str, llvm: str, *args: str) -> str:
    return out.call(llvm, f"llvm.{name}.{suffix(llvm)}", *((llvm, arg) for arg in args))


def library_call(out: Emitter, name: str, llvm: str, *args: str) -> str:
    return out.call(llvm, name + "f" * (llvm == "float"), *((llvm, arg) for arg in args), attributes=_OPAQUE)


def operate(out: Emitter, name: str, operands: list[Scalar]) -> Scalar | None:
    """None if it has no formula."""
    x, y = operands[0], operands[-1]
    kind, llvm = x.type, LLVM[x.type]
    if name in _INSTRUCTIONS or name == "square":
        if name == "divide":
            y = out.checked(y)  # dividing by an infinity would hide it
            if kind is float:
                out.guard(out.op("fcmp une", y.register, "0.0", llvm))
        return _chained(Scalar(kind, out.op(_INSTRUCTIONS.get(name, "fmul"), x.register, y.register, llvm)), x, y)
    match name:
        case "positive" | "conjugate":
            return x
        case "negative":
            return Scalar(kind, out.emit(f"fneg {llvm} {x.register}"), None, x.unchecked)
        case "absolute" | "fabs":
            return Scalar(kind, intrinsic(out, "fabs", llvm, x.register), None, x.unchecked)
        case "sqrt":
            return _chained(Scalar(kind, intrinsic(out, "sqrt", llvm, x.register)), x, x)
        case "maximum" | "minimum":
            return Scalar(kind, _extreme(out, name, out.checked(x), out.checked(y)))
        case "floor_divide" | "remainder":
            return Scalar(kind, _divided(out, name, out.checked(x).register, out.checked(y).register, llvm))
    return Scalar(kind, intrinsic(out, _ROUNDINGS[name], llvm, out.checked(x).register)) if name in _ROUNDINGS else None


def _chained(result: Scalar, x: Scalar, y: Scalar) -> Scalar:
    if result.type is float:  # Python's floats overflow in silence
        return result
    earlier = x.unchecked + (y.unchecked if y is not x else ())
    step = Scalar(x.type, x.register), Scalar(y.type, y.register), result
    return Scalar(result.type, result.register, None, (*earlier, step))


def _extreme(out: Emitter, name: str, x: Scalar, y: Scalar) -> str:
    """NumPy's choice between zeros of opposite signs depends on the processor, so it is left to NumPy."""
    a, b, llvm, whole = x.register, y.register, LLVM[x.type], f"i{8 * SIZE[x.type]}"
    bits = [out.emit(f"bitcast {llvm} {value} to {whole}") for value in (a, b)]
    out.guard(out.any_of(out.op("fcmp une", a, b, llvm), out.compare("eq", bits[0], bits[1], whole)))
    wins = out.op("fcmp ogt" if name == "maximum" else "fcmp olt", a, b, llvm)
    return out.select(out.any_of(wins, out.op("fcmp uno", a, "0.0", llvm)), a, b, llvm)


def _divided(out: Emitter, name: str, a: str, b: str, llvm: str) -> str:
    """The remainder takes the divisor's sign, and the quotient is the nearest integer to (a - remainder) / b."""
    ratio = out.op("fdiv", a, b, llvm)
    out.guard(out.all_of(out.is_finite(ratio, llvm), out.is_finite(b, llvm)))
    rest = library_call(out, "fmod", llvm, a, b)
    is_exact = out.op("fcmp oeq", rest, "0.0", llvm)
    signs_differ = out.op("xor", out.op("fcmp olt", b, "0.0", llvm), out.op("fcmp olt", rest, "0.0", llvm), "i1")
    is_off = out.all_of(out.negation(is_exact), signs_differ)
    if name == "remainder":
        moved = out.select(is_off, out.op("fadd", rest, b, llvm), rest, llvm)
        return out.select(is_exact, intrinsic(out, "copysign", llvm, "0.0", b), moved, llvm)
    rough = out.op("fdiv", out.op("fsub", a, rest, llvm), b, llvm)
    rough = out.select(is_off, out.op("fsub", rough, "1.0", llvm), rough, llvm)
    floor = intrinsic(out, "floor", llvm, rough)
    is_low = out.op("fcmp ogt", out.op("fsub", rough, floor, llvm), "0.5", llvm)
    nearest = out.select(is_low, out.op("fadd", floor, "1.0", llvm), floor, llvm)
    out.guard(out.is_finite(nearest, llvm))
    zero = intrinsic(out, "copysign", llvm, "0.0", ratio)
    return out.select(out.op("fcmp oeq", rough, "0.0", llvm), zero, nearest, llvm)


def power(out: Emitter, x: Scalar, y: Scalar) -> Scalar:
    """The `**` of scalars, Python's or NumPy's, which is the C library's `pow`."""
    a, b, llvm = out.checked(x).register, out.checked(y).register, LLVM[x.type]
    result = out.local(llvm)
    is_settled = "false"
    if y.constant == 2 and llvm == "double":
        square, is_settled = _sure_square(out, a)
        out.store(square, result, llvm)
    with out.unless(is_settled):
        out.store(value := library_call(out, "pow", llvm, a, b), result, llvm)
        out.guard(out.is_finite(value, llvm))
    return Scalar(x.type, out.load(result, llvm))


def _sure_square(out: Emitter, a: str) -> tuple[str, str]:
    """`a * a`, and whether `pow` is sure to agree. It errs by under 0.53 ULP, so it differs only near a tie."""
    square = out.op("fmul", a, a, "double")
    error = intrinsic(out, "fma", "double", a, a, out.emit(f"fneg double {square}"))
    nudged = out.op("fadd", square, out.op("fmul", error, "1.125", "double"), "double")
    is_normal = out.op("fcmp ogt", square, f"{math.ldexp(1, -900):.17e}", "double")  # or the error would be rounded
    is_clear = out.all_of(out.op("fcmp oeq", nudged, square, "double"), is_normal)
    return square, out.all_of(is_clear, out.is_finite(square, "double"))
