"""The quick way into each ufunc and operator: to NumPy for thin arrays, else to a recipe that is already known."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays import handoff, ufuncs
from numweld.arrays.array import Array, blank, ndarray, thin
from numweld.arrays.elementwise import SCALARS
from numweld.arrays.mode import mode
from numweld.arrays.recording import record
from numweld.arrays.sharing import at_rest

Function = Callable[..., Any]
_REAL = numpy.ndarray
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


def unary(ufunc: Any, depth: int = 2) -> Function:
    recipes = ufuncs.plain_rule(ufunc).recipes

    def operate(a: Any) -> Any:
        kind = a.__class__
        if kind is ndarray:
            x = a._host
            if x is None:
                recipe = recipes.get((a._form,))
                if recipe is not None and (found := record(recipe, (a,), None, None, depth)) is not None:
                    return found
            elif x.size < mode.small:
                found = ufunc(x)
                return thin(found) if found.__class__ is _REAL else found
        elif kind in SCALARS:
            return ufunc(a)
        return ufuncs.call(ufunc, (a,), {})

    return operate


def binary(ufunc: Any, native: Function | None = None, depth: int = 2, reflected: bool = False) -> Function:
    # A power's formula depends on the value of its exponent, not only on its type.
    recipes = {} if ufunc is numpy.power else ufuncs.plain_rule(ufunc).recipes
    on_host = native or ufunc
    is_elementwise = ufunc.signature is None
    multiply = binary(numpy.multiply, None, depth + 1) if ufunc is numpy.divide else None

    def operate(a: Any, b: Any) -> Any:
        if reflected:
            a, b = b, a
        p, q = a.__class__, b.__class__
        recipe = found = None
        if p is ndarray:
            x = a._host
            if q is ndarray:
                y = b._host
                if x is None:
                    recipe = recipes.get((a._form, b._form))
                elif y is not None and (
                    (x.size < mode.small and x.shape == y.shape) or 0 < x.size * y.size < mode.small
                ):
                    found = on_host(x, y)
            elif x is None:
                if multiply and q in (int, float) and b in _EXACT_DIVISORS and a._form.dtype.kind == "f":
                    return multiply(a, 1 / b)
                recipe = recipes.get((a._form, q))
            elif q in SCALARS and x.size < mode.small:
                found = on_host(x, b)
        elif q is ndarray:
            y = b._host
            if y is None:
                recipe = recipes.get((p, b._form))
            elif p in SCALARS and y.size < mode.small:
                found = on_host(a, y)
        elif p in SCALARS and q in SCALARS and is_elementwise:
            return ufunc(a, b)
        if found is not None:
            if found.__class__ is not _REAL:
                return found
            result = blank(ndarray)
            result._host = found
            result._form = result._base = None
            return result
        if recipe is not None and (found := record(recipe, (a, b), None, None, depth)) is not None:
            return found
        return ufuncs.call(ufunc, (a, b), {}, native)

    return operate


def _in_place(ufunc: Any, native: Function) -> Function:
    recipes = {} if ufunc is numpy.power else ufuncs.plain_rule(ufunc).recipes

    def operate(a: Any, b: Any) -> Any:
        if a.__class__ is ndarray:
            x, q = a._host, b.__class__
            if x is None:
                recipe = recipes.get((a._form, b._form if q is ndarray else q, a._form))
                if recipe is not None and record(recipe, (a, b), a) is not None:
                    return a
                x = at_rest(a)
            if x is not None and x.size < mode.small:
                y = b if q in SCALARS else at_rest(b) if q is ndarray else None
                if y is not None:
                    native(x, y)
                    return a
        if ufunc is numpy.power and (special := ufuncs.power_operator(a, b)):
            return ufuncs.call(special, (a,), {"out": a})
        if ufunc is numpy.matmul and numpy.ndim(b) < 2:
            return handoff.call(native, (a, b), {})
        return ufuncs.call(ufunc, (a, b), {"out": a}, native)

    return operate


def _power(general: Function) -> Function:
    special = {ufunc: unary(ufunc, 3) for ufunc in (numpy.square, numpy.sqrt, numpy.reciprocal)}

    def operate(a: Any, b: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            return NotImplemented
        is_small = a.__class__ is ndarray and a._host is not None and a._host.size < mode.small
        ufunc = None if is_small else ufuncs.power_operator(a, b)
        return special[ufunc](a) if ufunc else general(a, b)

    return operate


def _divmod(a: Any, b: Any) -> Any:
    return ufuncs.call(numpy.divmod, (a, b), {}, divmod)


def install() -> None:
    for name, ufunc in _ARITHMETIC.items():
        native = getattr(operator, f"__{name}__")
        operate = binary(ufunc, native)
        setattr(Array, f"__{name}__", _power(operate) if name == "pow" else operate)
        setattr(Array, f"__r{name}__", binary(ufunc, native, reflected=True))
        setattr(Array, f"__i{name}__", _in_place(ufunc, getattr(operator, f"__i{name}__")))
    for name, ufunc in _COMPARISONS.items():
        setattr(Array, f"__{name}__", binary(ufunc, getattr(operator, name)))
    for name, ufunc in _UNARY.items():
        setattr(Array, f"__{name}__", unary(ufunc))
    Array.__divmod__ = _divmod
    Array.__rdivmod__ = lambda a, b: _divmod(b, a)
