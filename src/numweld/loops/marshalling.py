"""Puts Python's values into a compiled loop's state, and makes Python's values of what the loop leaves there."""

import ctypes
import struct
from typing import Any

import numpy

from numweld.codegen.llvm.loop_support import BLOCK_HEADER
from numweld.loops import arrays
from numweld.loops.lower.values import DTYPE, KIND, ArrayType, GroupType, Type
from numweld.loops.lower.variables import placed
from numweld.loops.sequences import Combined
from numweld.runtime.host_memory import address_of, bytes_at

_CODES = {"l": "q", "L": "Q", "F": "ff", "D": "dd"}
_FORMATS = {kind: struct.Struct("=" + _CODES.get(dtype.char, dtype.char)) for kind, dtype in DTYPE.items()}
_WORDS = [struct.Struct(f"={3 + 2 * axes}q") for axes in range(33)]
_FIRST_ADDRESS = 4096
_ALL_MEMORY = bytes_at(_FIRST_ADDRESS, 1 << 56, None)


class Unreachable(Exception):
    """A value cannot be given to machine code now. The message says why."""


class Marshal:
    """For one run. It holds the memory of the arrays that it has put in, which are numbered from 1."""

    def __init__(self, makes_ours: bool = False) -> None:
        self._given: list[tuple[Any, Any]] = []
        self._made: dict[Any, Any] = {}  # so that variables which hold the same array get the same object
        self._blocks: dict[int, tuple[Any, Any]] = {}
        self._makes_ours = makes_ours
        self.growing: list[list[Any]] = []  # the target of each append

    def put(self, state: Any, offset: int, kind: Type, value: Any) -> None:
        if type(kind) is ArrayType:
            if (host := arrays.borrow(value)) is None:
                raise Unreachable("an array is unaligned, or cannot leave its GPU")
            self._given.append((value, host))
            self._makes_ours |= host is not value
            _WORDS[host.ndim].pack_into(
                state, offset, len(self._given), 1, address_of(host), *host.shape, *host.strides
            )
        elif type(kind) is GroupType:
            parts = (value.start, value.stop, value.step) if kind.kind == "range" else getattr(value, "parts", value)
            if type(value) is list and any(value is other for other in self.growing):
                raise Unreachable("it reads a list that it appends to")
            for (item, at), part in zip(placed(kind, offset), parts, strict=True):
                self.put(state, at, item, part)
        elif KIND[kind] == "c":
            _FORMATS[kind].pack_into(state, offset, value.real, value.imag)
        else:
            _FORMATS[kind].pack_into(state, offset, value)

    def take_all(self, state: Any, places: dict[str, tuple[int, Type]]) -> dict[str, Any]:
        """The variables at these offsets. Arrays that the loop made are copied out of its arena."""
        for offset, kind in places.values():
            if type(kind) is ArrayType or (type(kind) is GroupType and kind.kind != "range"):
                take(state, offset, kind, self._find_block)
        array = self._array
        return {name: take(state, offset, kind, array) for name, (offset, kind) in places.items()}

    def _find_block(self, kind: ArrayType, owner: int, identity: int, data: int, shape: Any, strides: Any) -> None:
        """Copy a new array that is held whole, so that its views can be views of the copy."""
        if identity == 1 and owner > len(self._given) and owner not in self._blocks:
            self._copy_block(owner, arrays.over(data, shape, strides, kind.element))

    def _copy_block(self, owner: int, elements: Any) -> None:
        whole = arrays.adopt(elements.copy()) if self._makes_ours else elements.copy()
        self._blocks[owner] = whole, arrays.borrow(whole)

    def _array(self, kind: ArrayType, owner: int, identity: int, data: int, shape: Any, strides: Any) -> Any:
        if owner <= len(self._given):
            whole, host = self._given[owner - 1]
        else:
            if owner not in self._blocks:  # only views of it are left
                capacity, itemsize = ctypes.c_int64.from_address(owner + 8).value, DTYPE[kind.element].itemsize
                block = arrays.over(owner + BLOCK_HEADER, (capacity // itemsize,), (itemsize,), kind.element)
                self._copy_block(owner, block)
            whole, host = self._blocks[owner]
            data += address_of(host) - owner - BLOCK_HEADER
        if identity == 1:
            return whole
        key = kind, identity, data, shape, strides
        if key not in self._made:
            part = arrays.over(data, shape, strides, kind.element, host)
            part.flags.writeable = kind.writeable
            self._made[key] = arrays.view_like(whole, host, part)
        return self._made[key]


def take(state: Any, offset: int, kind: Type, array: Any) -> Any:
    """`array` makes an array from its type and its words."""
    if type(kind) is ArrayType:
        count = len(kind.axes)
        words = _WORDS[count].unpack_from(state, offset)
        return array(kind, *words[:3], words[3 : 3 + count], words[3 + count :])
    if type(kind) is not GroupType:
        fields = _FORMATS[kind].unpack_from(state, offset)
        return kind(complex(*fields) if len(fields) == 2 else fields[0])
    parts = [take(state, at, item, array) for item, at in placed(kind, offset)]
    if kind.kind in ("tuple", "list"):
        return tuple(parts) if kind.kind == "tuple" else parts
    return range(*parts) if kind.kind == "range" else Combined(kind.kind, tuple(parts))


def raw_array(
    kind: ArrayType, owner: int, identity: int, data: int, shape: Any, strides: Any
) -> numpy.ndarray[Any, Any]:
    """An array for the length of a call. It takes a tenth of the time of `arrays.over`, since it has no owner."""
    return numpy.ndarray(shape, kind.element, _ALL_MEMORY, data - _FIRST_ADDRESS, strides)
