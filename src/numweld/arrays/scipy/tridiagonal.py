"""A tridiagonal system that is many short ones end to end, as an implicit step along one axis of a grid makes."""

from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.core import residency
from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import library
from numweld.codegen.targets import backend_for

_FEWEST_SYSTEMS = 64  # of the longest one's length; a GPU's thread is about that much slower than a core


def dgtsv(native: Callable[..., Any], dl: Any, d: Any, du: Any, b: Any) -> tuple[Any, ...]:
    given = lower, _, upper, x = [as_array(y) for y in (dl, d, du, b)]
    size = x.size
    if [y.shape for y in given] != [(size - 1,), (size,), (size - 1,), (size,)] or any(y.dtype != float for y in given):
        raise Declined("its arrays are not the float64 vectors of one system")
    device: Any = residency.device_of(given)

    def solve(xp: Any, *arrays: Any) -> list[Any]:
        *system, ends = arrays
        copies = [y.copy() for y in system]
        bounds = xp.concatenate([xp.zeros(1, ends.dtype), ends + 1, xp.full(1, size, ends.dtype)])
        if _FEWEST_SYSTEMS * int(xp.diff(bounds).max()) > size:
            return []
        backend_for(device).solve_tridiagonal(*copies, bounds)  # type: ignore[call-arg]
        return copies

    (ends,) = numpy.nonzero(numpy.equal(lower, 0) & numpy.equal(upper, 0))
    found = library.call_now("dgtsv", solve, device, *given, ends) if ends.size else ()
    if not found:
        raise Declined("it does not fall apart into many short systems")
    if not (numpy.isfinite(found[1]) & numpy.isfinite(found[3])).all():
        raise Declined("it is singular or not finite, which LAPACK reports or spreads in its own way")
    return *found, 0


def solve_banded(native: Callable[..., Any], l_and_u: Any, ab: Any, b: Any, check_finite: Any = True) -> Array:
    bands = as_array(ab)
    if l_and_u.__class__ not in (tuple, list) or list(l_and_u) != [1, 1] or bands.ndim != 2 or len(bands) != 3:
        raise Declined("it is not tridiagonal")
    if check_finite and not numpy.isfinite(bands).all():
        raise Declined("SciPy refuses a matrix that is not finite")
    return dgtsv(native, bands[2, :-1], bands[1], bands[0, 1:], b)[3]
