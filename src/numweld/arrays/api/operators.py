"""Each operator, and each plain call of a ufunc: `functions/ufuncs.py`, with a shortcut for the warm cases in front."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.core import shortcuts
from numweld.arrays.core.array import classes, is_wrapper
from numweld.arrays.dispatch import fallback
from numweld.arrays.functions import matmul, ufuncs
from numweld.arrays.indexing.masks import whole

Function = Callable[..., Any]
# Dividing by one of these has the same bits as multiplying by its reciprocal, in every float type, and costs far more.
_EXACT_DIVISORS = frozenset(sign * 2.0**power for sign in (1, -1) for power in range(-14, 15))

_ARITHMETIC = {
    "add": numpy.add, "sub": numpy.subtract, "mul": numpy.multiply, "truediv": numpy.divide, "mod": numpy.remainder,
    "floordiv": numpy.floor_divide, "pow": numpy.power, "lshift": numpy.left_shift, "rshift": numpy.right_shift,
    "and": numpy.bitwise_and, "or": numpy.bitwise_or, "xor": numpy.bitwise_xor, "matmul": numpy.matmul,
}  # fmt: skip
_COMPARISONS = {
    "eq": numpy.equal, "ne": numpy.not_equal, "lt": numpy.less, "le": numpy.less_equal, "gt": numpy.greater,
    "ge": numpy.greater_equal,
}  # fmt: skip
_UNARY = {"neg": numpy.negative, "pos": numpy.positive, "abs": numpy.absolute, "invert": numpy.invert}


def _recipes(ufunc: Any) -> shortcuts.Recipes:
    """A power has none, since its formula depends on the value of its exponent and not only on its type."""
    if ufunc is numpy.matmul:
        return matmul.recipes
    return {} if ufunc is numpy.power else ufuncs.plain_rule(ufunc).recipes


def unary(ufunc: Any, depth: int = 2) -> Function:
    """`depth` is the number of frames from `recording.record` up to the user's."""
    return shortcuts.unary(ufunc, _recipes(ufunc), lambda a: ufuncs.call(ufunc, (a,), {}), depth)


def binary(ufunc: Any, native: Function | None = None, depth: int = 2, reflected: bool = False) -> Function:
    def general(a: Any, b: Any) -> Any:
        return ufuncs.call(ufunc, (a, b), {}, native)

    if ufunc is not numpy.divide or reflected:
        return shortcuts.binary(native or ufunc, _recipes(ufunc), general, depth, reflected)
    divide = shortcuts.binary(native or ufunc, _recipes(ufunc), general, depth + 1, False)
    multiply = binary(numpy.multiply, None, depth + 1)

    def operate(a: Any, b: Any) -> Any:
        is_exact = b.__class__ in (int, float) and b in _EXACT_DIVISORS and a.__class__ is classes.ndarray
        return multiply(a, 1 / b) if is_exact and not is_wrapper(a) and a.dtype.kind == "f" else divide(a, b)

    return operate


def _in_place(ufunc: Any, native: Function) -> Function:
    def general(a: Any, b: Any) -> Any:
        if ufunc is numpy.power and (special := ufuncs.power_operator(a, b)) and special[1] == whole(a).dtype:
            return ufuncs.call(special[0], (a,), {"out": a})
        if ufunc is numpy.matmul and numpy.ndim(b) < 2:
            return fallback.call(native, (a, b), {}, "`@=` takes only a matrix")
        return ufuncs.call(ufunc, (a, b), {"out": a}, native)

    return shortcuts.in_place(native, _recipes(ufunc), general)


def _power() -> Function:
    special_ufuncs = {ufunc: unary(ufunc, 5) for ufunc in (numpy.square, numpy.sqrt, numpy.reciprocal)}

    def general(a: Any, b: Any) -> Any:
        if special := ufuncs.power_operator(a, b):
            return special_ufuncs[special[0]](a if special[1] == whole(a).dtype else a.astype(special[1]))
        return ufuncs.call(numpy.power, (a, b), {}, operator.pow)

    power = shortcuts.binary(operator.pow, {}, general, 3, False)
    return lambda a, b, modulus=None: power(a, b) if modulus is None else NotImplemented


def _divmod(a: Any, b: Any) -> Any:
    return ufuncs.call(numpy.divmod, (a, b), {}, divmod)


def methods() -> dict[str, Function]:
    """The array's operators, by name."""
    found = {"__divmod__": _divmod, "__rdivmod__": lambda a, b: _divmod(b, a)}
    for name, ufunc in _ARITHMETIC.items():
        native = getattr(operator, f"__{name}__")
        found[f"__{name}__"] = _power() if name == "pow" else binary(ufunc, native)
        found[f"__r{name}__"] = binary(ufunc, native, reflected=True)
        found[f"__i{name}__"] = _in_place(ufunc, getattr(operator, f"__i{name}__"))
    found |= {f"__{name}__": binary(ufunc, getattr(operator, name)) for name, ufunc in _COMPARISONS.items()}
    return found | {f"__{name}__": unary(ufunc) for name, ufunc in _UNARY.items()}
