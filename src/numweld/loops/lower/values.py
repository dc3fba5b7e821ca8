"""The types that compiled loops know, and the values that stand for Python's objects while a loop is lowered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy

from numweld.loops.references import Reference
from numweld.loops.sites import TOO_LARGE

PYTHONS: tuple[type, ...] = bool, int, float, complex
CLASS_OF: dict[Any, type] = {numpy.dtype(code): numpy.dtype(code).type for code in "?bhilBHILfdFD"}
DTYPE: dict[type, numpy.dtype[Any]] = {kind: numpy.dtype(kind) for kind in (*PYTHONS, *CLASS_OF.values())}
KIND = {kind: dtype.kind for kind, dtype in DTYPE.items()}
SIZE = {kind: dtype.itemsize for kind, dtype in DTYPE.items()}
_SPELLINGS = {"b1": "i1", "f4": "float", "f8": "double", "c8": "<2 x float>", "c16": "<2 x double>"}
LLVM = {kind: _SPELLINGS.get(dtype.str[1:], f"i{8 * dtype.itemsize}") for kind, dtype in DTYPE.items()}

# What is known of an axis: its elements are adjacent, it has only one, or neither.
UNIT, SINGLE, STRIDED = "u", "1", "s"


class Unsupported(Exception):
    """Python must run this statement. The message says why, for the profile."""

    culprit: tuple[str, int] | None = None


class TooLarge(Unsupported):
    """A statement on large arrays belongs to the recorder."""

    def __init__(self) -> None:
        super().__init__(TOO_LARGE)


class ArrayType(NamedTuple):
    element: type
    axes: str
    writeable: bool = True


class GroupType(NamedTuple):
    kind: str  # tuple, list, range, or a kind of `sequences.Combined`
    items: tuple[Any, ...]


Type = Any  # a scalar's class, an `ArrayType` or a `GroupType`


@dataclass(frozen=True)
class Scalar:
    """`unchecked` lists the operations behind it, as (a, b, result), that may have had a floating-point error.

    An infinity or a NaN survives sums and products, so one test at the end of a chain serves for all of it.
    """

    type: type
    register: str
    constant: Any = None
    unchecked: tuple[tuple["Scalar", "Scalar", "Scalar"], ...] = ()


@dataclass(frozen=True)
class View:
    """An array in memory. `owner` is the address of a block in the arena, or the number of an array given at entry."""

    type: ArrayType
    owner: str
    identity: str  # 1 for the owner's own object. A view has 0, until `settled` gives it a number of its own.
    data: str
    shape: tuple[str, ...]
    strides: tuple[str, ...]
    sizes: tuple[int, ...]  # guesses at the extents, to tell large statements before any array is moved

    @property
    def element(self) -> Any:
        return self.type.element

    @property
    def axes(self) -> str:
        return self.type.axes


@dataclass(frozen=True)
class Formula:
    """An elementwise result that is not in memory yet. `at` emits the code for one element."""

    element: type
    axes: str
    shape: tuple[str, ...]
    sizes: tuple[int, ...]
    at: Callable[[Sequence[str]], Scalar]
    operands: tuple[View, ...]


@dataclass(frozen=True)
class Group:
    kind: str
    items: tuple["Value", ...]


@dataclass(frozen=True)
class Known:
    """An object that exists only while lowering: a module, a function, None, or an instance with attributes."""

    value: Any
    reference: Reference | None = field(default=None)


@dataclass(frozen=True)
class Choice:
    """A value whose type is known only at run time. `tag` says which of the options it is."""

    tag: str
    options: tuple[tuple[int, "Value"], ...]


Value = Scalar | View | Formula | Group | Known | Choice
Elements = View | Formula


def type_of(value: Value) -> Type:
    if isinstance(value, Scalar | View):
        return value.type
    if isinstance(value, Group):
        return GroupType(value.kind, tuple(map(type_of, value.items)))
    raise Unsupported(f"a variable would hold {described(value)}")


def described(value: Value) -> str:
    if isinstance(value, View | Formula):
        return "an array"
    if isinstance(value, Group):
        return f"a {value.kind}"
    if isinstance(value, Choice):
        return "a value whose type varies"
    name = (value.type if isinstance(value, Scalar) else type(value.value)).__name__
    return "None" if name == "NoneType" else f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def width(kind: Type) -> int:
    """The bytes that it takes in the state."""
    if isinstance(kind, ArrayType):
        return 8 * (3 + 2 * len(kind.axes))
    return sum(map(width, kind.items)) if isinstance(kind, GroupType) else max(8, SIZE[kind])
