"""Solves a tridiagonal system that falls apart into short ones, each in a thread, as LAPACK's `gtsv` would."""

import functools
import struct
from typing import Any

from numweld.codegen.backend import NAME, Backend
from numweld.codegen.cuda.expressions import PRELUDE
from numweld.runtime import selection

_BLOCK = 64

# Gaussian elimination with partial pivoting. The pivot row's three entries go to `d`, `upper` and `lower`.
SOURCE = f"""{PRELUDE}struct Arguments {{ double *lower, *d, *upper, *x; const i64* bounds; i64 count, size; }};
extern "C" __global__ void {NAME}(const Arguments a) {{
  const i64 own = blockIdx.x * (i64)blockDim.x + threadIdx.x;
  if (own >= a.count) return;
  const i64 first = a.bounds[own], last = a.bounds[own + 1] - 1;
  double p = a.d[first], q = first < last ? a.upper[first] : 0, y = a.x[first];
  for (i64 i = first; i < last; i++) {{
    const double u = a.lower[i], v = a.d[i + 1], w = i + 1 < last ? a.upper[i + 1] : 0, z = a.x[i + 1];
    const bool stays = fabs(p) >= fabs(u);
    const double factor = stays ? u / p : p / u;
    a.d[i] = stays ? p : u, a.upper[i] = stays ? q : v, a.x[i] = stays ? y : z;
    if (i + 2 < a.size) a.lower[i] = stays ? 0 : w;
    p = stays ? v - factor * q : q - factor * v;
    q = stays ? w : -factor * w;
    y = stays ? z - factor * y : y - factor * z;
  }}
  double next = y / p, after = 0;
  a.d[last] = p, a.x[last] = next;
  for (i64 i = last - 1; i >= first; i--) {{
    const double x = (a.x[i] - a.upper[i] * next - a.lower[i] * after) / a.d[i];
    after = next, a.x[i] = next = x;
  }}
}}
"""


def solve(backend: Backend, lower: Any, diagonal: Any, upper: Any, x: Any, bounds: Any) -> None:
    function, block, arguments = _loaded(backend)
    pointers, count = [array.data.ptr for array in (lower, diagonal, upper, x, bounds)], bounds.size - 1
    struct.pack_into("5P2q", block, 0, *pointers, count, x.size)
    selection.stream_on(backend.device).launch(function, (-(-count // _BLOCK), _BLOCK), arguments)


@functools.cache
def _loaded(backend: Backend) -> tuple[Any, Any, Any]:
    return *backend.load([SOURCE]), *backend.device.argument_block(7 * 8)
