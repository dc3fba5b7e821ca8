"""The front of each operator: `functions/ufuncs.py`, with the native warm path before it."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from numweld._native import Front
from numweld.arrays.dispatch import fallback
from numweld.arrays.dispatch.fronts import NO_EXTENTS, Growth
from numweld.arrays.functions import matmul, ufuncs
from numweld.arrays.indexing.masks import whole
from numweld.graph.scalar import ROUTINES

Function = Callable[..., Any]

# By the name of the C slot: the name in `operator`, and the ufunc.
_ARITHMETIC = {
    "add": ("add", numpy.add), "subtract": ("sub", numpy.subtract), "multiply": ("mul", numpy.multiply),
    "true_divide": ("truediv", numpy.divide), "floor_divide": ("floordiv", numpy.floor_divide),
    "remainder": ("mod", numpy.remainder), "power": ("pow", numpy.power), "lshift": ("lshift", numpy.left_shift),
    "rshift": ("rshift", numpy.right_shift), "and": ("and", numpy.bitwise_and), "or": ("or", numpy.bitwise_or),
    "xor": ("xor", numpy.bitwise_xor), "matrix_multiply": ("matmul", numpy.matmul),
}  # fmt: skip
_OTHERS = {
    "eq": ("eq", numpy.equal), "ne": ("ne", numpy.not_equal), "lt": ("lt", numpy.less), "le": ("le", numpy.less_equal),
    "gt": ("gt", numpy.greater), "ge": ("ge", numpy.greater_equal), "negative": ("neg", numpy.negative),
    "positive": ("pos", numpy.positive), "absolute": ("abs", numpy.absolute), "invert": ("invert", numpy.invert),
}  # fmt: skip


def warm_path(ufunc: Any) -> dict[str, Any]:
    """What a front needs to settle the calls of a ufunc, as the keywords of `Front`."""
    found = {"growth": Growth.BROADCAST, "extents": NO_EXTENTS, "pure_up_to": ufunc.nin}
    found["is_slow"] = ufunc.__name__.replace("arc", "a") in ROUTINES
    if ufunc is numpy.matmul:
        return found | {"recipes": matmul.recipes, "multiplies": True}
    if ufunc is numpy.power:  # its formula depends on the value of its exponent, and not only on its type
        return found | {"recipes": {}, "rewrites": {2: (_front(numpy.square, numpy.square),)}}
    if ufunc is numpy.divide:  # by a power of two, it has the bits of a multiplication in every float type
        multiply = _front(numpy.multiply, operator.mul)
        divisors = [sign * 2.0**power for sign in (1, -1) for power in range(-14, 15)]
        found["rewrites"] = {divisor: (multiply, 1 / divisor) for divisor in divisors}
    return found | {"recipes": ufuncs.plain_rule(ufunc).recipes}


def _front(ufunc: Any, native: Function) -> Front:
    def general(*operands: Any) -> Any:
        return ufuncs.call(ufunc, operands, {}, native)

    return Front(native, general, **warm_path(ufunc), ufunc=ufunc)


def _in_place(ufunc: Any, native: Function) -> Front:
    def general(a: Any, b: Any) -> Any:
        if ufunc is numpy.power and (special := ufuncs.power_operator(a, b)) and special[1] == whole(a).dtype:
            return ufuncs.call(special[0], (a,), {"out": a})
        if ufunc is numpy.matmul and numpy.ndim(b) < 2:
            return fallback.call(native, (a, b), {}, "`@=` takes only a matrix")
        return ufuncs.call(ufunc, (a, b), {"out": a}, native)

    options = warm_path(ufunc)
    options.update(in_place=True, multiplies=False, ufunc=None if ufunc in (numpy.power, numpy.matmul) else ufunc)
    return Front(native, general, **options)


def _power() -> Front:
    special_ufuncs = {ufunc: _front(ufunc, ufunc) for ufunc in (numpy.square, numpy.sqrt, numpy.reciprocal)}

    def general(a: Any, b: Any) -> Any:
        if special := ufuncs.power_operator(a, b):
            return special_ufuncs[special[0]](a if special[1] == whole(a).dtype else a.astype(special[1]))
        return ufuncs.call(numpy.power, (a, b), {}, operator.pow)

    return Front(operator.pow, general, **warm_path(numpy.power))


def fronts() -> dict[str, Front]:
    found = {
        slot: _front(ufunc, getattr(operator, f"__{name}__")) for slot, (name, ufunc) in (_ARITHMETIC | _OTHERS).items()
    }
    for slot, (name, ufunc) in _ARITHMETIC.items():
        found[f"inplace_{slot}"] = _in_place(ufunc, getattr(operator, f"__i{name}__"))
    return found | {"power": _power(), "divmod": _front(numpy.divmod, divmod)}
