"""Python's built-in functions and `math`, on scalars. A domain error or an overflow is left to Python to raise."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

from numweld.loops.lower import arithmetic, casts, floats, iteration, python_calls, temporaries, ufuncs
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import CLASS_OF, KIND, LLVM, Formula, Group, Scalar, Unsupported, Value, View
from numweld.loops.lower.variables import Join, dispatch

_FROM_C = "exp expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
_CALLED_BACK = "hypot gamma lgamma gcd lcm isqrt comb perm factorial isclose dist ldexp remainder cbrt exp2"


def _real(out: Emitter, value: Value) -> str:
    return out.checked(casts.convert(out, casts.scalar(value), float)).register


def _from_c(name: str, count: int) -> Callable[..., Value]:
    def lower(out: Emitter, *args: Value) -> Value:
        if len(args) != count:
            raise Unsupported(f"`{name}` is not compiled with {len(args)} arguments")
        reals = [_real(out, x) for x in args]
        if name == "sqrt":
            result = floats.intrinsic(out, name, "double", *reals)
        else:
            result = floats.library_call(out, name, "double", *reals)
        out.guard(out.all_of(*(out.is_finite(x, "double") for x in (result, *reals[: 2 * (count - 1)]))))
        return Scalar(float, result)

    return lower


def _log(out: Emitter, x: Value, base: Value | None = None, /) -> Value:
    logarithms = [casts.scalar(_from_c("log", 1)(out, each)) for each in (x, base) if each]
    return arithmetic.apply_operator(out, "divide", *logarithms) if base else logarithms[0]


def _rounded(name: str) -> Callable[..., Value]:
    def lower(out: Emitter, value: Value, /) -> Value:
        x = casts.scalar(value)
        arithmetic.ask({"roundeven": round}.get(name) or getattr(math, name), x.type(1))  # some types have no method
        if KIND[x.type] != "f":
            casts.guard_between(out, x, -casts.EXACT, casts.EXACT)
            return casts.convert(out, x, int)
        return casts.convert(out, Scalar(float, floats.intrinsic(out, name, "double", _real(out, x))), int)

    return lower


def _classifier(name: str) -> Callable[..., Value]:
    def lower(out: Emitter, value: Value, /) -> Value:
        found = arithmetic.apply_ufunc(out, name, [Scalar(float, _real(out, value))])
        return Scalar(bool, casts.scalar(found or value).register)

    return lower


def _converter(kind: type) -> Callable[..., Value]:
    return lambda out, value, /: out.checked(casts.convert(out, casts.scalar(value), kind))


def _complex(out: Emitter, real: Value, imaginary: Value | None = None, /) -> Value:
    if imaginary is None:
        return casts.convert(out, casts.scalar(real), complex)
    return casts.from_parts(out, complex, _real(out, real), _real(out, imaginary))


def _scaled(factor: float) -> Callable[..., Value]:
    return lambda out, x, /: arithmetic.apply_operator(
        out, "multiply", Scalar(float, _real(out, x)), casts.constant(factor)
    )


def _extreme(comparison: str) -> Callable[..., Value]:
    def choose(out: Emitter, best: Value, other: Value) -> Value:
        a, b = out.checked(casts.scalar(best)), out.checked(casts.scalar(other))
        wins = arithmetic.apply_operator(out, comparison, b, a).register
        if a.type is b.type:
            return Scalar(a.type, out.select(wins, b.register, a.register, LLVM[a.type]))
        join = Join(out)
        with out.unless(wins, is_likely=False):
            join.add(a)
        join.add(b)
        return join.value()

    def lower(out: Emitter, *args: Value) -> Value:
        items = iteration.unpacked(out, args[0]) if len(args) == 1 else args
        if not items:
            raise Unsupported("it has nothing to compare")
        return functools.reduce(lambda a, b: each_type(out, functools.partial(choose, out), a, b), items)

    return lower


def _sum(out: Emitter, items: Value, /) -> Value:
    if isinstance(items, View | Formula) and len(items.axes) > 1:
        raise Unsupported("it uses Python's `sum` on rows")
    return python_calls.call(out, sum, [items], {})


def _divmod(out: Emitter, a: Value, b: Value, /) -> Value:
    pair = casts.scalar(a), casts.scalar(b)
    return Group("tuple", tuple(arithmetic.apply_operator(out, name, *pair) for name in ("floor_divide", "remainder")))


def _called_back(function: Any) -> Callable[..., Value]:
    return lambda out, *args, **keywords: python_calls.call(out, function, list(args), keywords)


def _round(out: Emitter, x: Value, digits: Value | None = None, /) -> Value:
    return (
        _rounded("roundeven")(out, x)
        if digits is None
        else python_calls.call(out, round, [casts.scalar(x), digits], {})
    )


def _length(out: Emitter, items: Value, /) -> Value:
    if isinstance(items, Group) and items.kind in ("tuple", "list"):
        return casts.constant(len(items.items))
    if isinstance(items, Group) and items.kind != "range":
        raise Unsupported("it takes the length of an iterator")
    return Scalar(int, iteration.length(out, temporaries.settled(out, items)))


def each_type(out: Emitter, lower: Callable[..., Value], *values: Value) -> Value:
    """`lower(*values)` for each combination of types that the values may have."""
    return dispatch(out, lower, functools.partial(temporaries.settled, out), *values)


TABLE: dict[Any, Callable[..., Value]] = {
    **{getattr(math, name): _from_c(name, 1) for name in (*_FROM_C.split(), "sqrt")},
    **{getattr(math, name): _from_c(name, 2) for name in ("atan2", "pow", "fmod", "copysign")},
    **{getattr(math, name): _rounded(name) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): _classifier(name) for name in ("isnan", "isinf", "isfinite")},
    **{getattr(math, name): _called_back(getattr(math, name)) for name in _CALLED_BACK.split()},
    **{kind: _converter(kind) for kind in (bool, int, float, *CLASS_OF.values())},
    math.log: _log,
    math.fabs: lambda out, x, /: Scalar(float, floats.intrinsic(out, "fabs", "double", _real(out, x))),
    math.radians: _scaled(numpy.pi / 180),
    math.degrees: _scaled(180 / numpy.pi),
    complex: _complex,
    abs: lambda out, x, /: ufuncs.apply_operator(out, "absolute", x),
    pow: lambda out, x, y, /: ufuncs.apply_operator(out, "power", x, y),
    min: _extreme("less"),
    max: _extreme("greater"),
    sum: _sum,
    divmod: _divmod,
    round: _round,
    len: _length,
    range: iteration.make_range,
    zip: iteration.make_zip,
    enumerate: iteration.make_enumerate,
    reversed: iteration.make_reversed,
}
