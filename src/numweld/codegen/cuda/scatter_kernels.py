"""CUDA scatter kernels that give NumPy's result where indices repeat."""

import functools
import struct
from typing import Any

from numweld.codegen.backend import NAME, Backend
from numweld.codegen.cuda.expressions import PRELUDE
from numweld.graph.formulas import memory_type
from numweld.runtime import selection
from numweld.runtime.device import DType
from numweld.thresholds import FEW_PLACES

TALLIES = 2048
_BLOCK = 256
_MOST_BLOCKS = 1 << 11

_EACH = "for (i64 i = blockIdx.x * (i64)blockDim.x + threadIdx.x; i < a.count; i += (i64)gridDim.x * blockDim.x)"
_BODIES = {
    "write": f"{_EACH} a.memory[a.indices[i]] = a.updates[i * a.step];",
    # Where an index repeats, the last update wins: each writer claims the element with atomicMax of its position.
    "clear": f"{_EACH} a.claims[a.indices[i]] = 0;",
    "claim": f"{_EACH} atomicMax(a.claims + a.indices[i], (Claim)i);",
    "write_claimed": f"{_EACH} if (a.claims[a.indices[i]] == (Claim)i) a.memory[a.indices[i]] = a.updates[i];",
    "atomic": f"{_EACH} atomicAdd(a.memory + a.indices[i], a.updates[i * a.step]);",
    "count": f"""__shared__ T totals[{FEW_PLACES}];
  for (int k = threadIdx.x; k < a.size; k += blockDim.x) totals[k] = 0;
  __syncthreads();
  {_EACH} atomicAdd(totals + a.indices[i], a.updates[i * a.step]);
  __syncthreads();
  for (int k = threadIdx.x; k < a.size; k += blockDim.x) if (totals[k]) atomicAdd(a.memory + k, totals[k]);""",
    # One warp per block. Lanes with the same index take turns, so each bin is summed in a fixed order.
    "tally": """__shared__ T totals[PLACES];
  for (int k = threadIdx.x; k < a.size; k += 32) totals[k] = 0;
  __syncwarp();
  for (i64 i = blockIdx.x * 32ll + threadIdx.x; i - threadIdx.x < a.count; i += gridDim.x * 32ll) {
    const int place = i < a.count ? a.indices[i] : -1 - threadIdx.x;
    const T y = i < a.count ? a.updates[i] : 0;
    const int turn = __popc(__match_any_sync(~0u, place) & ((1u << threadIdx.x) - 1));
    for (int now = 0; __any_sync(~0u, turn >= now); now++) {
      if (turn == now && place >= 0) totals[place] += y;
      __syncwarp();
    }
  }
  for (int k = threadIdx.x; k < a.size; k += 32) a.memory[blockIdx.x * a.size + k] = totals[k];""",
    # The indices are sorted. The first thread of each run of equal ones combines its values in order.
    "runs": f"""{_EACH} {{
    const i64 place = a.indices[i];
    if (i && a.indices[i - 1] == place) continue;
    i64 end = i + 1, jump = 1;
    for (; end + jump <= a.count && a.indices[end + jump - 1] == place; jump *= 2) end += jump;
    while (jump /= 2) if (end + jump <= a.count && a.indices[end + jump - 1] == place) end += jump;
    T x = a.memory[place];
    #pragma unroll 8
    for (i64 k = i; k < end; k++) {{ const T y = a.updates[k * a.step]; x = COMBINED; }}
    a.memory[place] = x;
  }}""",
}
FOLDS = {
    "add": "x + y",
    "subtract": "x - y",
    "multiply": "x * y",
    "maximum": "x > y || x != x ? x : y",
    "minimum": "x < y || x != x ? x : y",
}


def kinds(dtype: DType, fold: str, size: int, count: int, is_array: bool) -> list[str]:
    """The kernels that write `count` values among `size` elements. The `fold` "sum" leaves rows of partial totals."""
    if not fold:
        width = 32 if count < 1 << 32 else 64
        return [f"{kind}{width}" for kind in ("clear", "claim", "write_claimed")] if is_array else ["write"]
    if fold == "sum":
        return [f"tally{1024 if size <= 1024 else FEW_PLACES}"]
    if fold == "add" and dtype.kind in "iu" and dtype.itemsize >= 4:  # any order gives the same sum
        return ["count" if size <= FEW_PLACES else "atomic"]
    return ["runs"]


def source(kind: str, dtype: DType, fold: str) -> str:
    """`kind` names a body, and may end in a number: the width of its claims, or the bins in a tally."""
    body = kind.rstrip("0123456789")
    number = kind[len(body) :]
    is_ordered = dtype.kind == "f" or fold in ("maximum", "minimum")
    type = (
        memory_type(dtype)
        if fold and is_ordered
        else f"u{8 * dtype.itemsize}"
        if dtype.itemsize < 16
        else "Pack<u64, 2>"
    )
    return (
        f"{PRELUDE}typedef {type} T; typedef u{64 if number == '64' else 32} Claim;\n"
        "struct Arguments { T* memory; const i64* indices; const T* updates; Claim* claims; i64 count, size, step; };\n"
        f'extern "C" __global__ void {NAME}(const Arguments a) {{\n'
        f"  {_BODIES[body].replace('COMBINED', FOLDS.get(fold, '')).replace('PLACES', number)}\n}}\n"
    )


def scatter(backend: Backend, memory: Any, indices: Any, updates: Any, fold: str) -> None:
    cupy = backend.device.library
    is_array = isinstance(updates, cupy.ndarray)
    values = updates if is_array else cupy.asarray(updates)
    steps = kinds(memory.dtype, fold, memory.size, indices.size, is_array)
    claims = cupy.empty(memory.size, f"uint{steps[0][-2:]}") if steps[0].startswith("clear") else None
    if steps == ["runs"]:
        order = cupy.argsort(indices.astype("int32") if memory.size < 1 << 31 else indices)
        indices, values = indices[order], values[order] if is_array else values
    pointers = [x.data.ptr if x is not None else 0 for x in (memory, indices, values, claims)]
    for kind in steps:
        _launch(backend, kind, memory.dtype, fold, pointers, indices.size, memory.size, int(is_array))


def tally(backend: Backend, indices: Any, weights: Any, size: int) -> Any:
    cupy = backend.device.library
    if backend.device.properties()["capability"] < (7, 0):  # __match_any_sync needs Volta
        totals = cupy.zeros((1, size), weights.dtype)
        scatter(backend, totals[0], indices, weights, "add")
        return totals
    totals = cupy.empty((TALLIES, size), weights.dtype)
    (kind,) = kinds(weights.dtype, "sum", size, indices.size, True)
    pointers = [totals.data.ptr, indices.data.ptr, weights.data.ptr, 0]
    _launch(backend, kind, weights.dtype, "sum", pointers, indices.size, size, 1)
    return totals


@functools.cache
def _loaded(backend: Backend, kind: str, dtype: DType, fold: str) -> tuple[Any, Any, Any]:
    (function,) = backend.load([source(kind, dtype, fold)])
    return function, *backend.device.argument_block(7 * 8)


def _launch(
    backend: Backend, kind: str, dtype: DType, fold: str, pointers: list[int], count: int, size: int, step: int
) -> None:
    function, block, arguments = _loaded(backend, kind, dtype, fold)
    struct.pack_into("4P3q", block, 0, *pointers, count, size, step)
    blocks = min(-(-count // _BLOCK), _MOST_BLOCKS if kind == "count" else 1 << 20)
    geometry = (TALLIES, 32) if kind.startswith("tally") else (blocks, _BLOCK)
    selection.stream_on(backend.device).launch(function, geometry, arguments)
