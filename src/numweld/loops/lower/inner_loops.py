"""Calls NumPy's own inner loops, the C functions behind its ufuncs, where only they have the exact bits."""

import ctypes
import functools
from collections.abc import Sequence

import numpy

from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import DTYPE, Unsupported


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, which is part of NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
        ("ntypes", ctypes.c_int),
    )


@functools.cache
def _find(ufunc: numpy.ufunc, types: tuple[type, ...]) -> tuple[int, int]:
    codes = "".join(DTYPE[kind].char for kind in types)
    signature, fields = f"{codes[:-1]}->{codes[-1]}", _Ufunc.from_address(id(ufunc))
    if signature in ufunc.types and (fields.nin, fields.ntypes) == (ufunc.nin, ufunc.ntypes) and fields.functions:
        number = ufunc.types.index(signature)
        if function := fields.functions[number]:
            return function, fields.data[number] if fields.data else 0
    raise Unsupported(f"NumPy does not share its loop for `{ufunc.__name__}`")


def call(
    out: Emitter,
    ufunc: numpy.ufunc,
    operands: Sequence[tuple[type, str]],
    extents: Sequence[str | int],
    strides: Sequence[str | int],
) -> None:
    """Each operand, the result last, is the type of its elements and the address of the first."""
    types = tuple(kind for kind, _ in operands)
    function, data = (out.address((ufunc, types, k), address) for k, address in enumerate(_find(ufunc, types)))
    pointers = _table(out, "ptr", [pointer for _, pointer in operands])
    counts, steps = _table(out, "i64", extents), _table(out, "i64", strides)
    out.do(f"call void {function}(ptr {pointers}, ptr {counts}, ptr {steps}, ptr {data})")


def cell(out: Emitter) -> str:
    """Room for one element. NumPy takes operands that touch for overlapping, and would choose another loop."""
    return out.local("[64 x i8]")


def _table(out: Emitter, kind: str, words: Sequence[str | int]) -> str:
    table = out.local(f"[{len(words)} x {kind}]")
    for number, word in enumerate(words):
        out.store(word, out.offset(table, 8 * number), kind)
    return table
