"""A sparse matrix times a vector, and conjugate gradients, as fused gathers and sums.

cuSPARSE's product may give other bits on each run, so it is not used. SciPy's matrix stays on the host, where anything
may change it unseen, so each call sends it to the device again.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy

from numweld.arrays.core import residency, values
from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined, fusable
from numweld.arrays.core.notes import note_bounds
from numweld.arrays.core.ownership import as_array
from numweld.arrays.functions import creation, segments
from numweld.arrays.indexing.bounds import bounds
from numweld.runtime.device import Device, DType

_MOST_PADDING = 3  # times the stored entries


def product(matrix: Any, vector: Any) -> Array:
    x = as_array(vector)
    if matrix.ndim != 2 or x.shape not in ((matrix.shape[1],), (matrix.shape[1], 1)):
        raise Declined("it does not multiply a matrix by a vector of its width")
    dtype = _common_dtype(matrix, x, "fdFD")
    result = _multiplier(matrix, dtype, residency.home_of(x))(x.reshape(-1).astype(dtype, copy=False))
    return result if x.ndim == 1 else result[:, None]


def _common_dtype(matrix: Any, x: Array, allowed: str) -> DType:
    dtype = numpy.result_type(fusable(matrix.dtype), x.dtype)
    if dtype.char not in allowed or x.dtype.char not in allowed:
        raise Declined("its vector is not of single or double precision")
    return dtype


def _multiplier(matrix: Any, dtype: DType, device: Device) -> Callable[[Any], Any]:
    """Send a CSR matrix to the device, and return the function that multiplies by it."""
    count = int(matrix.nnz)
    if not count:
        raise Declined("the matrix has no entries")
    parts = matrix.data[:count], matrix.indices[:count], matrix.indptr
    entries, columns, ends = (values.upload(numpy.asarray(part), device) for part in parts)
    entries, starts, zero = entries.astype(dtype, copy=False), ends[:-1].astype("int64"), dtype.type(0)
    lengths = ends[1:] - starts
    (least, most), width = bounds(columns), int(lengths.max())
    if least < 0 or most >= matrix.shape[1]:
        raise Declined("a column of the matrix is out of bounds")
    starts = starts.clip(0, count - 1)
    if width * len(starts) > _MOST_PADDING * count:
        if dtype.kind == "c":
            raise Declined("the matrix is complex, and its rows are of very different lengths")
        nonempty = lengths.clip(1, None)
        return lambda x: numpy.where(
            lengths > 0, segments.reduced(numpy.add, entries * x[columns], starts, nonempty), zero
        )
    # Rows are padded to one length, and lie across memory so that neighbouring threads read neighbouring entries.
    steps = creation.positions(width, device)[:, None]
    places = (starts + steps).clip(0, count - 1)
    note_bounds(places, 0, count - 1)
    entries, columns = entries[places], columns[places]
    note_bounds(columns, least, most)
    return lambda x: numpy.where(steps < lengths, entries * x[columns], zero).sum(axis=0)


def conjugate_gradient(
    native: Callable[..., Any], A: Any, b: Any, x0: Any = None, rtol: Any = 1e-5, atol: Any = 0.0, maxiter: Any = None
) -> tuple[Array, int]:
    """Hestenes and Stiefel's iteration, with SciPy's test for stopping."""
    rhs: Any = as_array(b)
    if type(A).__module__.partition("._")[0] != "scipy.sparse" or not sys.modules["scipy.sparse"].issparse(A):
        raise Declined("its matrix is not one of SciPy's sparse ones")
    if rhs.ndim != 1 or A.shape != (rhs.size, rhs.size) or (x0 is not None and as_array(x0).shape != rhs.shape):
        raise Declined("its shapes are not those of a square matrix and vectors")
    limit = 10 * rhs.size if maxiter is None else maxiter
    if not all(isinstance(x, int | float) and x >= 0 for x in (rtol, atol)) or type(limit) is not int or limit < 1:
        raise Declined("a tolerance or `maxiter` is not a plain positive number")
    dtype = _common_dtype(A, rhs, "fd")
    if A.dtype.kind != "f" and dtype.char != "d":
        raise Declined("SciPy has its own rule for an integer matrix and a float32 vector")
    rhs = rhs.astype(dtype, copy=False)
    if not 0 < (length := float(numpy.sqrt(rhs @ rhs))) < numpy.inf or (
        x0 is not None and as_array(x0).dtype.kind == "c"
    ):
        raise Declined("its right-hand side is zero or not finite, or its first guess is complex")
    times, enough = _multiplier(A.tocsr(), dtype, residency.home_of(rhs)), max(atol, rtol * length)
    x: Any = numpy.zeros_like(rhs) if x0 is None else as_array(x0).astype(dtype)
    direction = residual = rhs if x0 is None else rhs - times(x)
    square = residual @ residual
    for _ in range(limit):
        if numpy.sqrt(square) < enough:
            return x, 0
        image = times(direction)
        step = square / (direction @ image)
        x, residual = x + step * direction, residual - step * image
        values.compute([x, residual])
        earlier, square = square, residual @ residual
        direction = residual + square / earlier * direction
    return x, limit
