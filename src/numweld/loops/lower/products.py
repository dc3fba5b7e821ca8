"""Dot and matrix products of small arrays, by the loop behind `numpy.matmul`, which calls NumPy's BLAS."""

from dataclasses import replace

import numpy

from numweld import thresholds
from numweld.loops.lower import arithmetic, casts, inner_loops, python_calls, reductions, temporaries, views
from numweld.loops.lower.emitter import LARGE, Emitter
from numweld.loops.lower.values import KIND, LLVM, SIZE, UNIT, Formula, Scalar, Unsupported, Value, View
from numweld.loops.lower.variables import Join, load_scalar


def _operands(out: Emitter, a: Value, b: Value) -> tuple[View, View] | None:
    """None for a pair that NumPy would convert, broadcast or take for scalars."""
    if not (isinstance(a, View | Formula) and isinstance(b, View | Formula)):
        return None
    if a.element is not b.element or max(len(a.axes), len(b.axes)) > 2:
        return None
    return temporaries.in_memory(out, a), temporaries.in_memory(out, b)


def matmul(out: Emitter, left: Value, right: Value) -> Value:
    pair = _operands(out, left, right)
    return _product(out, *pair) if pair else python_calls.call(out, numpy.matmul, [left, right], {})


def _product(out: Emitter, a: View, b: View) -> Scalar | View:
    kind, inner = a.element, a.shape[-1]
    out.guard(out.compare("eq", inner, b.shape[0]))
    temporaries.spend(out, a)
    temporaries.small_count(out, b)
    rows, row_stride = (a.shape[0], a.strides[0]) if len(a.axes) == 2 else ("1", "0")
    columns, column_stride = (b.shape[1], b.strides[1]) if len(b.axes) == 2 else ("1", "0")
    outer = replace(a, type=a.type._replace(axes=a.axes[:-1] + b.axes[1:]), shape=a.shape[:-1] + b.shape[1:])
    target = temporaries.allocate(out, replace(outer, sizes=a.sizes[:-1] + b.sizes[1:]), kind) if outer.axes else None
    if len(outer.axes) == 2:
        out.guard(out.compare("ult", out.product((rows, inner, columns)), thresholds.SMALL_PRODUCT), LARGE)
    result_strides = (target.strides[0] if len(a.axes) == 2 else "0", target.strides[-1]) if target else ("0", "0")
    strides = [0, 0, 0, row_stride, a.strides[-1], b.strides[0], column_stride, result_strides[0]]
    strides.append(result_strides[1] if len(b.axes) == 2 else "0")
    pointer = target.data if target else inner_loops.cell(out)
    operands = [(kind, a.data), (kind, b.data), (kind, pointer)]
    inner_loops.call(out, numpy.matmul, operands, [1, rows, inner, columns], strides)  # type: ignore[arg-type]
    if target is None:
        return reductions.without_errors(out, load_scalar(out, kind, pointer))
    out.guard_no_errors()
    return target


def dot(out: Emitter, left: Value, right: Value) -> Value:
    """`dot` calls the same routines as `matmul`, once it has copied what BLAS cannot take."""
    pair = _operands(out, left, right)
    if pair is None:
        return python_calls.call(out, numpy.dot, [left, right], {})
    a, b = pair
    if KIND[a.element] in "biu":
        return _product(out, a, b)
    if len(a.axes) == len(b.axes) == 1:
        return _dot_of_rows(out, _forward(out, a), _forward(out, b))
    extents = [out.compare("sgt", extent, 1) for extent in a.shape + b.shape]
    join = Join(out)
    with out.unless(out.all_of(views.is_contiguous(out, a), views.is_contiguous(out, b), *extents)), out.repeated(0):
        join.add(python_calls.call(out, numpy.dot, [a, b], {}))
    join.add(_product(out, a, b))
    return join.value()


def _forward(out: Emitter, row: View) -> View:
    if row.axes == UNIT:
        return row
    data, stride = out.local("ptr"), out.local("i64")
    out.store(row.data, data, "ptr")
    out.store(row.strides[0], stride)
    with out.unless(out.compare("sgt", row.strides[0], 0)):
        out.store(temporaries.computed(out, row).data, data, "ptr")
        out.store(SIZE[row.element], stride)
    return replace(row, data=out.load(data, "ptr"), strides=(out.load(stride),))


def _dot_of_rows(out: Emitter, a: View, b: View) -> Scalar:
    """Rows of one element are multiplied as scalars, which keeps the sign of a zero."""
    total, is_long = casts.scalar(_product(out, a, b)), out.compare("ne", a.shape[0], 1)
    if KIND[a.element] == "c":
        out.guard(is_long)
        return total
    llvm, result = LLVM[a.element], out.local(LLVM[a.element])
    out.store(total.register, result, llvm)
    with out.unless(is_long):
        x, y = (load_scalar(out, row.element, row.data).register for row in (a, b))
        out.store(out.op("fmul", x, y, llvm), result, llvm)
    return Scalar(a.element, out.load(result, llvm))


def norm(out: Emitter, x: Value) -> Value:
    if not isinstance(x, View | Formula):
        raise Unsupported("it takes the norm of something other than an array")
    if KIND[x.element] != "f" or len(x.axes) > 1:
        return python_calls.call(out, numpy.linalg.norm, [x], {})
    row = x if isinstance(x, View) and x.axes == UNIT else temporaries.computed(out, x, is_scratch=True)
    square = _dot_of_rows(out, row, row)
    return arithmetic.apply_ufunc(out, "sqrt", [square]) or square
