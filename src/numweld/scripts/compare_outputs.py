"""Says whether two runs printed the same words, and the same numbers within a tolerance."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

# A word includes its digits, so "float64" is not a number. Spaces are skipped, since NumPy's padding varies.
_TOKEN = re.compile(r"(?P<number>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?:nan|inf)(?=j?\b)))|[^\W\d]\w*|\S")
_ROUNDED_DIGITS = 4  # A number with this many digits may differ by one in the last, from rounding alone.
_SHOWN = 5


class Token(NamedTuple):
    text: str
    line: int
    is_number: bool


class Difference(NamedTuple):
    line: int  # in numweld's output
    numweld: str | None  # None where that output had ended
    numpy: str | None


@dataclass
class OutputDiff:
    numbers: int = 0
    differing: int = 0
    largest_relative_difference: float = 0.0  # among the numbers that agree, and not only by `atol`
    differences: list[Difference] = field(default_factory=list)  # the first few


def compare_outputs(ours: str, theirs: str, rtol: float, atol: float) -> OutputDiff:
    found, line = OutputDiff(), 1
    for a, b in itertools.zip_longest(_tokens(ours), _tokens(theirs)):
        line = a.line if a else line
        if a and b and a.is_number and b.is_number:
            found.numbers += 1
            if (relative := _relative_difference(a.text, b.text, rtol, atol)) is not None:
                found.largest_relative_difference = max(found.largest_relative_difference, relative)
                continue
        elif a and b and a.text == b.text:
            continue
        found.differing += 1
        if len(found.differences) < _SHOWN:
            found.differences.append(Difference(line, a.text if a else None, b.text if b else None))
        if not (a and b and a.is_number == b.is_number):  # The outputs no longer line up, so stop comparing.
            break
    return found


def _tokens(output: str) -> Iterator[Token]:
    for number, line in enumerate(output.split("\n"), 1):
        for match in _TOKEN.finditer(line):
            yield Token(match[0], number, match["number"] is not None)


def _relative_difference(a: str, b: str, rtol: float, atol: float) -> float | None:
    """None if they disagree. Two integers must be equal, as must infinities."""
    if a == b or a.lstrip("+-") == b.lstrip("+-") in ("nan", "0"):
        return 0.0
    if a.lstrip("+-").isdigit() and b.lstrip("+-").isdigit():
        return None
    x, y = float(a), float(b)
    gap = abs(x - y)
    if not gap < float("inf"):
        return None
    if gap <= atol:
        return 0.0
    allowed = max(atol + rtol * abs(y), 1.001 * min(_last_place(a), _last_place(b)))
    return gap / max(abs(x), abs(y)) if gap <= allowed else None


def _last_place(number: str) -> float:
    digits, _, exponent = number.lower().lstrip("+-").partition("e")
    whole, _, fraction = digits.partition(".")
    if not fraction or len((whole + fraction).lstrip("0")) < _ROUNDED_DIGITS:
        return 0.0
    return float(f"0.{'1'.zfill(len(fraction))}e{exponent or 0}")
