"""NumPy's ufuncs: which formula a call takes, and its `out`, `where`, `dtype` and `casting`."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from numweld.arrays.core.array import SCALARS, Array
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.ownership import as_array
from numweld.arrays.core.selections import selected
from numweld.arrays.dispatch import elementwise, fallback
from numweld.arrays.dispatch.elementwise import Rule
from numweld.arrays.dispatch.registry import function_for, implementations
from numweld.arrays.functions.reductions import UNSET
from numweld.arrays.indexing.assignment import choose
from numweld.arrays.indexing.bounds import bounds
from numweld.arrays.indexing.masks import apply_selected, whole
from numweld.graph.reals import SHORT_POWERS
from numweld.runtime.device import DType

_NUMBERS = frozenset(kind for kind in SCALARS if not issubclass(kind, (complex, numpy.complexfloating)))
_SPECIAL_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}
_POWER_FORMULAS = _SPECIAL_POWERS | SHORT_POWERS
_LARGEST_REPEATED_PRODUCT = 99  # NumPy raises complex numbers to whole powers up to here by multiplying


def plain_rule(ufunc: Any) -> Rule:
    return _rule_for(ufunc, "", None, "same_kind")


def formula_rule(ufunc: Any, formula: str) -> Rule:
    return _rule_for(ufunc, formula, None, "same_kind")


@functools.cache
def _rule_for(ufunc: Any, formula: str, dtype: DType | None, casting: Any) -> Rule:
    def loop(samples: Sequence[Any], result: DType) -> Sequence[DType]:
        kinds = [x.__class__ if x.__class__ in (int, float, complex) else numpy.asarray(x).dtype for x in samples]
        signature = (*[None] * ufunc.nin, dtype)
        found = ufunc.resolve_dtypes((*kinds, None), signature=signature, casting=casting)[:-1]
        # A Python integer is compared as an object, in case it is out of range. Then its conversion declines.
        return [found[1 - k] if own.hasobject else own for k, own in enumerate(found)]

    is_plain = dtype is None and casting == "same_kind"  # by identity, since float64 compares equal to None
    native = ufunc if is_plain else functools.partial(ufunc, dtype=dtype, casting=casting)
    return Rule(formula or ufunc.__name__, native, loop, 1 if formula in _POWER_FORMULAS.values() else None)


def call(ufunc: Any, args: Sequence[Any], kwargs: dict[str, Any], native: Callable[..., Any] | None = None) -> Any:
    """`native` is the operator to ask if NumPy gets the call, since it knows when to defer to the other operand."""
    if len(args) > ufunc.nin and "out" not in kwargs and len(args) == ufunc.nargs:
        args, kwargs = args[: ufunc.nin], {**kwargs, "out": tuple(args[ufunc.nin :])}
    if ufunc in implementations and _are_plain(args):
        return function_for(ufunc)(*args, **kwargs)
    reason = "it is not one of NumPy's own ufuncs, or lacks an operand"
    try:
        if len(args) == ufunc.nin and getattr(numpy, ufunc.__name__, None) is ufunc:
            return fused(ufunc, args, **kwargs)
    except Declined as refusal:
        reason = refusal.reason
    if native is None:
        return fallback.call(ufunc, args, kwargs, reason, pure=len(args) == ufunc.nin and _are_plain(args))
    if config.like_cupy and getattr(type(args[-1]), "__array_ufunc__", True) is None:
        return NotImplemented  # NumPy would defer too, but would hand over a copy on the host
    return fallback.call(native, args, {}, reason, pure=not kwargs and _are_plain(args))


def _are_plain(args: Sequence[Any]) -> bool:
    """Whether all are arrays or numbers. Another library's object might keep an array that it is given."""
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
        raise Declined("it has a keyword that only NumPy takes")
    if ufunc is numpy.divmod and out is None:
        return tuple(fused(part, inputs, None, where, dtype, casting) for part in (numpy.floor_divide, numpy.remainder))
    if ufunc.nout != 1 or ufunc.signature or out.__class__ in (list, tuple) or (where is not True and out is None):
        raise Declined("it has several outputs or core axes, or `where` without `out`")
    if dtype is not None:
        dtype = fusable(dtype.type if isinstance(dtype, type) and issubclass(dtype, numpy.dtype) else dtype)
    if (
        ufunc is numpy.power
        and dtype is None
        and where is True
        and (product := _complex_power(inputs[0], inputs[1], out)) is not None
    ):
        return product
    rule = _rule_for(ufunc, _power_formula(inputs[0], inputs[1], dtype) if ufunc is numpy.power else "", dtype, casting)
    if where is True and any(map(selected, inputs)) and (found := apply_selected(rule, inputs, out)) is not None:
        return found
    if out is None:
        return elementwise.apply(rule, inputs)
    target = as_array(out)
    if where is True:
        elementwise.apply(rule, inputs, target)
        return out
    mask = numpy.bool_(where) if where.__class__ in (bool, numpy.bool_) else as_array(where)
    result = elementwise.apply(rule, inputs)
    if mask.dtype != bool or not numpy.can_cast(result.dtype, target.dtype, casting):  # type: ignore[arg-type]
        raise Declined("`where` is not boolean, or `out` cannot take the result")
    choose(target, mask, result)
    return out


def _power_formula(base: Any, exponent: Any, dtype: DType | None) -> str:
    if not all(isinstance(x, Array | numpy.ndarray) or x.__class__ in SCALARS for x in (base, exponent)):
        raise Declined("an operand is not a plain array or number")
    if dtype is None:
        dtype = ask_numpy(
            numpy.result_type, *[x if x.__class__ in SCALARS else whole(x).dtype for x in (base, exponent)]
        )
    is_number = exponent.__class__ in _NUMBERS
    if dtype.kind in "iub":
        least, most = (exponent,) * 2 if is_number else bounds(as_array(exponent))
        if least < 0:
            raise Declined("an integer is raised to a negative power")
        return f"power{max(2, 1 << (int(most).bit_length() - 1).bit_length())}"
    special = _POWER_FORMULAS.get(exponent, "") if dtype.kind == "f" and is_number else ""
    return "" if special == "sqrt" and not _half_power_is_root(dtype) else special


@functools.cache
def _half_power_is_root(dtype: DType) -> bool:
    """`power(x, 0.5)` and `sqrt(x)` differ at -inf and -0.0, and which NumPy computes depends on its version."""
    with warnings.catch_warnings(action="ignore"):
        return bool(numpy.isnan(numpy.power(numpy.full(4, -numpy.inf, dtype), 0.5)[0]))


def _complex_power(base: Any, exponent: Any, out: Any) -> Any:
    """A complex array to a small whole power; None for any other call."""
    if not isinstance(base, Array) or exponent.__class__ not in (int, float) or whole(base).dtype.kind != "c":
        return None
    if out is not None or exponent not in range(2, _LARGEST_REPEATED_PRODUCT + 1):
        raise Declined("a complex power is not a small whole one, or has `out`")
    product, count = None, int(exponent)
    while count:
        if count & 1:
            product = base if product is None else fused(numpy.multiply, (product, base))
        if count := count >> 1:
            base = fused(numpy.square, (base,))
    return product


def power_operator(base: Any, exponent: Any) -> tuple[Any, DType] | None:
    """If NumPy's `**` calls another ufunc in place of `power`: that ufunc, and the dtype that it first casts to."""
    if exponent.__class__ in _NUMBERS and exponent in _SPECIAL_POWERS and isinstance(base, Array):
        return _special_power(whole(base).dtype, exponent)
    return None


class _Probe(numpy.ndarray[Any, Any]):
    """Answers an operator with the ufunc that it called, and the dtype of that call's first operand."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return ufunc, inputs[0].dtype


@functools.lru_cache(None, typed=True)
def _special_power(dtype: DType, exponent: Any) -> tuple[Any, DType] | None:
    """The rule differs between NumPy's versions, and changes the result's dtype for booleans, so NumPy is asked."""
    found: Any = numpy.ones(2, dtype).view(_Probe) ** exponent
    return found if found[0].nin == 1 else None
