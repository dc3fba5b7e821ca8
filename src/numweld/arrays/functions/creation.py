"""New arrays that are filled with one value, or counted out. They start out pending."""

import math
from typing import Any

import numpy

from numweld.arrays.core import layouts, residency, structured, values
from numweld.arrays.core.array import INTEGERS, SCALARS, Array, layout_of, relaid
from numweld.arrays.core.declined import Declined, ask_numpy, fusable
from numweld.arrays.core.layouts import Layout, Shape
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import policy
from numweld.arrays.dispatch.fronts import Growth
from numweld.arrays.dispatch.registry import function_for, implements
from numweld.arrays.functions.conversion import checked_order, layout_like
from numweld.graph.node import Node, filled, op
from numweld.runtime import selection
from numweld.runtime.device import Device, DType

REALS = frozenset([int, float, numpy.float64, numpy.int64])
_INT64 = numpy.dtype("int64")
MOST_BYTES = 1 << 46  # beyond any machine, so NumPy refuses it at the call


def _extents(shape: Any) -> Shape:
    if shape.__class__ is int and shape >= 0:
        return (shape,)
    extents = shape if shape.__class__ in (tuple, list) else (shape,)
    if not INTEGERS.issuperset(map(type, extents)) or min(extents, default=0) < 0 or len(extents) > 32:
        raise Declined("the shape is not a few whole numbers")
    return tuple(map(int, extents))


def _filled(layout: Layout, value: Any, device: Device | None = None) -> Array:
    """`value` is a scalar of the layout's dtype, or None to leave the elements unset."""
    device = policy.device_for_new(layout.size, device)
    if layout.nbytes > MOST_BYTES:
        raise Declined("it is larger than any memory")
    if value is None:
        return values.build(device, layout, lambda: Node(op("empty", layout.dtype, layout.size)))
    return values.build(device, layout, lambda: filled(value, layout.dtype, layout.size))


def _new_layout(shape: Any, dtype: Any, order: Any) -> Layout:
    extents = _extents(shape)
    policy.device_for_new(math.prod(extents))
    if not extents or order not in ("C", "F"):
        raise Declined("it has no axes, or its order is not 'C' or 'F'")
    return layouts.dense(extents, fusable(dtype), tuple(range(len(extents)))[:: 1 if order == "C" else -1])


def _layout_like(x: Array, dtype: Any, order: Any, shape: Any) -> Layout:
    shape = x.shape if shape is None else _extents(shape)
    policy.device_for_new(math.prod(shape), residency.device_of([x]))
    return layout_like(layout_of(x), x.dtype if dtype is None else fusable(dtype), checked_order(order, "K"), shape)


def _zeroed_records(places: Layout, dtype: DType) -> Array:
    """`places` is the layout that it would have if each record were one byte."""
    if (unit := structured.storage_dtype(dtype)) is None:
        raise Declined("a field is not an aligned number")
    flat = _filled(layouts.dense((places.size * dtype.itemsize // unit.itemsize,), unit), unit.type(0))
    return relaid(flat, Layout(places.shape, tuple(n * dtype.itemsize for n in places.strides), dtype, True))


def _register_constant(name: str, value: int | None) -> None:
    native = getattr(numpy, name)

    @implements(native, expands=True)
    def new(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
        if not value and (own := ask_numpy(numpy.dtype, dtype)).names is not None:
            return _zeroed_records(_new_layout(shape, "uint8", order), own)
        layout = _new_layout(shape, dtype, order)
        return _filled(layout, None if value is None else layout.dtype.type(value))

    @implements(getattr(numpy, f"{name}_like"))
    def like(a: Any, /, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None) -> Array:
        x = as_array(a)
        layout = _layout_like(x, dtype, order, shape)
        return _filled(layout, None if value is None else layout.dtype.type(value), residency.device_of([x]))


_register_constant("empty", None)
_register_constant("zeros", 0)
_register_constant("ones", 1)


@implements(numpy.full, expands=True)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Array:
    if fill_value.__class__ not in SCALARS:
        raise Declined("the fill value is not a number")
    value = ask_numpy(numpy.full, 1, fill_value, dtype)
    return _filled(_new_layout(shape, value.dtype, order), value[0])


@implements(numpy.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: Any = True, shape: Any = None
) -> Array:
    x = as_array(a)
    if fill_value.__class__ not in SCALARS:
        raise Declined("the fill value is not a number")
    layout = _layout_like(x, dtype, order, shape)
    return _filled(layout, ask_numpy(numpy.full, 1, fill_value, layout.dtype)[0], residency.device_of([x]))


def positions(count: int, device: Device) -> Array:
    """0, 1, 2 and so on, as int64."""
    return values.build(device, layouts.dense((count,), _INT64), lambda: Node(op("position", _INT64, count)))


@implements(numpy.arange, expands=Growth.RANGE)
def arange(*ends: Any, dtype: Any = None) -> Array:
    if not 1 <= len(ends) <= 3 or not REALS.issuperset(map(type, ends)):
        raise Declined("its ends are not plain integers or floats")
    start, stop, step = (0, ends[0], 1) if len(ends) == 1 else (*ends, 1)[:3]
    if not step or not all(abs(end) < 2**53 for end in ends):
        raise Declined("its step is zero, or an end is too large to be exact")
    count = math.ceil(min((stop - start) / step, MOST_BYTES))
    device = policy.device_for_new(count)
    if not 3 <= count < MOST_BYTES // 16:
        raise Declined("it has under three elements, or more than any memory holds")
    whole = all(end.__class__ in INTEGERS for end in ends)
    dtype = fusable(("int64" if whole else "float64") if dtype is None else dtype)
    if dtype.char not in "fd" and not (whole and dtype.kind in "iu"):
        raise Declined("only NumPy counts in this dtype")
    first, delta = (int(start), int(step)) if dtype == _INT64 else _first_and_step(start, step, dtype)
    result = positions(count, device).astype(dtype, copy=False)
    result = result if delta == 1 else result * delta
    result = result + first if first or delta < 0 else result
    if dtype == _INT64:
        note_bounds(result, *sorted((int(start), int(start + (count - 1) * step))))
    return result


def _first_and_step(start: Any, step: Any, dtype: DType) -> tuple[Any, Any]:
    """NumPy stores the first two elements of a range, and takes their difference as the step."""
    first, second = ends = ask_numpy(numpy.array, [numpy.asarray(end).item() for end in (start, start + step)], dtype)
    delta = ends[1:] - ends[:1]
    if (ends[:1] + delta)[0] != second or (not first and numpy.signbit(first + delta * 0) != numpy.signbit(first)):
        raise Declined("its first two elements do not give its step exactly")
    return first, delta[0]


@implements(numpy.linspace, expands=True)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None
) -> Any:
    if not {start.__class__, stop.__class__} <= REALS or not abs(start) + abs(stop) < 1e150 or num.__class__ is not int:
        raise Declined("its ends are not plain finite numbers")
    dtype = fusable(dtype)
    if num < 2 or dtype.kind != "f":
        raise Declined("it has under two points, or its dtype is not a float")
    start, stop = float(start), float(stop)
    step = (stop - start) / (num - bool(endpoint))
    if not step:
        raise Declined("its step is zero")
    places = positions(num, policy.device_for_new(num))
    result = numpy.where(places == num - 1, stop, places * step + start) if endpoint else places * step + start
    result = result.astype(dtype, copy=False)
    return (result, numpy.float64(step)) if retstep else result


@implements(numpy.eye, expands=Growth.SQUARE)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = _from_diagonal(N, M, k)
    return (rows == columns).astype(fusable(dtype), copy=False)


@implements(numpy.tri, expands=Growth.SQUARE)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = _from_diagonal(N, M, k)
    return (rows >= columns).astype(fusable(dtype), copy=False)


def _from_diagonal(N: Any, M: Any, k: Any) -> tuple[Any, Any]:
    """A number for each row of a matrix and one for each column, which are equal on diagonal `k`."""
    M = N if M is None else M
    if {N.__class__, M.__class__, k.__class__} != {int} or min(N, M) < 2 or abs(k) > N + M:
        raise Declined("it has one row or column, or its arguments are not plain integers")
    device = policy.device_for_new(N * M)
    return positions(N, device)[:, None] + k, positions(M, device)


@implements(numpy.identity, expands=Growth.SQUARE)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(numpy.diag, pure=False)
def diag(v: Any, k: Any = 0) -> Any:
    if not isinstance(v, Array) or v.ndim not in (1, 2) or (v.ndim == 1 and k != 0):
        raise Declined("it is not a vector for the main diagonal, or a matrix")
    return v.diagonal(k) if v.ndim == 2 else function_for(numpy.where)(eye(v.size, dtype=bool), v, v.dtype.type(0))


@implements(numpy.fill_diagonal, pure=False)
def fill_diagonal(a: Any, val: Any) -> None:
    if not isinstance(a, Array) or a.ndim != 2 or val.__class__ not in SCALARS or not a.flags.writeable:
        raise Declined("it is not given a writeable matrix and a number")
    policy.device_for([a], a.size)
    device = residency.device_of([a]) or selection.current_device()
    function_for(numpy.putmask)(a, positions(len(a), device)[:, None] == positions(a.shape[1], device), val)
