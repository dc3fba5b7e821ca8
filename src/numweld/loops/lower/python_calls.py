"""Calls back into Python for a pure function of NumPy's that is not compiled, so that the loop around it still is."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy

from numweld.codegen.llvm import loop_support
from numweld.loops.lower import arithmetic, temporaries, variables, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import (
    SINGLE,
    STRIDED,
    ArrayType,
    Group,
    Known,
    Scalar,
    Type,
    Unsupported,
    Value,
    View,
    described,
    type_of,
    width,
)

# In units of work, for the call and for each array: it is slower than from Python, and that counts against the loop.
_COST = 150


class PythonCall(NamedTuple):
    """The arguments lie side by side in a buffer, and the result takes their place."""

    function: Callable[..., Any]
    arguments: tuple[tuple[Type | Known, int], ...]  # each with its offset
    keywords: tuple[str, ...]  # the names of the last arguments
    result: Type


def call(out: Emitter, function: Callable[..., Any], args: list[Value], keywords: dict[str, Value]) -> Value:
    if "out" in keywords or "overwrite_input" in keywords or "copy" in keywords:
        raise Unsupported(f"`{function.__name__}` may write to an argument")
    values = [temporaries.settled(out, x) for x in (*args, *keywords.values())]
    result = _result_type(function, values, list(keywords))
    kinds = tuple(Known(x.value) if isinstance(x, Known) else type_of(x) for x in values)
    passed = Group("tuple", tuple(x for x in values if not isinstance(x, Known)))
    sizes = _guard_small(out, passed)
    buffer = out.local(f"[{max(width(type_of(passed)), width(result))} x i8]")
    variables.write(out, passed, lambda offset: out.offset(buffer, offset))
    callback = out.load(out.field(loop_support.CALL_PYTHON), "ptr")
    status = out.emit(f"call i32 {callback}(i32 {len(out.python_calls)}, ptr {buffer})")
    offsets = itertools.accumulate((0 if isinstance(kind, Known) else width(kind) for kind in kinds), initial=0)
    out.python_calls.append(PythonCall(function, tuple(zip(kinds, offsets, strict=False)), tuple(keywords), result))
    out.guard(out.compare("eq", status, 1, "i32"))
    out.spend(-_COST * (2 + sum(isinstance(kind, ArrayType) for kind in (*kinds, result))))
    value = variables.read(out, result, lambda offset: out.offset(buffer, offset))
    if not isinstance(value, View):
        return value
    out.guard(views.is_contiguous(out, value))
    return temporaries.computed(out, replace(value, sizes=sizes if len(sizes) == len(value.axes) else value.sizes))


def _guard_small(out: Emitter, value: Value) -> tuple[int, ...]:
    """Empty arrays are left to Python as well, for NumPy warns of some."""
    if isinstance(value, View):
        out.guard(out.compare("ne", temporaries.small_count(out, value), 0))
        return value.sizes
    return max((_guard_small(out, item) for item in value.items), default=()) if isinstance(value, Group) else ()


def _result_type(function: Callable[..., Any], values: list[Value], keywords: list[str]) -> Type:
    """By trial. An integer may be a count or an axis, so several are tried. The real result is checked against it."""

    def trial(number: int) -> Type:
        samples, count = [_sample(x, number) for x in values], len(values) - len(keywords)
        return _type_of(arithmetic.ask(function, *samples[:count], **dict(zip(keywords, samples[count:], strict=True))))

    for number in 3, 1:
        with contextlib.suppress(Unsupported):
            return trial(number)
    return trial(0)


def _sample(value: Value, number: int) -> Any:
    if isinstance(value, Scalar):
        return value.type(number if value.constant is None else value.constant)
    if isinstance(value, View):  # any matrix of these can be inverted
        shape = [1 if axis == SINGLE else 3 for axis in value.axes]
        is_diagonal = numpy.ptp(numpy.indices(shape)[-2:], axis=0) == 0
        return (1 + is_diagonal * (len(shape) > 1)).astype(value.element)
    if isinstance(value, Group) and value.kind in ("tuple", "list"):
        return (tuple if value.kind == "tuple" else list)(_sample(item, number) for item in value.items)
    if isinstance(value, Known) and (value.value in (None, ...) or isinstance(value.value, str | type | numpy.dtype)):
        return value.value
    raise Unsupported(f"it passes {described(value)} to NumPy")


def _type_of(result: Any) -> Type:
    if type(result) is numpy.ndarray and result.ndim:
        axes = "".join(SINGLE if extent == 1 and result.ndim > 1 else STRIDED for extent in result.shape)
        return ArrayType(arithmetic.supported(result.dtype.type), axes)
    return arithmetic.supported(type(result))
