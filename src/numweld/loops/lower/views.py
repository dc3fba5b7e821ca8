"""Basic indexing: the address of an element, and views by slices, transposes and flips."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from numweld.loops.lower import casts
from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import SINGLE, SIZE, STRIDED, UNIT, Known, Scalar, Unsupported, Value, View
from numweld.loops.lower.variables import load_scalar


class Slice(NamedTuple):
    start: Scalar | None
    stop: Scalar | None
    step: Scalar | None


Key = Sequence[Value | Slice]


class _Axis(NamedTuple):
    kind: str
    extent: str
    stride: str
    size: int


def _axes(x: View) -> list[_Axis]:
    return [_Axis(*fields) for fields in zip(x.axes, x.shape, x.strides, x.sizes, strict=True)]


def _view(x: View, data: str, axes: list[_Axis]) -> View:
    kinds, shape, strides, sizes = zip(*axes, strict=True) if axes else ((), (), (), ())
    return View(x.type._replace(axes="".join(kinds)), x.owner, "0", data, shape, strides, sizes)


def position(out: Emitter, index: str, extent: str) -> str:
    """The place that an index stands for, where a negative one counts from the end."""
    place = out.op("add", index, out.select(out.compare("slt", index, 0), extent, 0))
    out.guard(out.compare("ult", place, extent))
    return place


def _moved(out: Emitter, x: View, data: str, axis: _Axis, place: str) -> str:
    if axis.kind == UNIT and place != "0":
        return out.pure(f"getelementptr [{SIZE[x.element]} x i8], ptr {data}, i64 {place}", data, place)
    return data if axis.kind == SINGLE or place == "0" else out.offset(data, out.op("mul", place, axis.stride))


def address(out: Emitter, x: View, indices: Sequence[str]) -> str:
    """Of an element that is known to exist. Extra leading indices are broadcast over."""
    data = x.data
    for axis, place in zip(_axes(x), indices[len(indices) - len(x.axes) :], strict=True):
        data = _moved(out, x, data, axis, place)
    return data


def subscript(out: Emitter, x: View, key: Key) -> View:
    """`x[key]`. A view with no axes stands for one element."""
    used = sum(not isinstance(part, Known) for part in key)
    ellipses = sum(isinstance(part, Known) and part.value is ... for part in key)
    if used > len(x.axes) or ellipses > 1:
        raise Unsupported("it has too many indices")
    data, left, axes = x.data, _axes(x), []
    for part in key:
        if isinstance(part, Known) and part.value is None:
            axes.append(_Axis(SINGLE, "1", "0", 1))
        elif isinstance(part, Known) and part.value is ...:
            axes += [left.pop(0) for _ in range(len(x.axes) - used)]
        elif isinstance(part, Slice):
            start, axis = _sliced(out, left[0], part)
            data = _moved(out, x, data, left.pop(0), start)
            axes.append(axis)
        else:
            index = casts.index(out, part)
            data = _moved(out, x, data, left[0], position(out, index, left[0].extent))
            del left[0]
    if ellipses and not axes + left:
        raise Unsupported("it makes an array with no axes")
    return _view(x, data, axes + left)


def item(out: Emitter, x: View, place: str) -> Value:
    """`x[place]`, for a place that is known to exist."""
    first, *rest = _axes(x)
    return loaded(out, _view(x, _moved(out, x, x.data, first, place), rest))


def loaded(out: Emitter, x: View) -> Value:
    return x if x.axes else load_scalar(out, x.element, x.data)


def _sliced(out: Emitter, axis: _Axis, part: Slice) -> tuple[str, _Axis]:
    if part == (None, None, None):
        return "0", axis
    step = 1 if part.step is None else part.step.constant
    if step is None and part.step:  # a step that varies is compiled only for positive values
        casts.guard_between(out, part.step, 1, 1 << 31)
    elif not 0 < abs(step) < 1 << 31:
        raise Unsupported("a slice has no step, or a huge one")
    bounds = [bound.constant for bound in (part.start, part.stop) if bound]
    if step == 1 and all(bound is not None and abs(bound) < 1 << 31 for bound in bounds):
        return _trimmed(out, axis, part.start.constant if part.start else 0, part.stop.constant if part.stop else None)
    is_backward = step is not None and step < 0
    least, most = ("-1", out.op("sub", axis.extent, 1)) if is_backward else ("0", axis.extent)

    def clipped(bound: Scalar | None, default: str) -> str:
        if bound is None:
            return default
        wrapped = out.extreme("smax", out.op("add", bound.register, axis.extent), least)
        return out.select(out.compare("slt", bound.register, 0), wrapped, out.extreme("smin", bound.register, most))

    start = clipped(part.start, most if is_backward else least)
    stop = clipped(part.stop, least if is_backward else most)
    count = out.extreme("smax", out.op("sub", *((start, stop) if is_backward else (stop, start))), 0)
    is_empty, stride = out.compare("eq", count, 0), axis.stride
    if part.step and step != 1:
        pace = out.magnitude(part.step.register)
        count = out.op("udiv", out.op("add", count, out.op("sub", pace, 1)), pace)
        stride = out.select(is_empty, stride, out.op("mul", stride, part.step.register))
    kind = UNIT if axis.kind == UNIT and step == 1 else STRIDED
    ends = [out.guess(bound.register) if bound else None for bound in (part.start, part.stop)]
    if part.start and part.stop and part.start.register not in out.invariants and part.start.constant is None:
        size = min(axis.size, abs((ends[1] or 0) - (ends[0] or 0)))  # a window that moves, as in `i - 1 : i + 2`
    else:
        size = len(range(axis.size)[ends[0] : ends[1] or None : step])
    return out.select(is_empty, 0, start), _Axis(kind, count, stride, size)


def _trimmed(out: Emitter, axis: _Axis, start: int, stop: int | None) -> tuple[str, _Axis]:
    """The commonest slices, such as `1:-1`. If they are empty or reach past the ends, Python takes them."""
    first, last = (out.op("add", axis.extent, x or 0) if x is None or x < 0 else str(x) for x in (start, stop))
    out.guard(out.compare("ult", first, last))
    out.guard(out.compare("ule", last, axis.extent))
    is_single = start + 1 == (0 if stop is None else stop) and stop != 0  # as in `x[:, 0:1]`
    kind = SINGLE if is_single else axis.kind
    keeps_middle = start >= 0 and (stop is None or stop < 0)
    count = out.op("add", axis.extent, (stop or 0) - start) if keeps_middle else out.op("sub", last, first)
    return first, _Axis(kind, "1" if is_single else count, axis.stride, len(range(axis.size)[start:stop]))


def transposed(x: View) -> View:
    return _view(x, x.data, _axes(x)[::-1])


def reshaped(out: Emitter, x: View, extents: Sequence[Scalar]) -> View:
    """Only an array that is contiguous and not empty, and only to extents that are positive or a literal -1."""
    unknown = [extent for extent in extents if extent.constant == -1]
    if len(unknown) > 1 or not 1 <= len(extents) <= 4:
        raise Unsupported("`reshape` is not compiled with these arguments")
    count, known = out.product(x.shape), [extent for extent in extents if extent.constant != -1]
    for extent in known:
        casts.guard_between(out, extent, 1, 1 << 15)  # so that their product cannot overflow
    product = out.product(tuple(extent.register for extent in known))
    out.guard(out.all_of(is_contiguous(out, x), out.compare("ne", count, 0)))
    rest = out.op("udiv", count, product) if unknown else "1"
    out.guard(out.compare("eq", out.op("mul", rest, product), count))
    sizes = [max(1, out.guess(extent.register)) for extent in known]
    axes: list[_Axis] = []
    stride = str(SIZE[x.element])
    for extent in extents[::-1]:
        is_unknown = extent.constant == -1
        kind = SINGLE if extent.constant == 1 else STRIDED if any(axis.kind == UNIT for axis in axes) else UNIT
        size = math.prod(x.sizes) // math.prod(sizes) if is_unknown else max(1, out.guess(extent.register))
        axes.append(_Axis(kind, rest if is_unknown else extent.register, stride, size))
        stride = out.op("mul", stride, axes[-1].extent)
    return _view(x, x.data, axes[::-1])


def flipped(out: Emitter, x: View) -> View:
    return subscript(out, x, [Slice(None, None, casts.constant(-1))] * len(x.axes))


def part_of(out: Emitter, x: View, which: int) -> View:
    """The real (0) or the imaginary (1) parts of a complex array."""
    part = casts.PART[x.element]
    kind = x.type._replace(element=part, axes=x.axes.replace(UNIT, STRIDED))
    return replace(x, type=kind, identity="0", data=out.offset(x.data, which * SIZE[part]))


def is_contiguous(out: Emitter, x: View) -> str:
    conditions, expected = [], str(SIZE[x.element])
    for axis in _axes(x)[::-1]:
        conditions.append(out.any_of(out.compare("eq", axis.stride, expected), out.compare("eq", axis.extent, 1)))
        expected = out.op("mul", expected, axis.extent)
    return out.all_of(*conditions)


def is_row_major(out: Emitter, x: View) -> str:
    """Whether no axis has a longer stride than one before it. NumPy then lays a result out in C's order."""
    conditions, longest = [], "0"
    for axis in [axis for axis in _axes(x)[::-1] if axis.kind != SINGLE]:
        stride = out.select(out.compare("sgt", axis.extent, 1), out.magnitude(axis.stride), longest)
        conditions.append(out.compare("sge", stride, longest))
        longest = stride
    return out.all_of(*conditions[1:])
