"""New small arrays: `zeros` and its kin, `array` of a few numbers, and copies."""

import numpy

from numweld.loops.lower import arithmetic, casts, manipulation, python_calls, temporaries, views
from numweld.loops.lower.emitter import LARGE, Emitter
from numweld.loops.lower.values import (
    SINGLE,
    STRIDED,
    Elements,
    Formula,
    Group,
    Known,
    Scalar,
    Unsupported,
    Value,
    View,
    described,
)
from numweld.loops.lower.variables import store_scalar


def elements(value: Value) -> Elements:
    if not isinstance(value, View | Formula):
        raise Unsupported(f"it uses {described(value)} as an array")
    return value


def element_type(dtype: Value | None, default: type) -> type:
    if dtype is None or (isinstance(dtype, Known) and dtype.value is None):
        return default
    if not isinstance(dtype, Known) or not isinstance(dtype.value, str | type | numpy.dtype):
        raise Unsupported(f"it uses {described(dtype)} as a dtype")
    found = arithmetic.ask(numpy.dtype, dtype.value)
    if not found.isnative:
        raise Unsupported("it has a dtype of the other byte order")
    return arithmetic.supported(found.type)


def shaped(out: Emitter, shape: Value, element: type) -> Formula:
    given = shape.items if isinstance(shape, Group) and shape.kind in ("tuple", "list") else (shape,)
    extents = tuple(casts.index(out, extent) for extent in given)
    if not 1 <= len(extents) <= 4:
        raise Unsupported(f"it makes an array with {len(extents)} axes")
    for extent in extents:  # so that their product cannot overflow
        out.guard(out.compare("sge", extent, 0))
        out.guard(out.compare("slt", extent, 1 << 15), LARGE)
    constants = [casts.scalar(extent).constant for extent in given]
    axes = "".join(SINGLE if extent == 1 else STRIDED for extent in constants)
    sizes = tuple(max(1, out.guess(extent)) for extent in extents)
    return Formula(element, axes, extents, sizes, lambda _: Scalar(element, "undef"), ())


def _filled(out: Emitter, like: Elements, element: type, fill: Value) -> View:
    temporaries.assign(out, result := temporaries.allocate(out, like, element), casts.scalar(fill), is_new=True)
    return result


def filled(out: Emitter, shape: Value, fill: Value, dtype: Value | None, default: type = numpy.float64) -> View:
    element = element_type(dtype, default)
    return _filled(out, shaped(out, shape, element), element, fill)


def filled_like(out: Emitter, like: Value, fill: Value, dtype: Value | None) -> View:
    like = temporaries.in_memory(out, elements(like))
    temporaries.guard_order(out, like)
    return _filled(out, like, element_type(dtype, like.element), fill)


def copied(out: Emitter, x: Value, dtype: Value | None = None, keeps_order: bool = True) -> View:
    x = elements(x)
    if keeps_order:
        temporaries.guard_order(out, x)
    return temporaries.computed(out, x, element_type(dtype, x.element))


def array(out: Emitter, given: Value, dtype: Value | None = None) -> Value:
    if not isinstance(given, Group):
        return copied(out, given, dtype)
    shape, items = _nested(given)
    if not all(isinstance(x, Scalar) for x in items):
        stacked = None if dtype else out.tried(lambda: manipulation.stack(out, given))
        return stacked or python_calls.call(out, numpy.array, [given], {"dtype": dtype} if dtype else {})
    scalars = list(map(casts.scalar, items))
    element = element_type(dtype, arithmetic.supported(numpy.array([x.type(1) for x in scalars]).dtype.type))
    converted = [out.checked(casts.convert(out, x, element)) for x in scalars]
    like = shaped(out, Group("tuple", tuple(map(casts.constant, shape))), element)
    result = temporaries.allocate(out, like, element)
    for indices, x in zip(numpy.ndindex(*shape), converted, strict=True):
        store_scalar(out, x, views.address(out, result, list(map(str, indices))))
    return result


def as_elements(out: Emitter, given: Value) -> Elements:
    """An array as it is, or a new one of a tuple's or a list's items."""
    return elements(array(out, given) if isinstance(given, Group) else given)


def _nested(value: Value) -> tuple[tuple[int, ...], list[Value]]:
    if not isinstance(value, Group):
        return (), [value]
    inner = [_nested(item) for item in value.items]
    if value.kind not in ("tuple", "list") or len({shape for shape, _ in inner}) != 1:
        raise Unsupported("it makes an array of an empty or ragged sequence")
    return (len(inner), *inner[0][0]), [item for _, items in inner for item in items]
