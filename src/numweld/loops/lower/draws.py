"""Draws from NumPy's generators, made on the generator's own state so that its stream goes on as it would."""

import ctypes
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy

from numweld.loops.lower import arithmetic, casts, creation, floats, iteration, temporaries, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import KIND, Formula, Group, Scalar, Unsupported, Value, View
from numweld.loops.lower.variables import store_scalar

_NEXT_DOUBLE = 24  # the offset of that function in a `bitgen_t`
_BITGEN_WORDS = 5
_TWISTER_POSITION = 4 * 624  # the offset of the place of its next word, after which it makes 624 new ones
_TWISTER_MARGIN = 624 - 200  # up to here, the chance that one draw takes all the words that are left is under 1e-20
_ZERO, _ONE = casts.constant(0.0), casts.constant(1.0)


class GeneratorType(NamedTuple):
    is_legacy: bool
    is_twister: bool


class Stream(NamedTuple):
    """The words that `words_of` gives, as registers."""

    type: GeneratorType
    bitgen: str
    state: str
    nbytes: str
    spare: str  # where a `RandomState` keeps a flag and the second of each pair of normal values


def bit_generator_of(generator: Any) -> Any:
    return generator._bit_generator if isinstance(generator, numpy.random.RandomState) else generator.bit_generator


def type_of(generator: Any) -> GeneratorType | None:
    random, bits = numpy.random, bit_generator_of(generator)
    is_legacy = isinstance(generator, random.RandomState)
    if type(bits) not in (random.MT19937, random.PCG64, random.PCG64DXSM, random.Philox, random.SFC64):
        return None
    return GeneratorType(is_legacy, type(bits) is random.MT19937) if not is_legacy or _spare_offset() else None


def words_of(generator: Any) -> tuple[int, int, int, int]:
    """NumPy's own bit generators keep their whole state at the end of their objects."""
    bits = bit_generator_of(generator)
    state = bits.ctypes.state_address
    spare = id(generator) + _spare_offset() if isinstance(generator, numpy.random.RandomState) else 0
    return bits.ctypes.bit_generator.value, state, id(bits) + type(bits).__basicsize__ - state, spare


@functools.cache
def _spare_offset() -> int:
    """It follows a pointer to the `bitgen_t` just before it. 0 if this version of NumPy has another layout."""
    generator = numpy.random.RandomState(0)
    words = (ctypes.c_size_t * (numpy.random.RandomState.__basicsize__ // 8)).from_address(id(generator))
    for place in range(_BITGEN_WORDS, len(words) - 2):
        if words[place] == id(generator) + 8 * (place - _BITGEN_WORDS):
            return 8 * (place + 1)
    return 0


@functools.cache
def _routine(name: str) -> int:
    """One of the distributions that NumPy exports for use from C."""
    try:
        return ctypes.cast(ctypes.CDLL(inspect.getfile(numpy.random._generator))[name], ctypes.c_void_p).value or 0
    except (OSError, AttributeError):
        raise Unsupported(f"NumPy does not export {name}") from None


def _remember(out: Emitter, stream: Stream) -> None:
    if not stream.type.is_twister:
        return out.remember(stream.state, stream.nbytes)
    position = out.offset(stream.state, _TWISTER_POSITION)
    with out.unless(out.compare("slt", out.load(position, "i32"), _TWISTER_MARGIN, "i32")):
        out.remember(stream.state, _TWISTER_POSITION)
    out.remember(position, 4)


def _random(out: Emitter, stream: Stream) -> Scalar:
    function = out.load(out.offset(stream.bitgen, _NEXT_DOUBLE), "ptr")
    return Scalar(float, out.emit(f"call double {function}(ptr {stream.state})"))


def _exported(out: Emitter, stream: Stream, name: str) -> Scalar:
    return Scalar(float, out.emit(f"call double {out.address(name, _routine(name))}(ptr {stream.bitgen})"))


def _standard_normal(out: Emitter, stream: Stream) -> Scalar:
    """A `RandomState` uses Marsaglia's polar method."""
    if not stream.type.is_legacy:
        return _exported(out, stream, "random_standard_normal")
    out.remember(stream.spare, 16)
    second, result = out.offset(stream.spare, 8), out.local("double")
    has_spare = out.compare("ne", out.load(stream.spare, "i32"), 0, "i32")
    out.store(out.load(second, "double"), result, "double")
    out.store("0.0", second, "double")
    out.store(out.select(has_spare, 0, 1, "i32"), stream.spare, "i32")

    def op(name: str, a: str, b: str) -> str:
        return out.op(name, a, b, "double")

    with out.unless(has_spare, is_likely=False):
        out.start(again := out.label())
        x, y = (op("fsub", op("fmul", "2.0", _random(out, stream).register), "1.0") for _ in range(2))
        square = op("fadd", op("fmul", x, x), op("fmul", y, y))
        is_inside = out.all_of(op("fcmp olt", square, "1.0"), op("fcmp one", square, "0.0"))
        out.branch(is_inside, done := out.label(), again)
        out.start(done)
        logarithm = floats.library_call(out, "log", "double", square)
        scale = floats.intrinsic(out, "sqrt", "double", op("fdiv", op("fmul", "-2.0", logarithm), square))
        out.store(op("fmul", scale, x), second, "double")
        out.store(op("fmul", scale, y), result, "double")
    return Scalar(float, out.load(result, "double"))


def _standard_exponential(out: Emitter, stream: Stream) -> Scalar:
    if not stream.type.is_legacy:
        return _exported(out, stream, "random_standard_exponential")
    rest = out.op("fsub", "1.0", _random(out, stream).register, "double")
    return Scalar(float, out.emit(f"fneg double {floats.library_call(out, 'log', 'double', rest)}"))


def _finite(out: Emitter, value: Value) -> Scalar:
    x = out.checked(casts.convert(out, casts.scalar(value), float))
    out.guard(out.is_finite(x.register, "double"))
    return x


def _scaled(out: Emitter, scale: Value, draw: Scalar) -> Scalar:
    """NumPy refuses a negative scale, and -0.0 with it."""
    factor = _finite(out, scale)
    out.guard(out.compare("sge", out.emit(f"bitcast double {factor.register} to i64"), 0))
    return arithmetic.apply_operator(out, "multiply", factor, draw)


def _uniform(out: Emitter, stream: Stream, low: Value = _ZERO, high: Value = _ONE) -> Scalar:
    span = arithmetic.apply_operator(out, "subtract", _finite(out, high), start := _finite(out, low))
    return arithmetic.apply_operator(out, "add", start, _scaled(out, span, _random(out, stream)))


def _normal(out: Emitter, stream: Stream, loc: Value = _ZERO, scale: Value = _ONE) -> Scalar:
    return arithmetic.apply_operator(out, "add", _finite(out, loc), _scaled(out, scale, _standard_normal(out, stream)))


def _exponential(out: Emitter, stream: Stream, scale: Value = _ONE) -> Scalar:
    return _scaled(out, scale, _standard_exponential(out, stream))


def _integers(out: Emitter, stream: Stream, low: Value, high: Value | None = None) -> Scalar:
    bounds = [casts.scalar(x) for x in ((casts.constant(0), low) if high is None else (low, high))]
    if any(KIND[x.type] not in "iu" for x in bounds):
        raise Unsupported("it draws an integer between bounds that are not integers")
    least, stop = (casts.index(out, x) for x in bounds)
    out.guard(out.compare("slt", least, stop))
    span, result, name = out.op("sub", out.op("sub", stop, 1), least), out.local("i64"), "random_bounded_uint64_fill"
    args = f"ptr {stream.bitgen}, i64 {least}, i64 {span}, i64 1, i32 {int(stream.type.is_legacy)}, ptr {result}"
    out.do(f"call void {out.address(name, _routine(name))}({args})")
    return Scalar(int if stream.type.is_legacy else numpy.int64, out.load(result))


def _choice(out: Emitter, stream: Stream, a: Value, /, *, p: Value | None = None) -> Scalar:
    def place(count: Scalar) -> Scalar:
        return _integers(out, stream, count) if p is None else _weighted(out, stream, count, _row(out, p))

    if isinstance(a, Scalar):
        generator = numpy.random.RandomState(0) if stream.type.is_legacy else numpy.random.default_rng(0)
        return casts.convert(
            out, place(a), arithmetic.supported(type(generator.choice(1, p=None if p is None else [1.0])))
        )
    row = _row(out, a)
    return casts.scalar(iteration.item(out, row, place(Scalar(int, iteration.length(out, row))).register))


def _row(out: Emitter, x: Value) -> View:
    return temporaries.in_memory(out, creation.as_elements(out, x))


def _weighted(out: Emitter, stream: Stream, count: Scalar, p: View) -> Scalar:
    """How many of the running totals of `p`, each over the last, are at most a uniform draw."""
    if len(p.axes) > 1 or p.element is not numpy.float64:
        raise Unsupported("`choice` is compiled only for a row of float64 weights")
    out.guard(out.compare("eq", casts.index(out, count), temporaries.spend(out, p)))
    total, place = out.local("double"), out.local("i64")

    @contextmanager
    def running_totals() -> Iterator[tuple[str, str]]:
        out.store("0.0", total, "double")
        with temporaries.each_index(out, p) as indices:
            weight = temporaries.element_at(out, p, indices).register
            out.store(so_far := out.op("fadd", out.load(total, "double"), weight, "double"), total, "double")
            yield weight, so_far

    with running_totals() as (weight, _):
        out.guard(out.op("fcmp oge", weight, "0.0", "double"))
    whole = out.load(total, "double")
    error = floats.intrinsic(out, "fabs", "double", out.op("fsub", whole, "1.0", "double"))
    out.guard(out.op("fcmp olt", error, casts.constant(1e-8).register, "double"))  # NumPy allows a little more
    drawn = _random(out, stream).register
    out.store(0, place)
    with running_totals() as (_, so_far):
        is_passed = out.op("fcmp ole", out.op("fdiv", so_far, whole, "double"), drawn, "double")
        out.store(out.op("add", out.load(place), out.select(is_passed, 1, 0)), place)
    return Scalar(int, out.load(place))


def _poisson(out: Emitter, stream: Stream, lam: Value = _ONE) -> Scalar:
    mean = _finite(out, lam).register
    out.guard(out.all_of(out.op("fcmp oge", mean, "0.0", "double"), out.op("fcmp olt", mean, "1.0e15", "double")))
    function = out.address("random_poisson", _routine("random_poisson"))
    return Scalar(int, out.emit(f"call i64 {function}(ptr {stream.bitgen}, double {mean})"))


_METHODS: dict[str, Callable[..., Scalar]] = {
    "random": _random,
    "random_sample": _random,
    "rand": _random,
    "standard_normal": _standard_normal,
    "randn": _standard_normal,
    "integers": _integers,
    "randint": _integers,
    "standard_exponential": _standard_exponential,
    "choice": _choice,
    "poisson": _poisson,
    "uniform": _uniform,
    "normal": _normal,
    "exponential": _exponential,
}
_TAKE_ARRAYS = _uniform, _normal, _exponential, _poisson  # NumPy draws integers between arrays in another way


def draw(out: Emitter, stream: Stream, name: str, args: list[Value], keywords: dict[str, Value]) -> Value:
    """A small array is drawn one element after another, which is what NumPy does."""
    if name not in _METHODS:
        raise Unsupported(f"draws by `{name}` are not compiled")
    method, keywords = _METHODS[name], dict(keywords)
    count = sum(x.kind is not x.KEYWORD_ONLY for x in inspect.signature(method).parameters.values()) - 2
    size: Value | None
    if name in ("rand", "randn"):
        args, size = [], Group("tuple", tuple(args)) if args else None
    else:
        size = args.pop() if len(args) == count + 1 else keywords.pop("size", None)
    try:
        inspect.signature(method).bind(out, stream, *args, **keywords)
    except TypeError:
        raise Unsupported(f"this draw by `{name}` is not compiled") from None
    out.spend(150 if method is _integers else 40)
    given = [*args, *keywords.values()]
    has_arrays = method in _TAKE_ARRAYS and any(isinstance(x, View | Formula) for x in given)
    if size is None and not has_arrays:
        _remember(out, stream)
        return method(out, stream, *args, **keywords)
    if method is _choice:
        raise Unsupported("`choice` is compiled only for one item")
    element = numpy.int64 if method in (_integers, _poisson) else numpy.float64

    def draw_one(parameters: Sequence[Value]) -> Scalar:
        return method(
            out, stream, *parameters[: len(args)], **dict(zip(keywords, parameters[len(args) :], strict=True))
        )

    if size is None:
        operands = [temporaries.in_memory(out, x) if isinstance(x, View | Formula) else casts.scalar(x) for x in given]
        drawn = temporaries.broadcast(out, operands, element, draw_one)
    else:
        drawn = replace(creation.shaped(out, size, element), at=lambda indices: draw_one(given))
    result = temporaries.allocate(out, drawn, element)
    out.guard(out.compare("ne", temporaries.spend(out, result), 0))
    out.remember(stream.state, stream.nbytes)
    with temporaries.each_index(out, result) as indices:
        store_scalar(out, drawn.at(indices), views.address(out, result, indices))
    return result
