"""Elementwise operations on whole elements: casts, float16 rounding, and the choice of formula by dtype.

An element is a tuple of one scalar, or of two if it is complex. A float16 is worked on as a float32 and rounded
after every operation, as NumPy does. So the code generators see neither complex numbers nor float16 arithmetic.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from numweld.graph import complexes, reals, special
from numweld.graph.philox import GENERATORS
from numweld.graph.random import pcg64
from numweld.graph.scalar import PRIMITIVES, Builder, Value, bits, type_of
from numweld.runtime.device import DType

Element = tuple[Value, ...]

_INTEGER = {**reals.INTEGER, **GENERATORS, **pcg64.FORMULAS}
_BY_KIND: dict[str, dict[str, Callable[..., Any]]] = {
    "b": reals.BOOLEAN,
    "i": _INTEGER,
    "u": _INTEGER,
    "f": {**reals.FLOAT, **special.FORMULAS},
    "c": complexes.COMPLEX,
}
_ANY_KIND: dict[str, Callable[..., Element]] = {
    "copy": lambda x: x,
    "where": lambda condition, yes, no: complexes.pick(condition[0], yes, no),
    "complex": lambda real, imaginary: real + imaginary,
}


def has_formula(name: str, dtypes: Sequence[DType]) -> bool:
    if name == "nextafter" and dtypes[0].itemsize == 2:  # the next float32 rounds back to the same float16
        return False
    return name in _ANY_KIND or name in _BY_KIND[dtypes[0].kind]


def apply(name: str, operands: Sequence[Element], dtypes: Sequence[DType], result: DType) -> Element:
    """The operation `name` on operands that already have `dtypes`."""
    if name in _ANY_KIND:
        return _ANY_KIND[name](*operands)
    kind = dtypes[0].kind
    value = _BY_KIND[kind][name](*(operands if kind == "c" else [operand[0] for operand in operands]))
    if not isinstance(value, Value):
        return value
    return (_round_to_half(value),) if _is_half(result) else (value,)


@functools.cache
def cost(name: str, dtypes: tuple[DType, ...], result: DType) -> int:
    """Roughly how many simple instructions one element takes."""
    builder = Builder()
    operands = [
        tuple(builder.make("input", type_of(dtype), (), (place, half)) for half in range(width(dtype)))
        for place, dtype in enumerate(dtypes)
    ]
    apply(name, operands, dtypes, result)
    return sum(PRIMITIVES.get(value.op, 0) for value in builder.values.values())


def width(dtype: DType) -> int:
    """Scalars in one element."""
    return 2 if dtype.kind == "c" else 1


def cast(element: Element, source: DType, target: DType) -> Element:
    if source == target:
        return element
    if target.kind == "b":
        return (functools.reduce(Value.__or__, map(reals.truth, element)),)
    type = type_of(target)
    x = element[0]
    if target.kind == "c":
        return x.to(type), element[1].to(type) if len(element) == 2 else x.builder.constant(0, type)
    if _is_half(target):
        return (_round_to_half(_to_odd_float(x) if x.type == "f64" else x.to("f32")),)
    return (_float_to_integer(x, type) if x.type[0] == "f" and target.kind != "f" else x.to(type),)


def memory_type(dtype: DType) -> str:
    """The type of each scalar of `dtype` as it lies in memory."""
    return "u8" if dtype.kind == "b" else "u16" if _is_half(dtype) else type_of(dtype)


def from_memory(x: Value, dtype: DType) -> Value:
    return x.ne(0) if dtype.kind == "b" else x.builder.make("from_half", "f32", (x,)) if _is_half(dtype) else x


def to_memory(x: Value, dtype: DType) -> Value:
    return x.builder.make("to_half", "u16", (x,)) if _is_half(dtype) else x.to(memory_type(dtype))


def _is_half(dtype: DType) -> bool:
    return dtype.char == "e"


def _round_to_half(x: Value) -> Value:
    return x.builder.make("from_half", "f32", (x.builder.make("to_half", "u16", (x,)),))


def _to_odd_float(x: Value) -> Value:
    """A float64 as a float32 rounded to odd, so that rounding again to float16 is not a double rounding."""
    near = x.to("f32")
    back = near.to("f64")
    pattern = near.reinterpret("u32")
    odd = (pattern - (abs(back) > abs(x)).to("u32")) | 1
    return (back.eq(x) | reals.is_nan(x)).pick(near, odd.reinterpret("f32"))


def _float_to_integer(x: Value, type: str) -> Value:
    """NumPy leaves values out of range to the processor. Both devices give x86's answers."""
    if type == "u64":
        high = x >= 2.0**63
        return _float_to_integer(high.pick(x - 2.0**63, x), "i64").to(type) ^ high.to(type).call("shl", 63)
    through = "i64" if type in ("i64", "u32") else "i32"
    edge = 1 << (bits(through) - 1)
    return (abs(x) < float(edge)).pick(x.to(through), -edge).to(type)
