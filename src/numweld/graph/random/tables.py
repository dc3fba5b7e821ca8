"""The tables of NumPy's ziggurats and of the C library's `log` and `exp`, read from the installed binaries.

Their last bits depend on how their authors rounded, so they cannot be derived. They can be estimated, though, and
the estimate finds the table in the file.
"""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy

Floats = tuple[float, ...]
NORMAL_TAIL, EXPONENTIAL_TAIL = 3.6541528853610088, 7.6971174701310497  # where each ziggurat's tail starts
_LAYERS = 256
_ANY = math.nan


class Ziggurat(NamedTuple):
    """For each layer: the step between its values, the count of steps wholly under the curve, and its lower edge."""

    steps: Floats
    inside: Floats
    heights: Floats


class Logarithm(NamedTuple):
    ln2: Floats  # in two parts
    series: Floats  # of log(1 + r), from its term in r²
    series_near_one: Floats
    inverses: Floats  # of the centres of 128 intervals
    logarithms: Floats


class Exponential(NamedTuple):
    minus_step: Floats  # -ln(2) / 128, in two parts
    series: Floats  # of exp(r), from its term in r²
    powers: Floats  # of 2 ** (1 / 128)
    errors: Floats  # in those powers, relative


@functools.cache
def normal() -> Ziggurat:
    area = math.sqrt(math.pi / 2) * math.erfc(NORMAL_TAIL / math.sqrt(2))
    return _ziggurat(lambda x: math.exp(-x * x / 2), lambda y: math.sqrt(-2 * math.log(y)), NORMAL_TAIL, area, 52)


@functools.cache
def exponential() -> Ziggurat:
    return _ziggurat(lambda x: math.exp(-x), lambda y: -math.log(y), EXPONENTIAL_TAIL, math.exp(-EXPONENTIAL_TAIL), 53)


def _ziggurat(
    density: Callable[[float], float], inverse: Callable[[float], float], tail: float, tail_area: float, bits: int
) -> Ziggurat:
    """Marsaglia and Tsang's layers of equal area. Layer 0 is the base, with the tail, and layer 1 is the top."""
    area, widths = tail * density(tail) + tail_area, [tail]
    while len(widths) < _LAYERS - 1:
        widths.insert(0, inverse(area / widths[0] + density(widths[0])))
    heights, above = [1, *map(density, widths)], [tail, 0, *widths[:-1]]
    widths.insert(0, area / density(tail))
    file = numpy.random._generator.__file__
    return Ziggurat(
        _find(file, [width / 2**bits for width in widths], 1e-8),
        _find(file, [narrow / width * 2**bits for narrow, width in zip(above, widths, strict=True)], 1e-8, "uint64"),
        _find(file, heights, 1e-8),
    )


@functools.cache
def log() -> Logarithm:
    series = [(-1) ** (k + 1) / k for k in range(2, 13)]
    centres = [(88.5 + i / 2 - 0.25) / 128 if i < 80 else (48.5 + i) / 128 for i in range(128)]
    table = [estimate for centre in centres for estimate in (1 / centre, _ANY)]
    found = _find(_c_library(), [math.log(2), _ANY, *series[:5], *series, *table], 0.05)
    return Logarithm(found[:2], found[2:7], found[7:18], found[18::2], found[19::2])


@functools.cache
def exp() -> Exponential:
    found = _find(_c_library(), [-math.log(2) / 128, _ANY, 1 / 2, 1 / 6, 1 / 24, 1 / 120], 1e-4)
    # The library stores each power with its index subtracted from its leading bits.
    index = numpy.arange(128) << 45
    stored = ((2 ** (numpy.arange(128) / 128)).view("int64") - index).view(float)
    table = _find(_c_library(), [estimate for power in stored.tolist() for estimate in (_ANY, power)], 1e-12)
    powers = (numpy.array(table[1::2]).view("int64") + index).view(float)
    return Exponential(found[:2], found[2:], tuple(powers.tolist()), table[::2])


def _c_library() -> str:
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "/" in line and Path(line).name.startswith(("libm.so", "libm-2")):
            return line[line.index("/") :]
    raise LookupError("glibc's mathematics library is not loaded")


def _find(file: str, estimates: Sequence[float], tolerance: float, dtype: str = "float64") -> Floats:
    """The first run of numbers in a file that are all near their estimates."""
    content, wanted = Path(file).read_bytes(), numpy.array(estimates)
    numbers = numpy.frombuffer(content, dtype, len(content) // 8)
    known = numpy.flatnonzero(wanted == wanted)
    margins = tolerance * abs(wanted[known])
    least, most = wanted[known] - margins, wanted[known] + margins
    with numpy.errstate(all="ignore"):
        firsts = numbers[known[0] : len(numbers) - len(wanted) + known[0] + 1]
        for start in numpy.flatnonzero((least[0] <= firsts) & (firsts <= most[0])):
            run = numbers[start : start + len(wanted)]
            if ((least <= run[known]) & (run[known] <= most)).all():
                return tuple(run.astype(float).tolist())
    raise LookupError(f"{file} does not have the expected table")
