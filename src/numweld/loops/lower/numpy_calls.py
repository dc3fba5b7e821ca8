"""The table of NumPy's functions and array methods that a compiled loop may call."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy

from numweld.loops.lower import (
    arithmetic,
    axis_reductions,
    casts,
    creation,
    manipulation,
    products,
    python_calls,
    reductions,
    temporaries,
    ufuncs,
    views,
)
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import (
    DTYPE,
    KIND,
    LLVM,
    PYTHONS,
    Formula,
    Group,
    Known,
    Scalar,
    Unsupported,
    Value,
    View,
)

_ZERO, _ONE, _FALSE, _TRUE = map(casts.constant, (0, 1, False, True))
_NONE = Known(None)


def _view(out: Emitter, x: Value) -> View:
    return temporaries.in_memory(out, creation.elements(x))


def _full(out: Emitter, shape: Value, fill_value: Value, dtype: Value | None = None) -> Value:
    return creation.filled(out, shape, fill_value, dtype, DTYPE[casts.scalar(fill_value).type].type)


def _reduction(name: str) -> Callable[..., Value]:
    def lower(out: Emitter, a: Value, /, axis: Value = _NONE, *, keepdims: Value = _FALSE) -> Value:
        if isinstance(a, Scalar) and axis is _NONE and keepdims == _FALSE:
            a = Group("list", (a,))
        x = creation.as_elements(out, a)
        is_whole = isinstance(axis, Known) and axis.value is None
        is_whole |= len(x.axes) == 1 and isinstance(axis, Scalar) and axis.constant in (0, -1) and axis.type is int
        if is_whole and keepdims == _FALSE:
            return reductions.reduce(out, name, x)
        is_compiled = name in axis_reductions.NAMES and keepdims in (_FALSE, _TRUE)
        found = axis_reductions.reduce(out, name, x, axis, keepdims == _TRUE) if is_compiled else None
        keywords = {} if keepdims == _FALSE else {"keepdims": keepdims}
        return found or python_calls.call(out, getattr(numpy, name), [x, axis], keywords)

    return lower


def _clip(out: Emitter, a: Value, a_min: Value, a_max: Value, /) -> Value:
    if any(isinstance(x, Known) or KIND[ufuncs.element_of(ufuncs.operand(x))] in "bc" for x in (a, a_min, a_max)):
        return python_calls.call(out, numpy.clip, [a, a_min, a_max], {})
    operands = list(map(ufuncs.operand, (a, a_min, a_max)))
    result = arithmetic.supported(arithmetic.ask(numpy.clip, *map(ufuncs.sample, operands)).dtype.type)

    def converted(x: ufuncs.Operand) -> Value:
        if isinstance(x, Scalar):
            return casts.convert(out, x, result)
        return x if x.element is result else creation.copied(out, x, Known(result))

    x, least, most = map(converted, operands)
    return ufuncs.apply(out, numpy.minimum, [ufuncs.apply(out, numpy.maximum, [x, least]), most])


def _round(out: Emitter, a: Value, /) -> Value:
    if isinstance(a, Scalar | View | Formula) and KIND[ufuncs.element_of(a)] == "f":
        return ufuncs.apply(out, numpy.rint, [a])
    return python_calls.call(out, numpy.round, [a], {})


def _reshape(out: Emitter, a: Value, /, *shape: Value) -> Value:
    given = shape[0].items if len(shape) == 1 and isinstance(shape[0], Group) and shape[0].kind == "tuple" else shape
    return views.reshaped(
        out, _view(out, a), [Scalar(int, casts.index(out, x), casts.scalar(x).constant) for x in given]
    )


def _fill(out: Emitter, a: Value, value: Value, /) -> Value:
    with out.logging():
        temporaries.assign(out, _view(out, a), casts.scalar(value))
    return Known(None)


def part(out: Emitter, x: Value, which: int) -> Value:
    """`x.real` or `x.imag`."""
    kind = ufuncs.element_of(ufuncs.operand(x))
    if KIND[kind] == "c":
        return casts.parts(out, x)[which] if isinstance(x, Scalar) else views.part_of(out, _view(out, x), which)
    if which or kind is bool:
        raise Unsupported("it takes a complex part of a real number")
    return x


# Each takes the emitter and then the call's arguments. `empty` gives zeros, so that a run can be repeated.
_COMPILED: dict[Any, Callable[..., Value]] = {
    **{getattr(numpy, name): _reduction(name) for name in reductions.NAMES},
    numpy.amin: _reduction("min"),
    numpy.amax: _reduction("max"),
    numpy.clip: _clip,
    numpy.round: _round,
    numpy.reshape: lambda out, a, shape, /: _reshape(out, a, shape),
    numpy.ravel: lambda out, a, /: _reshape(out, a, casts.constant(-1)),
    numpy.dot: lambda out, a, b, /: products.dot(out, a, b),
    numpy.matmul: lambda out, a, b, /: products.matmul(out, a, b),
    numpy.linalg.norm: lambda out, x, /: products.norm(out, x),
    numpy.outer: lambda out, a, b, /: ufuncs.outer(out, numpy.multiply, a, b),
    numpy.where: lambda out, condition, x, y, /: ufuncs.where(out, condition, x, y),
    numpy.zeros: lambda out, shape, dtype=None: creation.filled(out, shape, _ZERO, dtype),
    numpy.empty: lambda out, shape, dtype=None: creation.filled(out, shape, _ZERO, dtype),
    numpy.ones: lambda out, shape, dtype=None: creation.filled(out, shape, _ONE, dtype),
    numpy.full: _full,
    numpy.zeros_like: lambda out, a, /, dtype=None: creation.filled_like(out, a, _ZERO, dtype),
    numpy.empty_like: lambda out, a, /, dtype=None: creation.filled_like(out, a, _ZERO, dtype),
    numpy.ones_like: lambda out, a, /, dtype=None: creation.filled_like(out, a, _ONE, dtype),
    numpy.array: lambda out, a, /, dtype=None: creation.array(out, a, dtype),
    numpy.asarray: lambda out, a, /: creation.as_elements(out, a),
    numpy.copy: lambda out, a, /: creation.copied(out, a),
    numpy.flip: lambda out, a, /: views.flipped(out, _view(out, a)),
    numpy.transpose: lambda out, a, /: views.transposed(_view(out, a)),
    numpy.real: lambda out, a, /: part(out, a, 0),
    numpy.imag: lambda out, a, /: part(out, a, 1),
}
_METHODS: dict[str, Callable[..., Value]] = {
    "copy": lambda out, a, /: creation.copied(out, a, keeps_order=False),
    "astype": lambda out, a, /, dtype: creation.copied(out, a, dtype),
    "transpose": _COMPILED[numpy.transpose],
    "fill": _fill,
    "reshape": _reshape,
    "ravel": _COMPILED[numpy.ravel],
}
# Functions that change nothing and return new memory, each with how many positional arguments come before `out`.
_PURE = {
    **dict.fromkeys(("sum", "prod", "mean", "cumsum", "cumprod", "std", "var", "clip", "trace"), 3),
    **dict.fromkeys(("min", "max", "amin", "amax", "argmin", "argmax", "any", "all", "median", "round"), 2),
    **dict.fromkeys(("count_nonzero", "dot", "vdot", "inner", "outer", "kron", "sort", "argsort", "append"), 2),
    **dict.fromkeys(("concatenate", "stack", "hstack", "vstack", "column_stack", "polyval", "tile", "repeat"), 2),
    **dict.fromkeys(("cross", "roll", "interp", "searchsorted", "convolve", "tensordot", "triu", "tril"), 3),
    **dict.fromkeys(("flatnonzero", "diff"), 1),
    **dict.fromkeys(("arange", "linspace", "eye", "identity", "isclose", "allclose", "array_equal", "angle"), 3),
}
_CALLED_BACK = {getattr(numpy, name): count for name, count in _PURE.items()} | {
    getattr(numpy.linalg, name): 3 for name in ("norm", "solve", "inv", "det", "cholesky", "eigvalsh")
}
_LIKE_FUNCTIONS = frozenset(_PURE) & frozenset(dir(numpy.ndarray)) - {"sort"}


def accepts(lower: Callable[..., Value], args: list[Value], keywords: dict[str, Value]) -> bool:
    try:
        inspect.signature(lower).bind(None, *args, **keywords)
    except TypeError:
        return False
    return True


def is_numpys(function: Any) -> bool:
    return isinstance(function, numpy.ufunc) or function in _COMPILED or function in _CALLED_BACK


def call(out: Emitter, function: Any, args: list[Value], keywords: dict[str, Value]) -> Value:
    if function in _COMPILED and accepts(_COMPILED[function], args, keywords):
        return _COMPILED[function](out, *args, **keywords)
    joining = manipulation.TABLE.get(function)
    if joining and accepts(joining, args, keywords) and (found := out.tried(lambda: joining(out, *args, **keywords))):
        return found
    if isinstance(function, numpy.ufunc) and set(keywords) <= {"out"}:
        return _call_ufunc(out, function, [*args, *keywords.values()])
    if len(args) <= _CALLED_BACK.get(function, -1):
        return python_calls.call(out, function, args, keywords)
    raise Unsupported(f"`{function.__name__}` is not compiled with these arguments")


def _call_ufunc(out: Emitter, ufunc: numpy.ufunc, args: list[Value]) -> Value:
    target = args[-1]
    if len(args) != ufunc.nin + 1 or not isinstance(target, View):
        return ufuncs.apply(out, ufunc, args)
    with out.logging():
        ufuncs.store_result(out, target, ufunc, args[:-1])
    return target


def _conjugate(out: Emitter, z: Value) -> Value:
    if not isinstance(z, Scalar):
        return ufuncs.apply(out, numpy.conjugate, [z])
    real, imaginary = casts.parts(out, z)
    return casts.from_parts(out, z.type, real.register, out.emit(f"fneg {LLVM[real.type]} {imaginary.register}"))


def call_method(out: Emitter, owner: Value, name: str, args: list[Value], keywords: dict[str, Value]) -> Value:
    if name in ("conj", "conjugate") and not args and not keywords:
        kind = ufuncs.element_of(ufuncs.operand(owner))
        if KIND[kind] == "c" and hasattr(kind, name):
            return _conjugate(out, owner)
    if name == "item" and isinstance(owner, Scalar) and owner.type not in PYTHONS and not args and not keywords:
        return out.checked(casts.convert(out, owner, type(owner.type(0).item())))
    if isinstance(owner, View | Formula):
        if name in _METHODS and accepts(_METHODS[name], [owner, *args], keywords):
            return _METHODS[name](out, owner, *args, **keywords)
        if name in _LIKE_FUNCTIONS:
            return call(out, getattr(numpy, name), [owner, *args], keywords)
    raise Unsupported(f"the method `{name}` is not compiled")
