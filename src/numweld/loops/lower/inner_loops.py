"""Calls NumPy's own inner loops, the C functions behind its ufuncs, where only they have the exact bits."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy

from numweld.loops.lower.emitter import Emitter
from numweld.loops.lower.values import DTYPE, Unsupported

_LOOP = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 4)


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


@functools.cache
def strides_for_scalars(ufunc: numpy.ufunc, types: tuple[type, ...]) -> list[int]:
    """Versions of NumPy pass different strides for scalars, and a few loops round by them. So both are tried."""
    function, data = _find(ufunc, types)
    loop, cells = _LOOP(function), numpy.zeros((len(types), 64), numpy.uint8)
    operands: list[Any] = [cell.view(kind) for cell, kind in zip(cells, types, strict=True)]
    pointers, count = numpy.array([x.ctypes.data for x in operands], numpy.uintp), numpy.ones(1, numpy.intp)

    def agrees(strides: list[int], number: int) -> bool:
        for place, x in enumerate(operands[:-1], 1):
            sample = complex(math.sqrt(number + place) / 3, math.cos(number * place))
            x[0] = sample if x.dtype.kind == "c" else sample.real
        steps = numpy.array(strides, numpy.intp)
        loop(pointers.ctypes.data, count.ctypes.data, steps.ctypes.data, data)
        return bool(ufunc(*(x[0] for x in operands[:-1])).tobytes() == operands[-1][0].tobytes())

    with numpy.errstate(all="ignore"):
        for last in DTYPE[types[-1]].itemsize, 0:
            if all(agrees([*[0] * ufunc.nin, last], number) for number in range(32)):
                return [*[0] * ufunc.nin, last]
    raise Unsupported(f"NumPy has another way to compute `{ufunc.__name__}` of scalars")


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
