"""The user's own CUDA kernels, and faults of the device."""

import numpy
import pytest
from oracle import LARGE, run_python

import numweld as np
from numweld.errors import CompileError, DeviceError

AXPY = """
extern "C" __global__ void axpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
template <class T> __global__ void reverse(T* x) {
  extern __shared__ char space[];
  T* copy = (T*)space;
  copy[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
}
"""


def test_the_cpu_cannot_run_one():
    with np.Device("cpu"), pytest.raises(DeviceError, match="needs a GPU"):
        np.RawKernel(AXPY, "axpy")(1, 1, (1.0, np.ones(1), np.ones(1), 1))


def test_compiling_needs_no_gpu_and_is_cached():
    cuda_raw = pytest.importorskip("numweld.codegen.cuda.raw_kernels")
    assert cuda_raw.binary(AXPY, "axpy", (), 90)[0] == b"axpy"
    assert b"reverse" in cuda_raw.binary(AXPY, "reverse<double>", (), 75)[0]
    with np.profile() as profile:
        cuda_raw.binary(AXPY, "axpy", (), 90)
    assert profile.compiles == 0
    with pytest.raises(CompileError, match=r'kernel.cu\(4\).*"missing" is undefined'):
        cuda_raw.binary(AXPY.replace("a * x", "missing * x"), "axpy", (), 90)
    with pytest.raises(CompileError, match="no one __global__ function named saxpy"):
        cuda_raw.binary(AXPY, "saxpy", (), 90)


@pytest.mark.parametrize("n", [100, LARGE])
def test_it_runs_in_order_with_pending_work(gpu, n):
    x, y = np.arange(n, dtype="float32") + 1, np.ones(n, "float32")
    before = y + 1
    np.RawKernel(AXPY, "axpy")(-(-n // 64), (64,), (2.0, x, y[1:], numpy.int32(n - 1)), stream=np.Stream())
    x += 100
    assert (before[5], y[0], (y * 2)[5]) == (2, 1, 22)


def test_templates_and_shared_memory(gpu):
    x = np.arange(256.0)
    np.RawKernel(AXPY, "reverse<double>")(1, 256, (x,), shared_mem=60_000)
    assert x[0] == 255


def test_wrong_arguments_are_refused(gpu):
    axpy, x = np.RawKernel(AXPY, "axpy"), np.ones(8, "float32")
    for args in [
        (1.0, x, x),
        (numpy.float64(1), x, x, 8),
        (1.0, x, x, 2**40),
        (1.0, x, 7, 8),
        (1.0, x, x, 8.0),
        (x, x, x, 8),
        (1.0, numpy.ones(8), x, 8),
    ]:
        with pytest.raises(TypeError, match="axpy"):
            axpy(1, 8, args)
    for grid, block in [(0, 8), (1, 5000), ((1, 1, 1, 1), 8)]:
        with pytest.raises(ValueError):
            axpy(grid, block, (1.0, x, x, 8))
    assert x.sum() == 8


def test_a_fault_names_the_recent_launches(gpu):
    code = """
        import numweld as np
        x = np.zeros(8)
        np.RawKernel('__global__ void stray(double* x) { x[1ll << 40] = 1; }', "stray")(1, 1, (x,))
        for use in (np.synchronize, lambda: (x + 1).sum(), lambda: np.sort(x).tolist()):
            try:
                use()
            except RuntimeError as error:
                text = str(error)
                print(type(error).__name__, "illegal memory address" in text, "stray from <string>:4" in text)
    """
    assert run_python(code).split() == ["DeviceError", "True", "True"] * 3


@pytest.mark.parametrize("dynamic", [1024, 32768, 40960, 60000])
def test_static_and_dynamic_shared_memory_together(gpu, dynamic):
    source = """extern "C" __global__ void both(int* x, int last) {
        __shared__ volatile int fixed[4096];
        extern __shared__ volatile int more[];
        fixed[x[0]] = 3; more[last] = 4;
        x[1] = fixed[x[0]] + more[last];
    }"""
    x = np.array([4095, 0], "int32")
    np.RawKernel(source, "both")(1, 1, (x, dynamic // 4 - 1), shared_mem=dynamic)
    assert x[1] == 7
