"""The quick way into each ufunc and operator: to NumPy for thin arrays, else to a recipe that is already known."""

import operator
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays import handoff, ufuncs
from numweld.arrays.array import Array, Declined, blank, ndarray, thin
from numweld.arrays.elementwise import SCALARS, record
from numweld.arrays.mode import error_state, mode

Function = Callable[..., Any]
_REAL = numpy.ndarray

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


def unary(ufunc: Any) -> Function:
    recipes = ufuncs.rule_for(ufunc).recipes

    def operate(a: Any) -> Any:
        kind = a.__class__
        if kind is ndarray:
            x = a._host
            if x is None:
                recipe = recipes.get((a._form,))
                storage = a._storage
                if recipe and storage.node and recipe.op.size >= mode.small and error_state() is mode.calm:
                    return record(recipe, (a,), storage.device)
            elif x.size < mode.small:
                found = ufunc(x)
                return thin(found) if found.__class__ is _REAL else found
        elif kind in SCALARS:
            return ufunc(a)
        return ufuncs.call(ufunc, (a,), {})

    return operate


def binary(ufunc: Any, native: Function | None = None) -> Function:
    # A power's formula depends on the value of its exponent, not only on its type.
    recipes = {} if ufunc is numpy.power else ufuncs.rule_for(ufunc).recipes
    on_host = native or ufunc
    is_elementwise = ufunc.signature is None

    def operate(a: Any, b: Any) -> Any:
        p, q = a.__class__, b.__class__
        recipe = found = None
        if p is ndarray:
            x = a._host
            if q is ndarray:
                y = b._host
                if x is None:
                    if y is None and b._storage.node and b._storage.device is a._storage.device:
                        recipe, storage = recipes.get((a._form, b._form)), a._storage
                elif y is not None and (
                    (x.size < mode.small and x.shape == y.shape) or 0 < x.size * y.size < mode.small
                ):
                    found = on_host(x, y)
            elif q in SCALARS:
                if x is None:
                    recipe, storage = recipes.get((a._form, q)), a._storage
                elif x.size < mode.small:
                    found = on_host(x, b)
        elif p in SCALARS:
            if q is ndarray:
                y = b._host
                if y is None:
                    recipe, storage = recipes.get((p, b._form)), b._storage
                elif y.size < mode.small:
                    found = on_host(a, y)
            elif q in SCALARS and is_elementwise:
                return ufunc(a, b)
        if found is not None:
            if found.__class__ is not _REAL:
                return found
            result = blank(ndarray)
            result._host = found
            result._form = result._base = None
            return result
        if recipe and storage.node and recipe.op.size >= mode.small and error_state() is mode.calm:
            try:
                return record(recipe, (a, b), storage.device)
            except Declined:
                pass
        return ufuncs.call(ufunc, (a, b), {}, native)

    return operate


def _reflected(operate: Function) -> Function:
    return lambda a, b: operate(b, a)


def _in_place(ufunc: Any, native: Function) -> Function:
    def operate(a: Any, b: Any) -> Any:
        if a.__class__ is ndarray and (x := a._host) is not None and x.size < mode.small:
            y = b if b.__class__ in SCALARS else b._host if b.__class__ is ndarray else None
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
    special = {ufunc: unary(ufunc) for ufunc in (numpy.square, numpy.sqrt, numpy.reciprocal)}

    def operate(a: Any, b: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            return NotImplemented
        ufunc = (
            None
            if a.__class__ is ndarray and a._host is not None and a.size < mode.small
            else ufuncs.power_operator(a, b)
        )
        return special[ufunc](a) if ufunc else general(a, b)

    return operate


def _divmod(a: Any, b: Any) -> Any:
    return ufuncs.call(numpy.divmod, (a, b), {}, divmod)


def install() -> None:
    for name, ufunc in _ARITHMETIC.items():
        operate = binary(ufunc, getattr(operator, f"__{name}__"))
        setattr(Array, f"__{name}__", _power(operate) if name == "pow" else operate)
        setattr(Array, f"__r{name}__", _reflected(operate))
        setattr(Array, f"__i{name}__", _in_place(ufunc, getattr(operator, f"__i{name}__")))
    for name, ufunc in _COMPARISONS.items():
        setattr(Array, f"__{name}__", binary(ufunc, getattr(operator, name)))
    for name, ufunc in _UNARY.items():
        setattr(Array, f"__{name}__", unary(ufunc))
    Array.__divmod__ = _divmod
    Array.__rdivmod__ = _reflected(_divmod)
