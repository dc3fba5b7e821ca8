"""Our form of NumPy's ufuncs: which formula a call takes, and its `out`, `where`, `dtype` and `casting`."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from numweld.arrays import elementwise, handoff, values
from numweld.arrays.array import Array, Declined
from numweld.arrays.assignment import choose
from numweld.arrays.dispatch import function_for, implementations
from numweld.arrays.elementwise import SCALARS, Rule
from numweld.arrays.mode import mode
from numweld.arrays.selections import Selection, apply_selected
from numweld.arrays.statistics import UNSET, bounds
from numweld.graph.reals import SHORT_POWERS
from numweld.runtime.device import DType

_NUMBERS = frozenset(kind for kind in SCALARS if not issubclass(kind, (complex, numpy.complexfloating)))
_SPECIAL_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}
_POWER_FORMULAS = _SPECIAL_POWERS | SHORT_POWERS
_LARGEST_REPEATED_PRODUCT = 99  # NumPy raises complex numbers to whole powers up to here by multiplying


def plain_rule(ufunc: Any) -> Rule:
    return _rule_for(ufunc, "", None, "same_kind")


@functools.cache
def _rule_for(ufunc: Any, formula: str, dtype: DType | None, casting: Any) -> Rule:
    def loop(models: Sequence[Any], result: DType) -> Sequence[DType]:
        kinds = [x.__class__ if x.__class__ in (int, float, complex) else numpy.asarray(x).dtype for x in models]
        signature = (*[None] * ufunc.nin, dtype)
        found = ufunc.resolve_dtypes((*kinds, None), signature=signature, casting=casting)[:-1]
        # A Python integer is compared as an object, in case it is out of range. Then its conversion declines.
        return [found[1 - k] if own.hasobject else own for k, own in enumerate(found)]

    native = (
        ufunc if (dtype, casting) == (None, "same_kind") else functools.partial(ufunc, dtype=dtype, casting=casting)
    )
    return Rule(formula or ufunc.__name__, native, loop, 1 if formula in _POWER_FORMULAS.values() else None)


def call(ufunc: Any, args: Sequence[Any], kwargs: dict[str, Any], native: Callable[..., Any] | None = None) -> Any:
    """`native` is the operator to ask if NumPy gets the call, since it knows when to defer to the other operand."""
    if mode.small and not kwargs and len(args) == ufunc.nin:
        result = handoff.call_small(native or ufunc, args, kwargs, True, True, ufunc.signature is None)
        if result is not Declined:
            return result
    if len(args) > ufunc.nin and "out" not in kwargs and len(args) == ufunc.nargs:
        args, kwargs = args[: ufunc.nin], {**kwargs, "out": tuple(args[ufunc.nin :])}
    if ufunc in implementations and _are_plain(args):
        return function_for(ufunc)(*args, **kwargs)
    try:
        if len(args) == ufunc.nin and getattr(numpy, ufunc.__name__, None) is ufunc:
            return fused(ufunc, args, **kwargs)
    except Declined:
        pass
    if native is None:
        return handoff.call(ufunc, args, kwargs, pure=len(args) == ufunc.nin and _are_plain(args))
    return handoff.call(native, args, {}, pure=not kwargs and _are_plain(args))


def _are_plain(args: Sequence[Any]) -> bool:
    """Other libraries' objects may keep what they are given."""
    return all(isinstance(x, Array) or x.__class__ in SCALARS or x.__class__ is numpy.ndarray for x in args)


def fused(
    ufunc: Any,
    inputs: Sequence[Any],
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    **others: Any,
) -> Any:
    if out.__class__ is tuple and len(out) == ufunc.nout and (len(out) == 1 or all(x is None for x in out)):
        out = out[0]
    out, where = None if out is ... else out, True if where is UNSET else where
    if others.get("order", "K") != "K" or others.keys() - {"order", "subok"} or not isinstance(casting, str):
        raise Declined
    if ufunc is numpy.divmod and out is None:
        return tuple(fused(part, inputs, None, where, dtype, casting) for part in (numpy.floor_divide, numpy.remainder))
    if ufunc.nout != 1 or ufunc.signature or out.__class__ in (list, tuple) or (where is not True and out is None):
        raise Declined
    if dtype is not None:
        dtype = values.fusable(dtype.type if isinstance(dtype, type) and issubclass(dtype, numpy.dtype) else dtype)
    if (
        ufunc is numpy.power
        and dtype is None
        and where is True
        and (product := _complex_power(inputs[0], inputs[1], out)) is not None
    ):
        return product
    rule = _rule_for(ufunc, _power_formula(inputs[0], inputs[1], dtype) if ufunc is numpy.power else "", dtype, casting)
    if where is True and Selection in map(type, inputs) and (found := apply_selected(rule, inputs, out)) is not None:
        return found
    if out is None:
        return elementwise.apply(rule, inputs)
    target = values.as_array(out)
    if where is True:
        elementwise.apply(rule, inputs, target)
        return out
    mask = numpy.bool_(where) if where.__class__ in (bool, numpy.bool_) else values.as_array(where)
    result = elementwise.apply(rule, inputs)
    if mask.dtype != bool or not numpy.can_cast(result.dtype, target.dtype, casting):  # type: ignore[arg-type]
        raise Declined
    choose(target, mask, result)
    return out


def _power_formula(base: Any, exponent: Any, dtype: DType | None) -> str:
    if not all(isinstance(x, Array | numpy.ndarray) or x.__class__ in SCALARS for x in (base, exponent)):
        raise Declined
    if dtype is None:
        dtype = values.rehearse(
            numpy.result_type, *[x if x.__class__ in SCALARS else _dtype(x) for x in (base, exponent)]
        )
    is_number = exponent.__class__ in _NUMBERS
    if dtype.kind in "iub":
        least, most = (exponent,) * 2 if is_number else bounds(values.as_array(exponent))
        if least < 0:
            raise Declined
        return f"power{max(2, 1 << (int(most).bit_length() - 1).bit_length())}"
    special = _POWER_FORMULAS.get(exponent, "") if dtype.kind == "f" and is_number else ""
    return "" if special == "sqrt" and not _half_power_is_root(dtype) else special


def _dtype(x: Any) -> DType:
    return (x._values() if x.__class__ is Selection else x).dtype


@functools.cache
def _half_power_is_root(dtype: DType) -> bool:
    """The two differ at -inf and -0.0, and NumPy's choice depends on its version."""
    with warnings.catch_warnings(action="ignore"):
        return bool(numpy.isnan(numpy.power(numpy.full(4, -numpy.inf, dtype), 0.5)[0]))


def _complex_power(base: Any, exponent: Any, out: Any) -> Any:
    """A complex array to a small whole power; None for any other call."""
    if not isinstance(base, Array) or exponent.__class__ not in (int, float) or _dtype(base).kind != "c":
        return None
    if out is not None or exponent not in range(2, _LARGEST_REPEATED_PRODUCT + 1):
        raise Declined
    product, count = None, int(exponent)
    while count:
        if count & 1:
            product = base if product is None else fused(numpy.multiply, (product, base))
        if count := count >> 1:
            base = fused(numpy.square, (base,))
    return product


def power_operator(base: Any, exponent: Any) -> Any:
    """The ufunc that NumPy's `**` calls in place of `power`, if any."""
    if exponent.__class__ in (int, float) and isinstance(base, Array) and _dtype(base).kind in "fc":
        name = _SPECIAL_POWERS.get(exponent)
        return name and getattr(numpy, name)
    return None
