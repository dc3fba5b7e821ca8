"""Linear algebra, by the device's library.

Decompositions whose signs or order are a library's own choice (eig, eigh, svd, qr) are left to NumPy.
"""

from typing import Any

import numpy

from numweld.arrays import forms, library, values
from numweld.arrays.array import Array, Declined
from numweld.arrays.dispatch import implements


def _solve_with(name: str, *operands: Any, **options: Any) -> Any:
    """NumPy works in double precision whatever it is given, and rounds the result."""
    arrays = [values.as_array(x) for x in operands]
    device = values.device_for(arrays, max(x.size for x in arrays))
    first = arrays[0]
    if not library.composes(device) or first.ndim < 2 or not all(x.size for x in arrays):
        raise Declined
    if name != "svd" and first.shape[-1] != first.shape[-2]:
        raise Declined
    units = [numpy.eye(1, dtype=x.dtype) for x in arrays]
    model = values.rehearse(getattr(numpy.linalg, name), *units, **options)
    if not all(numpy.isfinite(x).all() for x in arrays if x.dtype.kind in "fc"):
        raise Declined
    wide = complex if any(x.dtype.kind == "c" for x in arrays) else float
    result = library.call(device, f"linalg.{name}", *[x.astype(wide, copy=False) for x in arrays], **options)

    def rounded(x: Any, like: Any) -> Any:
        if not isinstance(x, Array):
            return like.dtype.type(x)
        return values.copied(x, forms.dense(x.shape, like.dtype), device) if x.ndim else like.dtype.type(values.peek(x))

    return type(model)(*map(rounded, result, model)) if isinstance(model, tuple) else rounded(result, model)


def _register_of_one_matrix(name: str) -> None:
    @implements(getattr(numpy.linalg, name), kind="library")
    def of_one_matrix(a: Any) -> Any:
        return _solve_with(name, a)


for _name in ("inv", "cholesky", "det", "slogdet", "eigvalsh"):
    _register_of_one_matrix(_name)


@implements(numpy.linalg.solve, kind="library")
def solve(a: Any, b: Any) -> Any:
    a, b = values.as_array(a), values.as_array(b)
    if a.ndim < 2 or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise Declined
    columns = b[:, None] if b.ndim == 1 else b
    batch = values.rehearse(numpy.broadcast_shapes, a.shape[:-2], columns.shape[:-2])
    result = _solve_with("solve", *[numpy.broadcast_to(x, batch + x.shape[-2:]) for x in (a, columns)])
    return result[..., 0].copy() if b.ndim == 1 else result


@implements(numpy.linalg.svdvals, kind="library")
def svdvals(x: Any, /) -> Any:
    return _solve_with("svd", x, compute_uv=False)
