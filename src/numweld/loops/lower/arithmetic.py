"""Python's operators on scalars, and ufuncs on single elements. Result types come from trying them on samples."""

import functools
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy

from numweld.loops.lower import casts, complexes, floats, integers
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import CLASS_OF, DTYPE, KIND, LLVM, PYTHONS, Scalar, Unsupported

# By the name of the ufunc that an array would use.
OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "matmul": operator.matmul,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_PREDICATES = {
    "less": ("slt", "olt"),
    "less_equal": ("sle", "ole"),
    "greater": ("sgt", "ogt"),
    "greater_equal": ("sge", "oge"),
    "equal": ("eq", "oeq"),
    "not_equal": ("ne", "une"),
}
_LOGICAL = {"logical_and": "and", "logical_or": "or", "logical_xor": "xor"}
_CLASSES = {"isnan": 3, "isinf": 516, "isfinite": 504}  # for `llvm.is.fpclass`


def ask(function: Callable[..., Any], *samples: Any, **keywords: Any) -> Any:
    """What NumPy or Python makes of samples. A call that raises or warns is left to them."""
    try:
        with warnings.catch_warnings(action="error"), numpy.errstate(all="ignore"):
            return function(*samples, **keywords)
    except Exception as error:
        raise Unsupported(f"it would raise {type(error).__name__}") from None


def supported(kind: type) -> type:
    if kind not in DTYPE:
        raise Unsupported(f"it has a {kind.__name__}")
    return kind


@functools.cache
def _types(name: str, kinds: tuple[type, ...]) -> tuple[type, type]:
    """The type of the result, and the one that the operands are converted to."""
    samples = [kind(1) for kind in kinds]
    result = supported(type(ask(OPERATORS[name], *samples)))
    if name in _PREDICATES or name == "absolute":
        return result, CLASS_OF[numpy.result_type(*samples)] if name in _PREDICATES else kinds[0]
    return result, result


def goes_to_ufunc(name: str, kinds: tuple[type, ...]) -> bool:
    """NumPy's scalars give a pair that needs a third type to the ufunc, whose powers and products have other bits."""
    result = _types(name, kinds)[0]
    if result in PYTHONS or (name, KIND[result]) not in (("power", "f"), ("power", "c"), ("multiply", "c")):
        return False
    if numpy.bool_ in kinds:
        raise Unsupported(f"`{name}` of a boolean is not compiled")
    return result not in kinds


def apply_operator(out: Emitter, name: str, *operands: Scalar) -> Scalar:
    kinds = tuple(x.type for x in operands)
    result, common = _types(name, kinds)
    if all(x.constant is not None and x.type in PYTHONS for x in operands) and name not in ("power", "left_shift"):
        return casts.constant(ask(OPERATORS[name], *(x.type(x.constant) for x in operands)))
    if name in _PREDICATES:
        return Scalar(result, _compared(out, name, operands, common))
    if common is bool and name == "absolute":
        common = int
    if name == "power" and result is int and type(operands[1].constant) is int and operands[1].constant < 0:
        result = common = float
    if name == "divide" and all(KIND[kind] in "biu" for kind in kinds):
        _guard_exact_quotient(out, operands)
    if name == "power" and KIND[common] == "c":
        return complexes.power(out, casts.convert(out, operands[0], common), operands[1])
    converted = [casts.convert(out, x, common) for x in operands]
    if name == "power" and KIND[common] == "f":
        return floats.power(out, *converted)
    found = _by_kind(out, name, converted, out.wraps and result not in PYTHONS)
    if found is None:
        raise Unsupported(f"`{name}` of {common.__name__} is not compiled")
    if KIND[result] == "i" and name in ("add", "subtract", "multiply", "negative", "floor_divide"):
        guesses = [out.guess(x.register) for x in converted]
        if guesses[-1] or name != "floor_divide":
            out.guesses.setdefault(found.register, OPERATORS[name](*guesses))
    return found


def _guard_exact_quotient(out: Emitter, operands: tuple[Scalar, ...]) -> None:
    """Python divides integers exactly, and then rounds. NumPy may check that a Python integer fits the other's type."""
    numpys = [x.type for x in operands if x.type not in PYTHONS and KIND[x.type] != "b"]
    for x in operands:
        if x.type is int:
            casts.guard_between(out, x, *(casts.limits(numpys[0]) if numpys else (-casts.EXACT, casts.EXACT)))


def _by_kind(out: Emitter, name: str, operands: list[Scalar], wraps: bool) -> Scalar | None:
    kind = operands[0].type
    if KIND[kind] == "f":
        return floats.operate(out, name, operands)
    if KIND[kind] == "c":
        return complexes.operate(out, name, operands)
    register = integers.operate(out, name, operands, wraps)
    return Scalar(kind, register) if register else None


def _compared(out: Emitter, name: str, operands: tuple[Scalar, ...], common: type) -> str:
    on_integers, on_floats = _PREDICATES[name]
    if all(KIND[x.type] in "biu" for x in operands):
        wide = "i128" if any(x.type is numpy.uint64 for x in operands) else "i64"
        return out.compare(on_integers, *(casts.resized(out, x, wide) for x in operands), wide)  # type: ignore[call-arg]
    for x in operands:
        if x.type is int:  # Python compares an integer with a float exactly
            casts.guard_between(out, x, -casts.EXACT, casts.EXACT)
    a, b = (out.checked(casts.convert(out, x, common)) for x in operands)
    if KIND[common] == "f":
        return out.op(f"fcmp {on_floats}", a.register, b.register, LLVM[common])
    if name not in ("equal", "not_equal"):
        raise Unsupported("it orders complex numbers")
    pairs = zip(casts.parts(out, a), casts.parts(out, b), strict=True)
    is_equal = out.all_of(*(out.op("fcmp oeq", x.register, y.register, LLVM[x.type]) for x, y in pairs))
    return is_equal if name == "equal" else out.negation(is_equal)


def apply_ufunc(out: Emitter, name: str, operands: list[Scalar]) -> Scalar | None:
    """One element of a ufunc's result, from operands of its loop's types. None if only NumPy has the exact bits."""
    kind = operands[0].type
    if name in _PREDICATES:
        return Scalar(numpy.bool_, _compared(out, name, tuple(operands), kind))
    if name in _LOGICAL:
        a, b = (casts.truth(out, x) for x in operands)
        return Scalar(numpy.bool_, out.op(_LOGICAL[name], a, b, "i1"))
    if name == "logical_not":
        return Scalar(numpy.bool_, out.negation(casts.truth(out, operands[0])))
    if name in _CLASSES and KIND[kind] == "f":
        wide = out.checked(casts.convert(out, operands[0], float)).register
        return Scalar(
            numpy.bool_, out.call("i1", "llvm.is.fpclass.f64", ("double", wide), ("i32", str(_CLASSES[name])))
        )
    if any(x.type is not kind for x in operands) or (KIND[kind] == "c" and name not in complexes.ELEMENTWISE):
        return None
    return _by_kind(out, name, operands, wraps=True)
