"""Reductions of a whole small array. Sums of floats are made by NumPy's own loop, which adds in pairs."""

from collections.abc import Callable

import numpy

from numweld.loops.lower import arithmetic, casts, inner_loops, python_calls, temporaries, views
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import KIND, LLVM, SIZE, Elements, Known, Scalar, Unsupported, Value, View
from numweld.loops.lower.variables import Join, load_scalar, store_scalar

BUFFER = 8192  # NumPy may cut a longer sum into pieces of this many elements
_FOLDS = {"sum": "add", "prod": "multiply", "any": "logical_or", "all": "logical_and", "count_nonzero": "add"}
NAMES = frozenset({*_FOLDS, "mean", "min", "max", "argmin", "argmax"})


def reduce(out: Emitter, name: str, x: Elements) -> Value:
    function = getattr(numpy, name)
    result = arithmetic.supported(type(arithmetic.ask(function, numpy.ones(1, x.element))))
    is_exact = KIND[x.element] in "biu" or name in ("any", "all", "count_nonzero")
    if name in _FOLDS and is_exact:
        return _folded(out, name, x, result)
    if name in ("min", "max", "argmin", "argmax") and KIND[x.element] != "c":
        return _extreme(out, name, x, result)
    if name not in ("sum", "prod", "mean") or is_exact or (name != "sum" and KIND[x.element] == "c"):
        return python_calls.call(out, function, [x], {})
    if not isinstance(x, View):
        temporaries.guard_order(out, x)
        x = temporaries.computed(out, x, is_scratch=True)
    count = temporaries.spend(out, x)
    join, is_flat = Join(out), "true" if len(x.axes) == 1 else views.is_contiguous(out, x)
    with out.unless(out.all_of(is_flat, out.compare("ule", count, BUFFER))), out.repeated(0):
        join.add(python_calls.call(out, function, [x], {}))
    join.add(_in_pairs(out, name, x, count))
    return join.value()


def _in_pairs(out: Emitter, name: str, x: View, count: str) -> Scalar:
    kind, total = x.element, inner_loops.cell(out)
    store_scalar(out, casts.constant(kind(name == "prod")), total)
    stride = x.strides[0] if len(x.axes) == 1 else SIZE[kind]
    ufunc = numpy.multiply if name == "prod" else numpy.add
    with out.unless(out.compare("eq", count, 0), is_likely=False):
        inner_loops.call(out, ufunc, [(kind, total), (kind, x.data), (kind, total)], [count], [0, stride, 0])
    result = without_errors(out, load_scalar(out, kind, total))
    if name != "mean":
        return result
    out.guard(out.compare("ne", count, 0))
    return casts.convert(out, arithmetic.apply_operator(out, "divide", result, Scalar(numpy.intp, count)), kind)


def without_errors(out: Emitter, x: Scalar) -> Scalar:
    """A sum that a loop of NumPy's has just made. It can have had an error only if it is not finite."""
    parts = casts.parts(out, x) if KIND[x.type] == "c" else (x,) if KIND[x.type] == "f" else ()
    with out.unless(out.all_of(*(out.is_finite(part.register, LLVM[part.type]) for part in parts))):
        out.guard_no_errors()
    return x


def _accumulated(out: Emitter, x: Elements, start: Scalar, step: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    kind, total = start.type, out.local(LLVM[start.type])
    out.store(start.register, total, LLVM[kind])
    with out.elementwise(), temporaries.each_index(out, x) as indices:
        element = out.checked(temporaries.element_at(out, x, indices))
        out.store(step(Scalar(kind, out.load(total, LLVM[kind])), element).register, total, LLVM[kind])
    return Scalar(kind, out.load(total, LLVM[kind]))


def _folded(out: Emitter, name: str, x: Elements, result: type) -> Scalar:
    def step(total: Scalar, element: Scalar) -> Scalar:
        element = casts.convert(out, element, numpy.bool_) if name == "count_nonzero" else element
        found = arithmetic.apply_ufunc(out, _FOLDS[name], [total, casts.convert(out, element, result)])
        return casts.scalar(found or Known(None))

    temporaries.spend(out, x)
    return _accumulated(out, x, casts.constant(result(name in ("prod", "all"))), step)


def _extreme(out: Emitter, name: str, x: Elements, result: type) -> Scalar:
    """A NaN is left to NumPy. So is a negative zero, since its vector loops may take either of two zeros."""
    out.guard(out.compare("ne", temporaries.spend(out, x), 0))
    kind, is_largest = x.element, name.endswith("max")
    if KIND[kind] == "c":
        raise Unsupported("it orders complex numbers")
    least, most = (-numpy.inf, numpy.inf) if KIND[kind] == "f" else casts.limits(kind)
    seen, place = out.local("i64"), out.local("i64")
    out.store(0, seen)
    out.store(0, place)

    def step(best: Scalar, element: Scalar) -> Scalar:
        if KIND[kind] == "f":
            wide, refused = casts.convert(out, element, float).register, "3" if name.startswith("arg") else "35"
            out.guard(out.negation(out.call("i1", "llvm.is.fpclass.f64", ("double", wide), ("i32", refused))))
        wins = arithmetic.apply_operator(out, "greater" if is_largest else "less", element, best).register
        out.store(out.select(wins, count := out.load(seen), out.load(place)), place)
        out.store(out.op("add", count, 1), seen)
        return Scalar(kind, out.select(wins, element.register, best.register, LLVM[kind]))

    best = _accumulated(out, x, casts.constant(kind(least if is_largest else most)), step)
    return Scalar(result, out.load(place)) if name.startswith("arg") else best
