"""The kernel of `table_copy` in CUDA C: one block for each tile."""

from numweld.codegen.backend import NAME
from numweld.codegen.cuda.expressions import PRELUDE

_BODY = """
struct Arguments { const i64* table; i64 count; char* buffer; i64 itemsize, inwards; f64 scale; };
struct Entry { i64 place, size, itemsize, rank, axes; };

__device__ inline f32 widened(u16 x) { return from_half(x); }
__device__ inline f32 widened(f32 x) { return x; }
__device__ inline f64 widened(f64 x) { return x; }
__device__ inline void put(u16* to, f32 x) { *to = to_half(x); }
__device__ inline void put(u16* to, f64 x) { u16 h; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(h) : "d"(x)); *to = h; }
template <class W> __device__ inline void put(f32* to, W x) { *to = (f32)x; }
template <class W> __device__ inline void put(f64* to, W x) { *to = (f64)x; }

// S is the source's type, T the target's, and W the one that the product is taken in.
template <class S, class T, class W>
__device__ inline void tile(const Arguments& a, const Entry& e, char* array, i64 first, int n) {
  const i64* axes = a.table + e.axes;
  char* flat = a.buffer + (e.place + first) * a.itemsize;
  const W scale = (W)a.scale;
  if (e.rank == 1 && axes[1] == e.itemsize) {
    array += first * e.itemsize;
    const S* from = (const S*)(a.inwards ? array : flat) + threadIdx.x;
    T* to = (T*)(a.inwards ? flat : array) + threadIdx.x;
    const int left = n - (int)threadIdx.x;
    S held[PER_THREAD];  // all loads are in flight before the first store
    #pragma unroll
    for (int k = 0; k < PER_THREAD; k++) held[k] = k * THREADS < left ? from[k * THREADS] : (S)0;
    #pragma unroll
    for (int k = 0; k < PER_THREAD; k++) if (k * THREADS < left) put(to + k * THREADS, (W)widened(held[k]) * scale);
    return;
  }
  #pragma unroll 1
  for (int i = threadIdx.x; i < n; i += THREADS) {
    u64 rest = first + i;
    char* own = array;
    #pragma unroll 1
    for (int axis = 0; axis < e.rank - 1; axis++) {
      const u64 extent = axes[2 * axis], outer = rest / extent;
      own += (i64)(rest - outer * extent) * axes[2 * axis + 1];
      rest = outer;
    }
    own += (i64)rest * axes[2 * e.rank - 1];
    char* packed = flat + i * a.itemsize;
    put((T*)(a.inwards ? packed : own), (W)widened(*(const S*)(a.inwards ? own : packed)) * scale);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) KERNEL(const Arguments a) {
  const i64* firsts = a.table + a.count;
  int low = 0, high = a.count;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    if (firsts[middle] <= blockIdx.x) low = middle; else high = middle;
  }
  const Entry e = ((const Entry*)(firsts + a.count))[low];
  char* array = (char*)a.table[low];
  const i64 first = (blockIdx.x - firsts[low]) * (THREADS * PER_THREAD);
  const int n = e.size - first < THREADS * PER_THREAD ? e.size - first : THREADS * PER_THREAD;
  switch (a.inwards ? 10 * e.itemsize + a.itemsize : 10 * a.itemsize + e.itemsize) {
    case 22: return tile<u16, u16, f32>(a, e, array, first, n);
    case 24: return tile<u16, f32, f32>(a, e, array, first, n);
    case 28: return tile<u16, f64, f64>(a, e, array, first, n);
    case 42: return tile<f32, u16, f32>(a, e, array, first, n);
    case 44: return tile<f32, f32, f32>(a, e, array, first, n);
    case 48: return tile<f32, f64, f64>(a, e, array, first, n);
    case 82: return tile<f64, u16, f64>(a, e, array, first, n);
    case 84: return tile<f64, f32, f64>(a, e, array, first, n);
    case 88: return tile<f64, f64, f64>(a, e, array, first, n);
  }
}
"""


def source(threads: int, per_thread: int) -> str:
    return f"{PRELUDE}constexpr int THREADS = {threads}, PER_THREAD = {per_thread};{_BODY.replace('KERNEL', NAME)}"
