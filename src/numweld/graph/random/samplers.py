"""NumPy's distributions, each as a formula from a few words of a bit generator to values that are kept or rejected.

A word has 64 bits: one output of PCG64, or two of MT19937. Beside the primitives, an instruction is one of:

    operation  args    detail
    word       -       which, counted from the first that this attempt reads
    parameter  -       which; a 64-bit argument of the kernel
    lookup     index   a table of floats
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from numweld.graph.kernel import Instruction
from numweld.graph.random import libm, mt19937, pcg64, tables
from numweld.graph.random.libm import lookup
from numweld.graph.scalar import Builder, Value
from numweld.runtime.device import DType


class Formula(NamedTuple):
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]
    words: int  # that it reads


class Sampler(NamedTuple):
    """The results of an `attempt` are pairs: whether a value is kept, and the value.

    A ziggurat's attempt has a third result, true in the base layer. One that is not kept reads further words: in the
    base layer for the `tail`, until that keeps a value, and otherwise one for the `wedge`, which may keep it after all.
    """

    dtype: DType
    attempt: Formula
    rejects: bool = True
    wedge: Formula | None = None
    tail: Formula | None = None

    @property
    def candidates(self) -> int:
        return len(self.attempt.results) // 2


class Reader:
    """What NumPy's bit generators make of a word."""

    def __init__(self, is_twister: bool) -> None:
        self._builder, self._is_twister = Builder(), is_twister
        self.always = self._builder.constant(1, "bool")

    def parameter(self, which: int, type: str = "u64") -> Value:
        value = self._builder.make("parameter", "u64", (), which)
        return value if type == "u64" else value.reinterpret(type)

    def pieces(self, which: int, bits: int) -> list[Value]:
        """The integers of `bits` that a word gives, in their order."""
        word = self._builder.make("word", "u64", (), which)
        word = mt19937.tempered(word) if self._is_twister else word
        if bits == 64:
            return [word.call("shl", 32) | word.call("shr", 32) if self._is_twister else word]
        return [word.call("shr", shift) & (1 << bits) - 1 for shift in range(0, 64, bits)]

    def fraction(self, which: int) -> Value:
        if not self._is_twister:
            return pcg64.fraction(self.pieces(which, 64)[0])
        first, second = self.pieces(which, 32)
        return (first.call("shr", 5).call("shl", 26) | second.call("shr", 6)).to("i64").to("f64") * 2.0**-53

    def scaled(self, standard: Value, is_lognormal: bool = False) -> Value:
        """The parameters of a float64 sampler are an offset and a scale."""
        value = self.parameter(0, "f64") + self.parameter(1, "f64") * standard
        return libm.exp(value) if is_lognormal else value


def _formula(results: Sequence[Value]) -> Formula:
    places: dict[Value, int] = {}
    instructions: list[Instruction] = []

    def place(value: Value) -> int:
        if value not in places:
            instructions.append(Instruction(value.op, value.type, tuple(map(place, value.args)), value.detail))
            places[value] = len(places)
        return places[value]

    found = tuple(map(place, results))
    return Formula(tuple(instructions), found, 1 + max(each.detail for each in instructions if each.op == "word"))


def _direct(read: Reader, *values: Value) -> Sampler:
    results = [result for value in values for result in (read.always, value)]
    return Sampler(numpy.dtype("float32" if values[0].type == "f32" else "float64"), _formula(results), rejects=False)


def uniform(read: Reader) -> Sampler:
    return _direct(read, read.scaled(read.fraction(0)))


def uniform32(read: Reader) -> Sampler:
    return _direct(read, *[half.call("shr", 8).to("i32").to("f32") * 2.0**-24 for half in read.pieces(0, 32)])


def legacy_exponential(read: Reader) -> Sampler:
    return _direct(read, read.scaled(-libm.log(-read.fraction(0) + 1.0)))


def inverse_exponential(read: Reader, fuses: bool) -> Sampler:
    return _direct(read, read.scaled(-libm.log1p(-read.fraction(0), fuses)))


def legacy_normal(read: Reader, is_lognormal: bool) -> Sampler:
    """Marsaglia's polar method: a point in the unit circle gives two values."""
    x, y = (read.fraction(which) * 2.0 - 1.0 for which in range(2))
    square = x * x + y * y
    is_inside, factor = (square < 1.0) & square.ne(0.0), (libm.log(square) * -2.0 / square).call("sqrt")
    first, second = (read.scaled(factor * z, is_lognormal) for z in (y, x))
    return Sampler(numpy.dtype(float), _formula([is_inside, first, is_inside, second]))


def normal(read: Reader, is_lognormal: bool, fuses: bool) -> Sampler:
    def finished(size: Value, sign_bit: int) -> Value:
        value = (size.reinterpret("u64") | word.call("shr", sign_bit).call("shl", 63)).reinterpret("f64")
        return read.scaled(value, is_lognormal)

    table, (word,) = tables.normal(), read.pieces(0, 64)
    layer, steps = (word & 255).to("i64"), (word.call("shr", 9) & (1 << 52) - 1).to("i64").to("f64")
    x = steps * lookup(table.steps, layer)
    beyond = libm.log1p(-read.fraction(1), fuses) * -(1 / tables.NORMAL_TAIL)
    height = -libm.log1p(-read.fraction(2), fuses)
    return Sampler(
        numpy.dtype(float),
        _formula([steps < lookup(table.inside, layer), finished(x, 8), layer.eq(0)]),
        wedge=_wedge(read, table, layer, x * -0.5 * x),
        tail=_formula([height + height > beyond * beyond, finished(beyond + tables.NORMAL_TAIL, 17)]),
    )


def exponential(read: Reader, fuses: bool) -> Sampler:
    table, (word,) = tables.exponential(), read.pieces(0, 64)
    layer, steps = (word.call("shr", 3) & 255).to("i64"), word.call("shr", 11).to("i64").to("f64")
    x = steps * lookup(table.steps, layer)
    return Sampler(
        numpy.dtype(float),
        _formula([steps < lookup(table.inside, layer), read.scaled(x), layer.eq(0)]),
        wedge=_wedge(read, table, layer, -x),
        tail=_formula([read.always, read.scaled(-libm.log1p(-read.fraction(1), fuses) + tables.EXPONENTIAL_TAIL)]),
    )


def _wedge(read: Reader, table: tables.Ziggurat, layer: Value, exponent: Value) -> Formula:
    """Whether a random height within the layer is under the curve."""
    upper, lower = lookup(table.heights, layer - 1), lookup(table.heights, layer)
    return _formula([(upper - lower) * read.fraction(1) + lower < libm.exp(exponent)])


def integers(read: Reader, bits: int, itemsize: int, is_masked: bool) -> Sampler:
    """By Lemire's method, the parameters are the least value, the count of values, and the least remainder to keep.

    If it `is_masked`, they are the least value, a mask, and the greatest masked number to keep.
    """
    least, operand, limit = map(read.parameter, range(3))
    results: list[Value] = []
    for piece in read.pieces(0, bits):
        if is_masked:
            offset = piece & operand
            is_kept = offset <= limit
        elif bits == 64:
            remainder, offset = pcg64.wide_product(piece, operand)
            is_kept = remainder >= limit
        else:
            product = piece * operand
            offset, is_kept = product.call("shr", bits), product & (1 << bits) - 1 >= limit
        results += is_kept, (least + offset).to(f"u{8 * itemsize}")
    return Sampler(numpy.dtype(f"u{itemsize}"), _formula(results))


@functools.cache
def build(distribution: Callable[..., Sampler], is_twister: bool, *options: Any) -> Sampler:
    """It raises `LookupError` or `OSError` if a table cannot be read from the installed libraries."""
    return distribution(Reader(is_twister), *options)
