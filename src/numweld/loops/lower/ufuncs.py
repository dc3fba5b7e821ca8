"""Ufuncs and operators on small arrays and scalars: fused where a formula has NumPy's bits, else by NumPy's loop."""

import functools
from dataclasses import replace
from typing import Any

import numpy

from numweld.loops.lower import arithmetic, casts, inner_loops, temporaries, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import (
    CLASS_OF,
    DTYPE,
    KIND,
    LLVM,
    SINGLE,
    SIZE,
    Elements,
    Formula,
    Known,
    Scalar,
    Unsupported,
    Value,
    View,
    described,
)
from numweld.loops.lower.variables import load_scalar, store_scalar

Operand = Scalar | Elements
_SHORTCUTS = -1.0, 0.0, 0.5, 1.0, 2.0  # exponents that some versions of NumPy give to other ufuncs


def operand(value: Value) -> Operand:
    if not isinstance(value, Scalar | View | Formula):
        raise Unsupported(f"it does arithmetic on {described(value)}")
    return value


def element_of(x: Operand) -> type:
    return x.type if isinstance(x, Scalar) else x.element


def sample(x: Operand) -> Any:
    return x.type(1) if isinstance(x, Scalar) else numpy.ones(1, x.element)


@functools.cache
def _loop_types(ufunc: numpy.ufunc, kinds: tuple[type, ...]) -> tuple[type, ...]:
    given = tuple(kind if kind in (int, float, complex) else DTYPE[kind] for kind in kinds)
    return tuple(arithmetic.supported(x.type) for x in arithmetic.ask(ufunc.resolve_dtypes, (*given, None)))


@functools.cache
def _has_formula(name: str, types: tuple[type, ...]) -> bool:
    return arithmetic.apply_ufunc(Emitter(False), name, [Scalar(kind, "undef") for kind in types]) is not None


def apply(out: Emitter, ufunc: numpy.ufunc, values: list[Value]) -> Operand:
    name = ufunc.__name__
    if ufunc.nout != 1 or ufunc.signature or len(values) != ufunc.nin or getattr(numpy, name, None) is not ufunc:
        raise Unsupported(f"`{name}` is not compiled in this form")
    operands = list(map(operand, values))
    *types, result = _loop_types(ufunc, tuple(map(element_of, operands)))
    operands = [
        out.checked(casts.convert(out, x, kind)) if isinstance(x, Scalar) else x
        for x, kind in zip(operands, types, strict=True)
    ]

    def combine(elements: list[Scalar]) -> Scalar:
        converted = [casts.convert(out, x, kind) for x, kind in zip(elements, types, strict=True)]
        return casts.scalar(arithmetic.apply_ufunc(out, name, converted) or Known(None))

    scalars = [x for x in operands if isinstance(x, Scalar)]
    if _has_formula(name, tuple(types)):
        return (
            combine(scalars) if len(scalars) == len(operands) else temporaries.broadcast(out, operands, result, combine)
        )
    if KIND[types[0]] not in "fc" and name not in ("sign", "floor", "ceil", "trunc", "gcd", "bitwise_count"):
        raise Unsupported(f"`{name}` of integers is not compiled")  # their loops may raise
    if len(scalars) == len(operands):
        return _on_scalars(out, ufunc, scalars, result)
    return _on_arrays(out, ufunc, operands, types, result)


def _boxed(out: Emitter, x: Scalar) -> tuple[type, str]:
    store_scalar(out, x, pointer := inner_loops.cell(out))
    return x.type, pointer


def _on_scalars(out: Emitter, ufunc: numpy.ufunc, scalars: list[Scalar], result: type) -> Scalar:
    pointer = inner_loops.cell(out)
    operands = [*(_boxed(out, x) for x in scalars), (result, pointer)]
    strides = inner_loops.strides_for_scalars(ufunc, tuple(kind for kind, _ in operands))
    inner_loops.call(out, ufunc, operands, [1], strides)
    value = load_scalar(out, result, pointer)
    is_plain = KIND[result] == KIND[scalars[0].type] == "f" and len(scalars) == 1
    with out.unless(out.is_finite(value.register, LLVM[result]) if is_plain else "false"):
        out.guard_no_errors()
    out.spend(20)
    return value


def _on_arrays(out: Emitter, ufunc: numpy.ufunc, operands: list[Operand], types: list[type], result: type) -> View:
    """The loop gets whole rows with their own strides, as from NumPy, and anything else as a contiguous copy."""
    whole = temporaries.broadcast(out, operands, result, _first)
    temporaries.guard_order(out, whole)
    given, strides = [], []
    for number, (x, kind) in enumerate(zip(operands, types, strict=True)):
        if isinstance(x, Scalar):
            given.append(_boxed(out, x))
            strides.append("0")
            continue
        if ufunc is numpy.power and number and (SINGLE in x.axes or len(x.axes) < len(whole.axes)):
            raise Unsupported("it broadcasts an exponent")  # NumPy takes shortcuts where a stride is 0
        if not (isinstance(x, View) and x.element is kind and len(whole.axes) == 1 and x.axes != SINGLE):
            for stride in x.strides if isinstance(x, View) else ():
                out.guard(out.compare("sge", stride, 0))
            stretched = replace(whole, at=functools.partial(temporaries.element_at, out, x))
            x = temporaries.computed(out, stretched, kind)
            strides.append(str(SIZE[kind]))
        else:
            strides.append(x.strides[0])
        given.append((kind, x.data))
    target = temporaries.allocate(out, whole, result)
    count = temporaries.spend(out, whole)
    if KIND[types[0]] == "c" or (ufunc is numpy.power and strides[1] != "0"):
        out.guard(out.compare("ne", count, 1))  # for one element NumPy may pass strides of 0, and these loops care
    with out.unless(out.compare("eq", count, 0), is_likely=False):
        inner_loops.call(out, ufunc, [*given, (result, target.data)], [count], [*strides, SIZE[result]])
        out.guard_no_errors()
    return target


def _first(elements: list[Scalar]) -> Scalar:
    return elements[0]


def apply_operator(out: Emitter, name: str, *values: Value) -> Operand:
    operands = list(map(operand, values))
    if all(isinstance(x, Scalar) for x in operands):
        if arithmetic.goes_to_ufunc(name, tuple(map(element_of, operands))):
            return apply(out, getattr(numpy, name), list(operands))
        return arithmetic.apply_operator(out, name, *map(casts.scalar, operands))
    expected = arithmetic.ask(arithmetic.OPERATORS[name], *map(sample, operands))
    base, exponent = operands[0], operands[-1]
    if name != "power" or not isinstance(exponent, Scalar):
        result = apply(out, getattr(numpy, name), list(operands))
    elif KIND[element_of(base)] == "b":
        raise Unsupported("it raises booleans to a power")
    elif exponent.type is int and exponent.constant == 2:
        result = apply(out, numpy.square, [base])
    elif exponent.type is float and exponent.constant in (0.5, 2) and KIND[element_of(base)] == "f":
        result = apply(out, numpy.square if exponent.constant == 2 else numpy.sqrt, [base])
    else:
        wide = out.checked(casts.convert(out, exponent, float)).register
        out.guard(out.all_of(*(out.op("fcmp une", wide, str(special), "double") for special in _SHORTCUTS)))
        result = apply(out, numpy.power, [base, exponent])
    if element_of(result) is not CLASS_OF.get(expected.dtype):
        raise Unsupported(f"`{name}` has a special rule for these types")
    return result


def store_result(out: Emitter, target: View, ufunc: numpy.ufunc, args: list[Value], as_operator: bool = False) -> None:
    """As a ufunc writes to `out=`. NumPy's own loops may take another path for a strided output."""
    result = apply_operator(out, ufunc.__name__, *args) if as_operator else apply(out, ufunc, args)
    if not isinstance(result, Formula):
        out.guard(views.is_contiguous(out, target))
    if not numpy.can_cast(element_of(result), target.element, "same_kind"):
        raise Unsupported("it would raise a casting error")
    if not isinstance(result, Scalar):  # as a formula, since a ufunc copies operands that overlap its output
        result = temporaries.broadcast(out, [result], result.element, _first)
    temporaries.assign(out, target, result)


def outer(out: Emitter, ufunc: numpy.ufunc, a: Value, b: Value) -> Operand:
    if not (isinstance(a, View | Formula) and isinstance(b, View | Formula) and len(a.axes) == len(b.axes) == 1):
        raise Unsupported("`outer` is compiled only for two rows")
    column = views.subscript(out, temporaries.in_memory(out, a), [Known(...), Known(None)])
    return apply(out, ufunc, [column, b])


def where(out: Emitter, condition: Value, a: Value, b: Value) -> Formula:
    operands = [operand(x) for x in (condition, a, b)]
    if all(isinstance(x, Scalar) for x in operands):
        raise Unsupported("it makes an array with no axes")
    result = arithmetic.supported(arithmetic.ask(numpy.where, *map(sample, operands)).dtype.type)
    operands[1:] = [out.checked(casts.convert(out, x, result)) if isinstance(x, Scalar) else x for x in operands[1:]]
    # In memory first: LLVM would skip the side that is not chosen, and the errors that NumPy finds in it.
    operands[1:] = [temporaries.in_memory(out, x) if isinstance(x, Formula) else x for x in operands[1:]]

    def combine(elements: list[Scalar]) -> Scalar:
        chosen, other = (out.checked(casts.convert(out, x, result)).register for x in elements[1:])
        return Scalar(result, out.select(casts.truth(out, elements[0]), chosen, other, LLVM[result]))

    return temporaries.broadcast(out, operands, result, combine)
