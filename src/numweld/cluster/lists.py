"""Check a list of arrays, and work out once for each list of forms all that does not depend on where they lie."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy

from numweld.arrays import forms, methods, sharing  # noqa: F401  (methods completes the array)
from numweld.arrays.array import Array, ndarray, thin
from numweld.arrays.forms import Form, Shape
from numweld.codegen import table_copy
from numweld.fusion import moves
from numweld.runtime.device import DType

FLOATS = tuple(map(numpy.dtype, ("float16", "float32", "float64")))


class Layout:
    """What follows from the forms of a list's entries. None stands for a missing one."""

    def __init__(self, entries: tuple[Form | None, ...]) -> None:
        for place, form in enumerate(entries):
            if form is not None and form.dtype not in FLOATS:
                raise TypeError(f"Array {place} is {form.dtype}, and only float16, float32 and float64 can be packed.")
        present = [form for form in entries if form is not None]
        self.entries = entries
        self.filled = [place for place, form in enumerate(entries) if form is not None and form.size]
        self.forms = [form for form in present if form.size]
        self.size = sum(form.size for form in present)
        self.nbytes = sum(form.nbytes for form in present)
        self.widest: DType = max((form.dtype for form in present), key=lambda dtype: dtype.itemsize, default=FLOATS[1])
        self.read_only = [place for place, form in zip(self.filled, self.forms, strict=True) if not form.writeable]
        self.lows = numpy.array([form.low for form in self.forms], numpy.int64)
        self.highs = numpy.array([form.low + form.span for form in self.forms], numpy.int64)

    @functools.cached_property
    def shapes(self) -> list[Shape | None]:
        return [None if form is None else form.shape for form in self.entries]

    @functools.cached_property
    def digest(self) -> bytes:
        """Equal in two processes if the shapes are."""
        return hashlib.blake2b(repr(self.shapes).encode(), digest_size=16).digest()

    def check_writeable(self) -> None:
        if self.read_only:
            raise ValueError(f"Array {self.read_only[0]} is read-only, so nothing can be unpacked into it.")


class Listed(NamedTuple):
    arrays: list[Array]  # those with elements
    layout: Layout


_layout = functools.lru_cache(64)(Layout)


def listed(items: Iterable[Any]) -> Listed:
    if hasattr(items, "shape") or isinstance(items, Mapping) or not isinstance(items, Iterable):
        raise TypeError(f"Expected a list of arrays, got one {type(items).__name__}. Pass [x], or a dict's values().")
    given: list[Any] = [
        x if x.__class__ is ndarray or x is None else ours(x, f"Entry {k}") for k, x in enumerate(items)
    ]
    layout = _layout(tuple([x if x is None else x._form if x._host is None else forms.form_of(x._host) for x in given]))
    return Listed(given if len(layout.filled) == len(given) else [given[k] for k in layout.filled], layout)


def ours(value: Any, what: str) -> Array:
    """Any library's array as one of ours, over the same memory."""
    if isinstance(value, Array):
        return value
    if value.__class__ in (numpy.ndarray, numpy.memmap):
        return thin(numpy.asarray(value))
    if sharing.is_gpu_array(value):
        return sharing.from_gpu(value)
    raise TypeError(f"{what} is a {type(value).__name__}. Expected an array of numweld's or NumPy's, or one on a GPU.")


def float_type(dtype: Any) -> DType:
    found = numpy.dtype(dtype)
    if found not in FLOATS:
        raise TypeError(f"A packed buffer is float16, float32 or float64, not {found}.")
    return FLOATS[FLOATS.index(found)]


@functools.lru_cache(64)
def table(layout: Layout, staged: tuple[int, ...]) -> table_copy.Table:
    """The kernel's table. It finds the `staged` arrays as dense copies."""
    entries, dense = [], set(staged)
    for place, form in enumerate(layout.forms):
        itemsize = form.dtype.itemsize
        axes = [(form.size, itemsize)] if place in dense else _merged(form)
        entries.append(table_copy.Entry(itemsize, *zip(*axes, strict=True)))
    return table_copy.describe(entries)


def _merged(form: Form) -> list[tuple[int, int]]:
    shape, strides, _ = moves.region(form.shape, form.strides, 0)
    return list(zip(shape, strides, strict=True)) or [(1, form.dtype.itemsize)]
