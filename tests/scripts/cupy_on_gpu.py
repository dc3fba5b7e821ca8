"""A CuPy script that uses what only CuPy has: its kernels, its compiler, pointers and allocators."""

import cupy as cp
import cupyx
import numpy as np
from cupyx import jit
from cupyx.profiler import benchmark

import numweld

twice = cp.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
total = cp.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total")
x = cp.arange(100_000.0) + 1

with numweld.profile() as seen:
    y = twice(x)
    z = (y + 1) * 2 - y  # on CuPy's result, and fused
assert (seen.kernels, seen.bytes_uploaded, seen.bytes_downloaded) == (2, 0, 0), seen
assert z[-1].get() == 200_002 and total(x).get() == 50_000 * 100_001

before = x + 0
assert twice(x[:10], x[:10]).shape == (10,) and twice(y, y) is y
assert (before[0].item(), x[0].item(), y[0].item()) == (1, 2, 4)

SOURCE = """
#include <cupy/complex.cuh>
extern "C" __global__ void scale(double* x, double by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= by;
}"""
ones, side = cp.ones(1000), cp.cuda.Stream(non_blocking=True)
cp.RawKernel(SOURCE, "scale")((4,), (256,), (ones, 3.0, np.int32(1000)))
cp.RawModule(code=SOURCE).get_function("scale")((4,), (256,), args=(ones, 2.0, np.int32(1000)), stream=side)
assert ones.sum() == 6000


@jit.rawkernel()
def halve(x):
    x[jit.threadIdx.x] = half(x[jit.threadIdx.x])


@jit.rawkernel(device=True)
def half(value):
    return value / cp.float64(2)


halve[1, 1000](ones)
assert ones.sum() == 3000

cupyx.scatter_add(ones, cp.array([0, 0]), 1)
assert ones[0] == 5 and ones.data.ptr == ones.__cuda_array_interface__["data"][0] == ones[1:].data.ptr - 8
assert cp.ndarray((2,), float, ones.data).tolist() == [5, 3]

with numweld.profile() as seen:
    benchmark(cp.exp, (x,), n_repeat=5, n_warmup=1)
    benchmark(lambda a: cp.sin(a) + 1, (x,), n_repeat=5, n_warmup=1)
    assert cp.gcd(cp.arange(200) * 2, 6).max() == 6
assert seen.kernels >= 12 and not seen.fallbacks, seen

pool = cp.cuda.MemoryPool()
cp.cuda.set_allocator(pool.malloc)
kept = x * 3
assert pool.used_bytes() >= kept.nbytes

pinned = np.frombuffer(cp.cuda.alloc_pinned_memory(800_000), float, 100_000)
assert kept.get(out=pinned)[-1] == 300_000 and cp.cuda.Device().mem_info[0] > 0 and cp.cuda.Device().compute_capability
print("right")
