"""Defines each reduction and scan by an identity and an associative operation on accumulator states."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy

from numweld.graph import complexes, formulas, reals
from numweld.graph.formulas import Element
from numweld.graph.scalar import Builder, Value, bits, type_of
from numweld.runtime.device import DType

State = tuple[Value, ...]
_INT64 = numpy.dtype("int64")


@dataclass(frozen=True)
class Fold:
    """`dtype` is what elements are cast to. `finish` gives an element of it, then a position if there is one."""

    dtype: DType
    types: tuple[str, ...]
    identity: tuple[float, ...]
    combine: Callable[[State, State], State]
    lift: Callable[[Element, Value], State] = lambda element, position: element
    finish: Callable[[State], State] = lambda state: state
    positional: bool = False

    def start(self, builder: Builder) -> State:
        return tuple(builder.constant(number, type) for number, type in zip(self.identity, self.types, strict=True))

    def result(self, state: State, dtype: DType) -> Element:
        done = self.finish(state)
        return formulas.cast(done[-1:], _INT64, dtype) if self.positional else formulas.cast(done, self.dtype, dtype)


def fold_for(name: str, dtype: DType, *, widen: bool = False, compensate: bool = False) -> Fold:
    """The fold `name` over elements of `dtype`.

    A long chain of float additions loses accuracy that NumPy's pairwise sum keeps. `widen` adds narrow floats in
    float64, and `compensate` carries each float64 addition's rounding error along.
    """
    if name == "dot":  # a sum of products needs only the accuracy of BLAS, which neither widens nor compensates
        name, widen, compensate = "add", False, False
    adds_floats = name in ("add", "cumulative_add") and dtype.kind in "fc"
    if adds_floats and widen and type_of(dtype) == "f32":
        dtype, compensate = numpy.dtype("complex128" if dtype.kind == "c" else "float64"), False
    elif dtype.char == "e":
        dtype = numpy.dtype("float32")
    types = (type_of(dtype),) * formulas.width(dtype)
    if adds_floats and compensate:
        return _compensated_sum(dtype, types)
    if name in ("argmax", "argmin"):
        return _search(name == "argmax", dtype, types)
    operation = name.removeprefix("cumulative_")
    return Fold(
        dtype, types, _identity(name, dtype, types), lambda a, b: formulas.apply(operation, (a, b), (dtype,) * 2, dtype)
    )


def _identity(name: str, dtype: DType, types: tuple[str, ...]) -> tuple[float, ...]:
    if name == "cumulative_add":  # only -0.0 is an exact identity: 0.0 + -0.0 loses the sign
        return (-0.0,) * len(types)
    if name in ("fmax", "fmin"):
        return (math.nan,) * len(types) if dtype.kind in "fc" else _identity(f"{name[1:]}imum", dtype, types)
    if name.endswith("multiply"):
        return (1, 0)[: len(types)]
    if name in ("bitwise_and", "logical_and"):
        return (-1,)
    if not name.endswith(("maximum", "minimum")):
        return (0,) * len(types)
    highest = name.endswith("minimum")
    if dtype.kind in "fc":
        return (math.inf if highest else -math.inf,) * len(types)
    signed = dtype.kind == "i"
    top = (1 << (bits(types[0]) - signed)) - 1
    return (top if highest else -top - 1 if signed else 0,)


def _compensated_sum(dtype: DType, types: tuple[str, ...]) -> Fold:
    """Compensated summation by Knuth's two-sum. The state holds the sums, then their rounding errors."""
    count = len(types)

    def combine(a: State, b: State) -> State:
        sums, errors = [], []
        for x, y, x_error, y_error in zip(a, b, a[count:], b[count:], strict=False):
            total = x + y
            taken = total - x
            sums.append(total)
            errors.append(x_error + (((x - (total - taken)) + (y - taken)) + y_error))
        return (*sums, *errors)

    def finish(state: State) -> State:
        return tuple(reals.is_finite(e).pick(s + e, s) for s, e in zip(state, state[count:], strict=False))

    def lift(element: Element, position: Value) -> State:
        return element + tuple(x.like(-0.0) for x in element)

    return Fold(dtype, types * 2, (0,) * 2 * count, combine, lift, finish)


def _search(largest: bool, dtype: DType, types: tuple[str, ...]) -> Fold:
    """The first extreme element and its position. A NaN beats every number."""

    def combine(a: State, b: State) -> State:
        x, y = (a[:-1], b[:-1]) if largest else (b[:-1], a[:-1])
        earlier = b[-1] < a[-1]
        if dtype.kind == "c":
            better = complexes.less(x, y) | (complexes.equal(x, y) & earlier)
            a_nan, b_nan = complexes.has_nan(a), complexes.has_nan(b)
        else:
            better = (x[0] < y[0]) | (x[0].eq(y[0]) & earlier)
            a_nan, b_nan = reals.is_nan(a[0]), reals.is_nan(b[0])
        if dtype.kind in "fc":
            better = b_nan.pick(~a_nan | earlier, better)
        return complexes.pick(better, b, a)

    identity = (*_identity("maximum" if largest else "minimum", dtype, types), 2**63 - 1)
    return Fold(dtype, (*types, "i64"), identity, combine, lambda x, position: (*x, position), positional=True)
