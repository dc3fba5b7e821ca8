"""Arrays that a loop makes: their memory, the loops that fill them, and copies into existing arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from numweld import thresholds
from numweld.codegen.llvm import loop_support
from numweld.codegen.llvm.loop_builder import INDEPENDENT
from numweld.loops.lower import casts, views
from numweld.loops.lower.emitter import LARGE, Emitter
from numweld.loops.lower.values import (
    KIND,
    SINGLE,
    SIZE,
    STRIDED,
    UNIT,
    ArrayType,
    Elements,
    Formula,
    Group,
    Scalar,
    TooLarge,
    Unsupported,
    Value,
    View,
)
from numweld.loops.lower.variables import load_scalar, store_scalar

_NUMPY_CALL = 30  # the work that a call of NumPy costs before its first element


def small_count(out: Emitter, x: Elements) -> str:
    """The number of elements. A statement on more than a few thousand belongs to the recorder."""
    if math.prod(x.sizes) >= thresholds.SMALL:
        raise TooLarge
    count, out.has_arrays = out.product(x.shape), True
    out.guard(out.compare("ult", count, thresholds.SMALL), LARGE)
    return count


def spend(out: Emitter, x: Elements) -> str:
    """Count a pass over the elements as work, and give their number."""
    count = small_count(out, x)
    out.gain += out.frequency * _NUMPY_CALL
    out.spend(out.op("add", out.op("lshr", count, 2), 2 * _NUMPY_CALL))
    return count


def allocate(out: Emitter, like: Elements, element: type, is_scratch: bool = False) -> View:
    """Room for an array with the shape of `like`, in C's order. Scratch is good only until the next is allocated."""
    nbytes = out.op("mul", small_count(out, like), SIZE[element])
    if is_scratch and "scratch" not in out.constants:
        out.constants["scratch"] = out.reserve(8), 0
    blocks = out.field(out.constants["scratch"][0] if is_scratch else out.reserve(8))
    block = out.emit(f"call ptr @allocate(ptr %state, ptr {blocks}, i64 {nbytes}, i1 {str(not is_scratch).lower()})")
    out.guard(out.compare("ne", block, "null", "ptr"))
    strides = [str(SIZE[element])]
    for extent in like.shape[:0:-1]:
        strides.insert(0, out.op("mul", strides[0], extent))
    axes = like.axes.replace(UNIT, STRIDED)
    before, found, after = axes.rpartition(STRIDED)
    kind = ArrayType(element, before + (found and UNIT) + after)
    owner, data = out.emit(f"ptrtoint ptr {block} to i64"), out.offset(block, loop_support.BLOCK_HEADER)
    return View(kind, owner, "1", data, like.shape, tuple(strides), like.sizes)


def element_at(out: Emitter, x: Scalar | Elements, indices: Sequence[str]) -> Scalar:
    if isinstance(x, View):
        return load_scalar(out, x.element, views.address(out, x, indices), INDEPENDENT)
    return x if isinstance(x, Scalar) else x.at(indices[len(indices) - len(x.axes) :])


def operands_of(*values: Scalar | Elements) -> tuple[View, ...]:
    found = [(x,) if isinstance(x, View) else x.operands for x in values if not isinstance(x, Scalar)]
    return sum(found, ())


@contextmanager
def each_index(out: Emitter, x: Elements, touched: Sequence[View] = ()) -> Iterator[list[str]]:
    """Loop over the indices of `x`. The last axis is vectorised if it is contiguous in all the arrays `touched`."""
    inner = len(x.axes.rstrip(SINGLE)) - len(x.axes) - 1
    is_dense = bool(touched) and all(
        KIND[y.element] != "c" and (len(y.axes) < -inner or y.axes[inner] != STRIDED) for y in touched
    )
    with ExitStack() as loops:
        yield [
            "0" if kind == SINGLE else loops.enter_context(out.counting(extent, is_dense and axis == inner))
            for axis, (kind, extent) in enumerate(zip(x.axes, x.shape, strict=True), -len(x.axes))
        ]


def computed(out: Emitter, x: Elements, element: type | None = None, is_scratch: bool = False) -> View:
    """A new array with the elements of `x`, in C's order."""
    result = allocate(out, x, element or x.element, is_scratch)
    spend(out, x)
    with out.elementwise(), each_index(out, result, operands_of(x) and (result, *operands_of(x))) as indices:
        value = out.checked(casts.convert(out, element_at(out, x, indices), result.element))
        store_scalar(out, value, views.address(out, result, indices), INDEPENDENT)
    return result


def guard_order(out: Emitter, *values: Elements) -> None:
    """NumPy lays a result out like its operands, and the order decides the bits of later sums. Only C's is compiled."""
    for x in operands_of(*values):
        if len(x.axes) > 1:
            out.guard(views.is_row_major(out, x))


def in_memory(out: Emitter, x: Elements) -> View:
    if isinstance(x, View):
        return x
    guard_order(out, x)
    return computed(out, x)


def settled(out: Emitter, value: Value) -> Value:
    """A value that later writes cannot change, and whose errors have been found."""
    if isinstance(value, Group):
        return Group(value.kind, tuple(settled(out, item) for item in value.items))
    if isinstance(value, Scalar):
        return out.checked(value)
    if isinstance(value, View) and value.identity == "0":
        return replace(value, identity=out.name(""))
    return in_memory(out, value) if isinstance(value, Formula) else value


def broadcast(
    out: Emitter, operands: Sequence[Scalar | Elements], element: type, combine: Callable[[list[Scalar]], Scalar]
) -> Formula:
    """Only an axis that is known to have one element is stretched. Any other mismatch is left to NumPy."""
    arrays = [x for x in operands if not isinstance(x, Scalar)]
    axes, shape, sizes = "", [], []
    for axis in range(-max(len(x.axes) for x in arrays), 0):
        long = [x for x in arrays if len(x.axes) >= -axis and x.axes[axis] != SINGLE]
        for x in long[1:]:
            out.guard(out.compare("eq", x.shape[axis], long[0].shape[axis]))
        axes += STRIDED if long else SINGLE
        shape.append(long[0].shape[axis] if long else "1")
        sizes.append(min((x.sizes[axis] for x in long), default=1))
    if any(isinstance(x, Formula) and x.axes != axes for x in arrays):  # or its errors would go unseen
        out.guard(out.compare("ne", out.product(tuple(shape)), 0))
    out.gain += out.frequency * _NUMPY_CALL

    def at(indices: Sequence[str]) -> Scalar:
        return combine([element_at(out, x, indices) for x in operands])

    return Formula(element, axes, tuple(shape), tuple(sizes), at, operands_of(*operands))


def assign(out: Emitter, target: View, value: Scalar | Elements, is_new: bool = False) -> None:
    """`target[...] = value`. The value is computed apart first, so overlap and errors find the target unchanged."""
    if not target.type.writeable:
        raise Unsupported("it writes to a read-only array")
    if isinstance(value, Scalar):
        value = out.checked(casts.convert(out, value, target.element))
    else:
        _guard_fits(out, target, value)
        value = computed(out, value, target.element, is_scratch=True)
    if target.axes and (isinstance(value, Scalar) or value.axes.count(SINGLE) or len(value.axes) < len(target.axes)):
        spend(out, target)
    out.stores += not is_new
    if out.logs and not is_new:
        _remember(out, target)
    fill(out, target, value)


def fill(out: Emitter, target: View, value: Scalar | View) -> None:
    """Copy a value that has the target's element type, fits it and does not overlap it."""
    if isinstance(value, View) and target.axes.endswith(UNIT) and value.axes.endswith(UNIT):
        nbytes = out.op("mul", target.shape[-1], SIZE[target.element])
        with each_index(out, _rows(target)) as indices:
            ends = (f"ptr {views.address(out, x, indices)}" for x in (target, value))
            out.do(f"call void @llvm.memcpy.p0.p0.i64({', '.join(ends)}, i64 {nbytes}, i1 false)")
        return
    with each_index(out, target, (target, *operands_of(value))) as indices:
        metadata = INDEPENDENT if indices else ""
        store_scalar(out, element_at(out, value, indices), views.address(out, target, indices), metadata)


def _guard_fits(out: Emitter, target: View, value: Elements) -> None:
    if len(value.axes) > len(target.axes):
        raise Unsupported("it assigns an array to fewer axes")
    for kind, extent, room in zip(value.axes[::-1], value.shape[::-1], target.shape[::-1], strict=False):
        if kind != SINGLE:
            out.guard(out.compare("eq", extent, room))
    if isinstance(value, View) and len(target.axes) == 1 and (value.axes, target.axes) != (UNIT, UNIT):
        # NumPy copies one row to another without a buffer, even if they overlap and have different strides.
        is_apart = are_apart(out, target, value)
        is_opposed = out.compare("slt", out.op("xor", target.strides[0], value.strides[0]), 0)
        out.guard(out.any_of(is_apart, is_opposed, out.compare("eq", target.strides[0], value.strides[0])))


def are_apart(out: Emitter, a: View, b: View) -> str:
    """Whether the ranges of memory that they span do not meet."""
    (low, high), (other_low, other_high) = _ends(out, a), _ends(out, b)
    return out.any_of(out.compare("ule", high, other_low), out.compare("ule", other_high, low))


def _ends(out: Emitter, x: View) -> tuple[str, str]:
    low = high = out.emit(f"ptrtoint ptr {x.data} to i64")
    for extent, stride in zip(x.shape, x.strides, strict=True):
        reach = out.op("mul", out.extreme("smax", out.op("sub", extent, 1), 0), stride)
        low, high = (
            out.op("add", low, out.extreme("smin", reach, 0)),
            out.op("add", high, out.extreme("smax", reach, 0)),
        )
    return low, out.op("add", high, SIZE[x.element])


def _rows(x: View) -> View:
    """The first element of each row."""
    return replace(x, type=x.type._replace(axes=x.axes[:-1] + SINGLE))


def _remember(out: Emitter, target: View) -> None:
    nbytes = str(SIZE[target.element])
    if target.axes.endswith(UNIT):
        nbytes, target = out.op("mul", target.shape[-1], nbytes), _rows(target)
    with each_index(out, target) as indices:
        out.remember(views.address(out, target, indices), nbytes)
