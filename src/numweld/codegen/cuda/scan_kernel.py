"""A long `cumsum` of a stored array in one pass over it, with the same bits on every run.

Each block scans one tile, and adds the totals that earlier tiles publish. The usual look-back takes whichever totals
are ready, so its rounding depends on timing. Here the tiles form fixed groups. The last of a group publishes the total
of all up to itself and the others only their own, and a tile always adds the same ones in the same order.
"""

import functools
import struct
from typing import Any

from numweld.codegen.backend import NAME, Backend
from numweld.codegen.cuda.expressions import PRELUDE
from numweld.runtime.device import DType

TYPES = {"f": "f32", "d": "f64", "l": "u64", "L": "u64"}
_THREADS, _THREAD_BYTES, _WIDEST = 256, 128, 32
_SIDE_BY_SIDE = 256  # tiles; with fewer, waiting for the group before would take longer than moving them

# A tile is G * K rows of W columns. Thread (g, c) scans K rows of column c.
_BODY = """
constexpr int G = THREADS / W, K = THREAD_BYTES / sizeof(T), WORDS = sizeof(T) / 4;
struct Arguments { const T* in; T* out; u64* slots; i64 length, inner, across, strips, group; };
union Bits { T value; u32 words[WORDS]; };

// Each half of a total travels in one word with its own flag, so no fence is needed.
__device__ inline void publish(volatile u64* slot, T value) {
  const Bits bits = {value};
  for (int k = 0; k < WORDS; k++) slot[k] = 1ull << 32 | bits.words[k];
}

__device__ inline T wait_for(const volatile u64* slot) {
  Bits bits;
  for (int k = 0; k < WORDS; k++) {
    u64 word;
    do word = slot[k]; while (!word);
    bits.words[k] = (u32)word;
  }
  return bits.value;
}

// The running totals of the threads' values down each column. They last until the next call.
__device__ inline const T* scan_threads(T (*sums)[THREADS], T value) {
  int side = 0;
  __syncthreads();
  sums[0][threadIdx.x] = value;
  __syncthreads();
  #pragma unroll
  for (int gap = W; gap < G * W; gap *= 2) {
    if (threadIdx.x >= gap) value = sums[side][threadIdx.x - gap] + value;
    sums[side ^= 1][threadIdx.x] = value;
    __syncthreads();
  }
  return sums[side];
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Arguments a) {
  __shared__ T tile[G * (K + 1) * W], sums[2][THREADS];
  // Blocks start in the order of their numbers, which CUB's scan relies on too. So none waits for one that has no room.
  const int g = threadIdx.x / W, c = threadIdx.x % W;
  const u32 number = blockIdx.x / (u32)a.strips, strip = blockIdx.x % (u32)a.strips;
  const i64 column = strip % (u32)a.across * W + c, first = (i64)number * (G * K) + g;
  const i64 start = (strip / (u32)a.across * a.length + first) * a.inner + column;
  const i64 left = g < G && column < a.inner ? (a.length - first + G - 1) / G : 0;
  const int count = left < K ? left : K;  // of the rows that this thread moves
  const i64 stride = G * (W < WIDEST ? W : a.inner);
  const T zero = T(-0.0);  // adding it keeps the sign of any zero
  T own[K];
  #pragma unroll
  for (int k = 0; k < K; k++) own[k] = k < count ? a.in[start + k * stride] : zero;
  #pragma unroll
  for (int k = 0; k < K; k++) if (g < G) tile[(k * G + g + (k * G + g) / K) * W + c] = own[k];
  __syncthreads();
  T* run = tile + g * (K + 1) * W + c;
  T total = zero;
  #pragma unroll
  for (int k = 0; k < K; k++) if (g < G) own[k] = total += run[k * W];
  const T* running = scan_threads(sums, total);
  const T above = g ? running[threadIdx.x - W] : zero, whole = running[(G - 1) * W + c];

  u64* slots = a.slots + ((i64)strip * W + c) * WORDS;
  const i64 step = a.strips * W * WORDS, place = number % (u32)a.group;
  if (!g && place < a.group - 1) publish(slots + number * step, whole);
  T before = zero;
  for (i64 other = number - place - 1 + g; g < G && other < number; other += G)
    if (other >= 0) before += wait_for(slots + other * step);
  before = scan_threads(sums, before)[(G - 1) * W + c];
  if (!g && place == a.group - 1) publish(slots + number * step, before + whole);

  before += above;
  #pragma unroll
  for (int k = 0; k < K; k++) if (g < G) run[k * W] = before + own[k];
  __syncthreads();
  #pragma unroll
  for (int k = 0; k < K; k++) if (k < count) a.out[start + k * stride] = tile[(k * G + g + (k * G + g) / K) * W + c];
}
"""


def source(dtype: DType, inner: int) -> str:
    constants = f"W = {_width(inner)}, WIDEST = {_WIDEST}, THREADS = {_THREADS}, THREAD_BYTES = {_THREAD_BYTES};"
    return f"{PRELUDE}typedef {TYPES[dtype.char]} T; constexpr int {constants}{_BODY.replace('KERNEL', NAME)}"


def _width(inner: int) -> int:
    return min(inner, _WIDEST)


def cumsum(backend: Backend, out: Any, x: Any, outer: int, length: int, inner: int) -> None:
    """It runs as the library's calls do: on the library's current stream, and perhaps in several threads at once."""
    from numweld.runtime.cuda.driver import check, driver  # a dry run has none

    device, width = backend.device, _width(inner)
    block, arguments = device.argument_block(8 * 8)
    across, rows = -(-inner // width), _THREADS // width * (_THREAD_BYTES // x.itemsize)
    strips = outer * across
    tiles, group = strips * -(-length // rows), max(4, _SIDE_BY_SIDE // strips)
    slots = device.library.zeros(tiles * width * x.itemsize // 4, "uint64")
    struct.pack_into("3P5q", block, 0, x.data.ptr, out.data.ptr, slots.data.ptr, length, inner, across, strips, group)
    function, stream = _loaded(backend, x.dtype, width), device.library.cuda.get_current_stream().ptr
    check(driver.cuLaunchKernel(function, tiles, 1, 1, _THREADS, 1, 1, 0, stream, arguments[0], 0))


@functools.cache
def _loaded(backend: Backend, dtype: DType, width: int) -> Any:
    return backend.load([source(dtype, width)])[0]
