"""Linear algebra, by the device's library.

Most of it runs at the call, since whether NumPy would raise `LinAlgError` depends on the values.
"""

import functools
from typing import Any

import numpy

from numweld.arrays.core import layouts, values
from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import library, policy
from numweld.arrays.dispatch.registry import GPU_LIBRARY, implements


def _checked(name: str, options: dict[str, Any], xp: Any, *operands: Any) -> Any:
    """CuPy fails silently unless it is told to raise, and some of its batched routines do even then."""
    if xp is numpy:
        return getattr(numpy.linalg, name)(*operands, **options)
    import cupyx

    with cupyx.errstate(linalg="raise"):
        result = getattr(xp.linalg, name)(*operands, **options)
    if name in ("solve", "inv", "cholesky") and not xp.isfinite(result).all():
        raise numpy.linalg.LinAlgError(name)
    return result


def solve_with(name: str, *operands: Any, **options: Any) -> Any:
    """NumPy works in double precision whatever it is given, and rounds the result."""
    arrays = [as_array(x) for x in operands]
    device = policy.device_for(arrays, max(x.size for x in arrays))
    first = arrays[0]
    if first.ndim < 2 or not all(x.size for x in arrays):
        raise Declined("an operand is empty, or is not a matrix")
    if name not in ("svd", "qr") and first.shape[-1] != first.shape[-2]:
        raise Declined("the matrix is not square")
    units = [numpy.eye(1, dtype=x.dtype) for x in arrays]
    sample = ask_numpy(getattr(numpy.linalg, name), *units, **options)
    if not all(numpy.isfinite(x).all() for x in arrays if x.dtype.kind in "fc"):
        raise Declined("an operand has an infinity or a NaN, for which the libraries differ")
    wide = complex if any(x.dtype.kind == "c" for x in arrays) else float
    result = library.call_now(
        f"linalg.{name}",
        functools.partial(_checked, name, options),
        device,
        *[x.astype(wide, copy=False) for x in arrays],
    )

    def rounded(x: Any, like: Any) -> Any:
        if not isinstance(x, Array):
            return like.dtype.type(x)
        return (
            values.copied(x, layouts.dense(x.shape, like.dtype), device) if x.ndim else like.dtype.type(values.peek(x))
        )

    return type(sample)(*map(rounded, result, sample)) if isinstance(sample, tuple) else rounded(result, sample)


def _register_of_one_matrix(name: str) -> None:
    @implements(getattr(numpy.linalg, name), runs=GPU_LIBRARY)
    def of_one_matrix(a: Any) -> Any:
        return solve_with(name, a)


for _name in ("inv", "cholesky", "det", "slogdet", "eigvalsh"):
    _register_of_one_matrix(_name)


@implements(numpy.linalg.solve, runs=GPU_LIBRARY)
def solve(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if a.ndim < 2 or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise Declined("the operands' shapes do not fit")
    columns = b[:, None] if b.ndim == 1 else b
    batch = ask_numpy(numpy.broadcast_shapes, a.shape[:-2], columns.shape[:-2])
    result = solve_with("solve", *[numpy.broadcast_to(x, batch + x.shape[-2:]) for x in (a, columns)])
    return result[..., 0].copy() if b.ndim == 1 else result


@implements(numpy.linalg.svdvals, runs=GPU_LIBRARY)
def svdvals(x: Any, /) -> Any:
    return solve_with("svd", x, compute_uv=False)
