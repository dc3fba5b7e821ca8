"""Reduces an array to a few kilobytes, which are enough to tell whether another run's array differs from it."""

import zlib
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

_KEPT = 256  # elements of an array, and blocks of a larger one


class Summary(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    sample: NDArray[Any]  # evenly spaced elements; all of a small array
    checksum: int = 0  # of what must be exact: integers, and the places of infinities and NaNs
    sums: Any = None  # by block, weighted by place so that a change of order shows
    magnitudes: Any = None  # the same sums, of absolute values


def summarise(x: NDArray[Any]) -> Summary:
    """`x` holds numbers or booleans."""
    flat = x.ravel()
    summary = Summary(x.dtype.name, x.shape, flat[:: _spacing(x.size)].copy())
    if x.size <= _KEPT:
        return summary
    if x.dtype.kind not in "fc":
        return summary._replace(checksum=zlib.crc32(flat.data))
    finite, starts = numpy.isfinite(flat), numpy.arange(0, x.size, _spacing(x.size))
    with numpy.errstate(all="ignore"):
        weighted = numpy.where(finite, flat, 0) * numpy.linspace(0.5, 1, x.size)
        sums, magnitudes = numpy.add.reduceat(weighted, starts), numpy.add.reduceat(abs(weighted), starts)
    others = flat[~finite]
    exact = finite.tobytes() + numpy.isnan(others).tobytes() + (others.real > 0).tobytes()
    return summary._replace(checksum=zlib.crc32(exact), sums=sums, magnitudes=magnitudes)


def difference(name: str, ours: Summary, theirs: Summary, rtol: float, atol: float) -> str | None:
    """How the variable `name` differs, in words, or None."""
    for fact in ("shape", "dtype"):
        if (a := getattr(ours, fact)) != (b := getattr(theirs, fact)):
            return f"{name} has {fact} {a} on numweld, {b} on NumPy"
    spacing = _spacing(int(numpy.prod(ours.shape)))
    with numpy.errstate(all="ignore"):
        if ours.sample.dtype.kind in "fc":
            wrong = ~numpy.isclose(ours.sample, theirs.sample, rtol, atol, equal_nan=True)
        else:
            wrong = ours.sample != theirs.sample
        is_off = ours.sums is not None and any(abs(ours.sums - theirs.sums) > atol * spacing + rtol * theirs.magnitudes)
    # An element near zero may differ by rounding alone. Among many there always is one, so there the sums decide.
    if not (is_off or ours.checksum != theirs.checksum or (ours.sums is None and wrong.any())):
        return None
    if not wrong.any():
        return f"some elements of {name} differ"
    first = int(wrong.argmax())
    index = ", ".join(map(str, numpy.unravel_index(first * spacing, ours.shape)))
    return (
        f"{name}{f'[{index}]' if index else ''} is {ours.sample[first]!s} on numweld, {theirs.sample[first]!s} on NumPy"
    )


def _spacing(size: int) -> int:
    return max(1, -(-size // _KEPT))
