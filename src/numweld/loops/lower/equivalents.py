"""Functions of NumPy's and Python's, written again in the Python that compiles. A call is inlined as a user's is.

They are never run. Each must give the original's very bits for the arguments that its annotations allow. Where it
cannot, it raises, which leaves the statement to Python, or calls the original, which is a call back into Python.
"""

import builtins
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy

from numweld.loops.lower import casts
from numweld.loops.lower.values import KIND, Formula, Known, Scalar, Value, View

_DOUBLES = float, numpy.float64


def _array(kinds: str, axes: int | None = None, element: type | None = None) -> Callable[[Value], bool]:
    return lambda x: (
        isinstance(x, View | Formula)
        and KIND[x.element] in kinds
        and axes in (None, len(x.axes))
        and element in (None, x.element)
    )


def _scalar(*types: type) -> Callable[[Value], bool]:
    return lambda x: isinstance(x, Scalar) and x.type in types


def _either(*tests: Callable[[Value], bool]) -> Callable[[Value], bool]:
    return lambda x: any(test(x) for test in tests)


def _is_none(x: Value) -> bool:
    return isinstance(x, Known) and x.value is None


Array = Annotated[Any, _array("biufc")]
Reals = Annotated[Any, _array("iuf")]
Floats = Annotated[Any, _array("f")]
Wholes = Annotated[Any, _array("biu")]
Row = Annotated[Any, _array("biuf", 1)]
RealRow = Annotated[Any, _array("iuf", 1)]
DoubleRow = Annotated[Any, _array("f", 1, numpy.float64)]
Matrix = Annotated[Any, _array("iuf", 2)]
FloatMatrix = Annotated[Any, _array("f", 2)]
Count = Annotated[Any, _scalar(int, numpy.int64)]
Number = Annotated[Any, _scalar(int, numpy.int64, *_DOUBLES)]
Double = Annotated[Any, _scalar(*_DOUBLES)]
Doubles = Annotated[Any, _either(_scalar(*_DOUBLES), _array("f", None, numpy.float64))]
Numbers = Annotated[Any, _either(_scalar(int, *_DOUBLES), _array("f", None, numpy.float64))]
Flag = Annotated[Any, _scalar(bool)]
Text = Annotated[Any, lambda x: isinstance(x, Known) and type(x.value) is str]
Nothing = Annotated[Any, _is_none]

_table: dict[Any, list[Any]] = {}


def _same_as(*originals: Any) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        for original in originals:
            _table.setdefault(original, []).append(function)
        return function

    return register


def fitting(original: Any, args: list[Value], keywords: dict[str, Value]) -> Iterator[tuple[Any, dict[str, Value]]]:
    """The equivalents that take these arguments, each with the values of its parameters."""
    for function in _table.get(original, ()):
        signature = inspect.signature(function)
        try:
            given = signature.bind(*args, **keywords).arguments
        except TypeError:
            continue
        parameters = signature.parameters
        if all(parameters[name].annotation.__metadata__[0](value) for name, value in given.items()):
            yield function, {name: given.get(name) or casts.literal(x.default) for name, x in parameters.items()}


def global_named(name: str) -> Value:
    return casts.literal(globals()[name] if name in globals() else getattr(builtins, name))


# Python's own, on a row.


@_same_as(sum)
def _sum(a: Row, /) -> Any:
    total = 0 + a[0]
    for k in range(1, len(a)):
        total = total + a[k]
    return total


@_same_as(min)
def _min(a: Row, /) -> Any:
    best = a[0]
    for x in a:
        best = min(best, x)
    return best


@_same_as(max)
def _max(a: Row, /) -> Any:
    best = a[0]
    for x in a:
        best = max(best, x)
    return best


@_same_as(any)
def _any(a: Row, /) -> Any:
    return bool(a.any())


@_same_as(all)
def _all(a: Row, /) -> Any:
    return bool(a.all())


# Creation and shape.


@_same_as(numpy.arange)
def _arange_to(stop: Count, /) -> Any:
    return numpy.arange(0, stop)


@_same_as(numpy.arange)
def _arange(start: Count, stop: Count, step: Count = 1, /) -> Any:
    if max(abs(start), abs(stop)) > 1 << 40:  # NumPy works the length out in floats
        raise ValueError
    items = range(start, stop, step)
    result = numpy.empty(len(items), int)
    for k, item in enumerate(items):
        result[k] = item
    return result


@_same_as(numpy.linspace)
def _linspace(start: Number, stop: Number, num: Count = 50, endpoint: Flag = True) -> Any:
    step = (numpy.float64(stop) - numpy.float64(start)) / (num - 1 if endpoint else num)
    if num < 2 or step == 0:
        return numpy.linspace(start, stop, num, endpoint=endpoint)
    result = numpy.arange(num) * step + float(start)
    if endpoint:
        result[-1] = stop
    return result


@_same_as(numpy.eye, numpy.identity)
def _eye(n: Count, /) -> Any:
    return numpy.diag(numpy.ones(n))


@_same_as(numpy.diag)
def _diag(v: Row, /) -> Any:
    result = numpy.zeros((len(v), len(v)), v.dtype)
    for k, x in enumerate(v):
        result[k, k] = x
    return result


@_same_as(numpy.append)
def _append(a: Row, more: Row, /) -> Any:
    return numpy.concatenate((a, more))


@_same_as(numpy.append)
def _append_one(a: DoubleRow, x: Number, /) -> Any:
    return numpy.concatenate((a, numpy.array([x])))


@_same_as(numpy.ndarray.flatten)
def _flatten(a: Array, /) -> Any:
    return a.copy().ravel().copy()


@_same_as(numpy.size)
def _size(a: Array, /) -> Any:
    return a.size


@_same_as(numpy.shape)
def _shape(a: Array, /) -> Any:
    return a.shape


# Searching and comparing.


@_same_as(numpy.flatnonzero)
def _flatnonzero(a: Row, /) -> Any:
    return numpy.arange(len(a))[a.astype(bool)]


@_same_as(numpy.nonzero, numpy.ndarray.nonzero, numpy.where)
def _nonzero(a: Row, /) -> Any:
    return (numpy.flatnonzero(a),)


@_same_as(numpy.searchsorted, numpy.ndarray.searchsorted)
def _searchsorted(a: DoubleRow, v: Double, /, side: Text = "left") -> Any:
    # Where the row is not sorted, the answer depends on the places that NumPy happens to look at.
    if 1 < len(a) <= 512 and v == v and (a[:-1] <= a[1:]).all():
        if side == "left":
            return (a < v).sum()
        if side == "right":
            return (a <= v).sum()
    return numpy.searchsorted(a, v, side)


@_same_as(numpy.isclose)
def _isclose(a: Numbers, b: Numbers, rtol: Number = 1e-5, atol: Number = 1e-8) -> Any:
    if not (numpy.isfinite(float(rtol)) and numpy.isfinite(float(atol))):
        raise ValueError
    goal = b * 1.0
    return (numpy.less_equal(abs(a - goal), atol + rtol * abs(goal)) & numpy.isfinite(goal)) | numpy.equal(a, goal)


@_same_as(numpy.allclose)
def _allclose(a: Numbers, b: Numbers, rtol: Number = 1e-5, atol: Number = 1e-8) -> Any:
    return bool(numpy.all(numpy.isclose(a, b, rtol, atol)))


@_same_as(numpy.array_equal)
def _array_equal(a: Row, b: Row, /) -> Any:
    return len(a) == len(b) and bool((a == b).all())


# Sums and statistics.


@_same_as(numpy.cumsum, numpy.ndarray.cumsum)
def _cumsum(a: Row, /) -> Any:
    result = a.astype(numpy.array([a[:1].sum()]).dtype)  # in which small integers are widened
    total = result[0]
    for k in range(1, len(result)):
        total = total + result[k]
        result[k] = total
    return result


@_same_as(numpy.mean, numpy.ndarray.mean)
def _mean(a: Wholes, /) -> Any:
    floats = a.astype(float)
    if abs(floats).max() > 1 << 37:  # below that, the sum is exact in any order
        return numpy.mean(a)
    return floats.mean()


@_same_as(numpy.var, numpy.ndarray.var)
def _var(a: Floats, /, axis: Nothing = None, *, ddof: Count = 0) -> Any:
    if a.size <= ddof:
        raise ValueError
    return a.dtype.type(numpy.square(a - a.mean()).sum() / numpy.intp(a.size - ddof))


@_same_as(numpy.var, numpy.ndarray.var)
def _var_along(a: FloatMatrix, /, axis: Count, *, ddof: Count = 0) -> Any:
    if a.shape[axis] <= ddof:
        raise ValueError
    squares = numpy.square(a - a.mean(axis, keepdims=True))
    return (squares.sum(axis) / numpy.intp(a.shape[axis] - ddof)).astype(a.dtype)


@_same_as(numpy.std, numpy.ndarray.std)
def _std(a: Floats, /, axis: Annotated[Any, _either(_is_none, _scalar(int))] = None, *, ddof: Count = 0) -> Any:
    return numpy.sqrt(numpy.var(a, axis, ddof=ddof))


@_same_as(numpy.trace, numpy.ndarray.trace)
def _trace(a: Matrix, /) -> Any:
    diagonal = numpy.empty(min(a.shape), a.dtype)
    for k in range(len(diagonal)):
        diagonal[k] = a[k, k]
    return diagonal.sum()


# Arithmetic.


@_same_as(numpy.round, numpy.around)
def _round(a: Doubles, /, decimals: Count) -> Any:
    if not 0 < decimals <= 15:
        return numpy.round(a, decimals)
    scale = numpy.float64(10**decimals)
    return numpy.rint(a * scale) / scale


@_same_as(round)
def _round_numpys(a: Annotated[Any, _scalar(numpy.float64)], decimals: Count, /) -> Any:
    return numpy.round(a, decimals)


@_same_as(numpy.polyval)
def _polyval_at(p: RealRow, x: Double, /) -> Any:
    y = numpy.float64(0) * x + p[0]
    for k in range(1, len(p)):
        y = y * x + p[k]
    return y


@_same_as(numpy.polyval)
def _polyval(p: RealRow, x: Reals, /) -> Any:
    y = numpy.zeros_like(x) * x + p[0]
    for k in range(1, len(p)):
        y = y * x + p[k]
    return y


@_same_as(numpy.cross)
def _cross(a: RealRow, b: RealRow, /) -> Any:
    (a0, a1, a2), (b0, b1, b2) = a, b
    return numpy.array([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0])


@_same_as(numpy.linalg.norm)
def _norm(x: FloatMatrix, /) -> Any:
    return numpy.linalg.norm(numpy.copy(x).ravel())


@_same_as(numpy.linalg.norm)
def _norm_along(x: FloatMatrix, /, *, axis: Count, keepdims: Flag = False) -> Any:
    return numpy.sqrt((x * x).sum(axis, keepdims=keepdims))
