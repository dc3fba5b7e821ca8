"""Symbolic flat indices with known bounds, so that most divisions simplify away when a view is resolved."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple


class Atom(NamedTuple):
    """`axis` number `inner`, of extent `n`; the `div` or `mod` of an Index by `n`; or an Index `within` [0, n).

    `within` is an assumed bound and emits no code: where it does not hold, the indexed value is unused.
    """

    kind: str
    inner: Any
    n: int
    low: int
    high: int
    axes: int  # a bit for each axis that it depends on


class Index(NamedTuple):
    terms: tuple[tuple[Atom, int], ...]
    offset: int
    low: int
    high: int
    axes: int


# Requests a split of an axis into an outer one and an inner one of the given extent. It raises to accept.
Splitter = Callable[[int, int], None]


def constant(offset: int) -> Index:
    return Index((), offset, offset, offset, 0)


ZERO = constant(0)


def axis(number: int, extent: int) -> Index:
    return _of(Atom("axis", number, extent, 0, extent - 1, 1 << number)) if extent > 1 else ZERO


def combine(parts: Iterable[tuple[Index, int]], offset: int = 0) -> Index:
    """The sum of each index times its factor, plus `offset`."""
    factors: dict[Atom, int] = {}
    for index, factor in parts:
        offset += index.offset * factor
        for atom, own in index.terms:
            factors[atom] = factors.get(atom, 0) + own * factor
    return _from_terms(factors.items(), offset)


def shifted(index: Index, by: int) -> Index:
    return Index(index.terms, index.offset + by, index.low + by, index.high + by, index.axes)


def ravel(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    return combine((index, math.prod(shape[k + 1 :])) for k, index in enumerate(indices))


def unravel(index: Index, shape: Sequence[int], split: Splitter | None) -> list[Index]:
    found = []
    for extent in shape[:0:-1]:
        index, rest = divide(index, extent, split)
        found.append(rest)
    return [index, *found[::-1]][: len(shape)]


def within(index: Index, n: int) -> Index:
    if index.low >= 0 and index.high < n:
        return index
    low, high = max(index.low, 0), min(index.high, n - 1)
    return constant(min(low, n - 1)) if low >= high else _of(Atom("within", index, n, low, high, index.axes))


def divide(index: Index, n: int, split: Splitter | None = None) -> tuple[Index, Index]:
    """Floor quotient and remainder."""
    if n == 1:
        return index, ZERO
    whole, rest = _separate(index, n, lambda factor: 0 if factor % n else factor // n)
    if rest.high >= n and any(factor > n for _, factor in rest.terms):  # a diagonal
        whole, rest = _separate(index, n, lambda factor: factor // n if factor > 0 or factor % n == 0 else 0)
    if rest.high < n:
        return whole, rest
    for atom, factor in rest.terms if split else ():
        inner = n // abs(factor)
        if split and atom.kind == "axis" and n % factor == 0 and inner < atom.n and atom.n % inner == 0:
            split(atom.inner, inner)
    for step in sorted({math.gcd(factor, n) for _, factor in rest.terms} - {1}, reverse=True):
        coarse, fine = _separate(rest, step, lambda factor, step=step: 0 if factor % step else factor // step)  # type: ignore[misc]
        if fine.high < step:
            quotient, remainder = divide(coarse, n // step)
            return combine([(whole, 1), (quotient, 1)]), combine([(remainder, step), (fine, 1)])
    quotient = _of(Atom("div", rest, n, 0, rest.high // n, rest.axes))
    (atom, factor), *others = rest.terms
    if not others and factor == 1 and atom.kind == "mod" and atom.n == n:  # a roll of a roll
        return combine([(whole, 1), (quotient, 1)]), divide(shifted(atom.inner, rest.offset), n)[1]
    return combine([(whole, 1), (quotient, 1)]), _of(Atom("mod", rest, n, 0, n - 1, rest.axes))


def substitute(index: Index, position: Callable[[int, int], Index]) -> Index:
    """`index` with each axis replaced by its `position`, and with every `within` removed."""
    parts = []
    for atom, factor in index.terms:
        if atom.kind == "axis":
            parts.append((position(atom.inner, atom.n), factor))
        else:
            inner = substitute(atom.inner, position)
            parts.append((inner if atom.kind == "within" else divide(inner, atom.n)[atom.kind == "mod"], factor))
    return combine(parts, index.offset)


@functools.lru_cache(1 << 12)
def unbounded(index: Index) -> Index:
    """`index` with every `within` removed."""
    return substitute(index, axis)


def is_one_to_one(index: Index, size: int) -> bool:
    """Whether the axes in `index` take it to each of [0, size) exactly once."""
    reach = 1
    for atom, factor in sorted(index.terms, key=lambda term: abs(term[1])):
        if atom.kind != "axis" or abs(factor) != reach:
            return False
        reach *= atom.n
    return reach == size and index.low == 0


def _separate(index: Index, n: int, multiples: Callable[[int], int]) -> tuple[Index, Index]:
    """`whole` and `rest` with index = whole * n + rest, and the least value of `rest` in [0, n)."""
    taken = [(atom, factor, multiples(factor)) for atom, factor in index.terms]
    rest = _from_terms(((atom, factor - times * n) for atom, factor, times in taken), index.offset)
    carry = rest.low // n
    return _from_terms(((atom, times) for atom, _, times in taken), carry), shifted(rest, -carry * n)


def _of(atom: Atom) -> Index:
    return Index(((atom, 1),), 0, atom.low, atom.high, atom.axes)


def _from_terms(terms: Iterable[tuple[Atom, int]], offset: int) -> Index:
    kept = tuple(sorted([term for term in terms if term[1]]))
    low = high = offset
    axes = 0
    for atom, factor in kept:
        low += factor * (atom.low if factor > 0 else atom.high)
        high += factor * (atom.high if factor > 0 else atom.low)
        axes |= atom.axes
    return Index(kept, offset, low, high, axes)
