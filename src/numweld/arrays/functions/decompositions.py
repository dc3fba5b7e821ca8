"""`eigh`, `svd`, `qr` and least squares, by the GPU's library where that is quicker than NumPy's.

cuSOLVER's QR has LAPACK's signs. Those of eigenvectors and singular vectors are each library's own.
"""

from typing import Any

import numpy

from numweld.arrays.core import values
from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import policy
from numweld.arrays.dispatch.registry import GPU_LIBRARY, function_for, implements
from numweld.arrays.functions.linalg import solve_with

_NARROW, _TINY = 12, 1e-250
_array, _concatenate = function_for(numpy.array), function_for(numpy.concatenate)


def _decompose(name: str, a: Any, **options: Any) -> Any:
    x = as_array(a)
    if reason := policy.why_numpy_decomposes(name, x.shape):
        raise Declined(reason)
    return solve_with(name, x, **options)


@implements(numpy.linalg.eigh, runs=GPU_LIBRARY)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    if UPLO not in ("L", "U", "l", "u"):
        raise Declined("its triangle is not L or U")
    x = as_array(a)
    if (
        x.ndim >= 2 and x.dtype.kind == "c" and x.shape[-1] == x.shape[-2]
    ):  # LAPACK ignores the diagonal's imaginary part
        x = function_for(numpy.where)(function_for(numpy.eye)(x.shape[-1], dtype=bool), x.real, x)
    return _decompose("eigh", x, UPLO=UPLO.upper())


@implements(numpy.linalg.svd, runs=GPU_LIBRARY)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if hermitian:
        raise Declined("NumPy derives it from `eigh`")
    return _decompose("svd", a, full_matrices=bool(full_matrices), compute_uv=bool(compute_uv))


@implements(numpy.linalg.qr, runs=GPU_LIBRARY)
def qr(a: Any, mode: Any = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise Declined("its mode gives LAPACK's own workspace, or is unknown")
    return _decompose("qr", a, mode=mode)


@implements(numpy.linalg.lstsq, runs=GPU_LIBRARY)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    """A tall problem is made small first. The R of [a, b] has the same solution, residuals and singular values."""
    a, b = as_array(a), as_array(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b) or not (a.size and b.size):
        raise Declined("the operands are empty, or their shapes do not fit")
    if rcond is not None and not (isinstance(rcond, (float, numpy.floating)) and 0 < rcond < 1):
        raise Declined("its `rcond` is not between 0 and 1")
    samples = ask_numpy(numpy.linalg.lstsq, numpy.ones((1, 1), a.dtype), numpy.ones(1, b.dtype))
    (m, n), columns, wide = a.shape, b.reshape(len(b), -1), numpy.result_type(samples[0], float)
    rcond = numpy.finfo(float).eps * max(m, n) if rcond is None else float(rcond)
    if is_tall := m >= 2 * (n + columns.shape[1]):
        # The transpose of a C-ordered array is what the library works on.
        joined = _concatenate([x.T.astype(wide, copy=False) for x in (a, columns)]).astype(wide, "C", copy=False)
        r = qr(joined.T, "r") if (r := _by_gram_schmidt(joined)) is None else r
        a, columns = r[:, :n], r[:, n:]
    if is_tall and policy.why_numpy_decomposes("svd", a.shape):
        both = values.peek(r)
        x, residuals, rank, s = numpy.linalg.lstsq(both[:, :n], both[:, n:], rcond)
    else:
        x, residuals, rank, s = _by_svd(a.astype(wide, copy=False), columns.astype(wide, copy=False), rcond)
    x, residuals, s = (
        _array(found, like.dtype, order="C")
        for found, like in zip((x[:, 0] if b.ndim == 1 else x, residuals, s), (*samples[:2], samples[3]), strict=True)
    )
    return x, residuals, samples[2].dtype.type(rank), s


def _by_gram_schmidt(rows: Array) -> Any:
    """An R of `rows.T`, if that is real and narrow, by a few fused passes. None if the library should find it.

    The modified method's R is as accurate as Householder's, and cuSOLVER is slow on a matrix of so few columns.
    """
    count = len(rows)
    if count > _NARROW or rows.dtype != float or policy.why_numpy_decomposes("qr", rows.shape):
        return None
    products = []  # of each row with itself and the later ones, once the earlier ones are projected out
    while len(rows) > 1:
        products.append(found := (rows[:1] * rows).sum(axis=1))
        rows = rows[1:] - (found[1:] / found[:1])[:, None] * rows[:1]
    products.append((rows * rows).sum(axis=1))
    r = numpy.zeros((count, count))
    r[numpy.triu_indices(count)] = values.peek(as_array(_concatenate(products)))
    squares = r.diagonal()
    if not (numpy.isfinite(r).all() and squares.min() > _TINY):  # the library scales what would overflow or vanish
        return None
    return _array(r / numpy.sqrt(squares)[:, None])


def _by_svd(a: Array, b: Array, rcond: float) -> tuple[Any, ...]:
    if not numpy.isfinite(b).all():
        raise Declined("an operand has an infinity or a NaN, for which the libraries differ")
    u, s, vh = svd(a, full_matrices=False)
    s = values.peek(s)
    rank = int(numpy.count_nonzero(s > rcond * s[0]))
    projected = u[:, :rank].conj().T @ b
    x = vh[:rank].conj().T @ (projected / s[:rank, None])
    has_residuals = rank == a.shape[1] < a.shape[0]
    return x, (abs(b - u @ projected) ** 2).sum(0) if has_residuals else numpy.empty(0), rank, s
