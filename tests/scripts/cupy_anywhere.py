"""A CuPy script that needs nothing of CUDA's own."""

import copy
import importlib.util
import warnings

import cupy as cp
import numpy as np
import pytest
from cupy.cuda import Event, Stream

import numweld

assert np.__name__ == "numpy"
host = np.arange(100_000.0)
x = cp.asarray(host)
host[0] = 5
assert x[0].get() == 0 and type(x.get()) is type(cp.asnumpy(x)) is type(cp.asnumpy([1])) is np.ndarray
assert isinstance(x, cp.ndarray) and not isinstance(host, cp.ndarray) and not isinstance(x, np.ndarray)
assert (cp.get_array_module(host, x), cp.get_array_module(host)) == (cp, np)
x.set(host)
assert x.get(out=np.empty(100_000))[0] == 5 and cp.ones((2, 3), order="F").get().flags.c_contiguous
with pytest.raises(ValueError, match="shape"):
    x.set(np.ones(3))
first = x[0]
first -= 5
assert x[0] == 0 and cp.ndarray((2, 3), "f4").dtype == cp.float32

with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
    assert cp.isnan(cp.log(-1 - x)).all()


class Deferred:
    """As a sparse matrix does, it asks for the other operand, which must not have been copied to the host."""

    __array_ufunc__ = None
    __rmatmul__ = __rmul__ = lambda self, other: other is x


assert x @ Deferred() and x * Deferred()


@cp.fuse()
def scaled(x):
    return cp.sqrt(x * x + 1) / x.max()


cp.cuda.Device().synchronize()
with numweld.profile() as seen:
    y = scaled(x)
assert seen.kernels <= 3 and not seen.bytes_downloaded and not seen.library_calls
cp.testing.assert_allclose(y, np.hypot(np.arange(100_000.0), 1) / 99_999)

with numweld.profile() as seen:  # work that is being timed runs, though its result is thrown away
    start, end = Event(), Event()
    start.record()
    cp.exp(y)
    end.record()
    assert seen.kernels == 1
end.synchronize()
assert cp.cuda.get_elapsed_time(start, end) > 0

with cp.cuda.Device(0) as device, Stream(non_blocking=True) as stream:
    assert cp.cuda.get_current_stream() == stream != Stream.null
    z = x + 1
    made = stream.record()
Stream.null.wait_event(made)
assert (z - x).sum().item() == 100_000 and z.device == device and z.device.id == cp.cuda.runtime.getDevice() == 0

pool = cp.get_default_memory_pool()
before = pool.used_bytes()
block = cp.zeros(1 << 20)
assert pool.used_bytes() - before == 8 << 20
del block
pool.free_all_blocks()
assert pool.used_bytes() == before <= pool.total_bytes()
pool.set_limit(size=50 << 20)
with pytest.raises(cp.cuda.memory.OutOfMemoryError):
    cp.exp(cp.arange(1e7)).get()
pool.set_limit(size=0)

cp.random.seed(1)
drawn = cp.random.rand(1000, dtype=cp.float32)
cp.random.seed(1)
assert drawn.dtype == "f4" and cp.array_equal(drawn, cp.random.rand(1000, dtype=cp.float32))
assert cp.random.RandomState(2).normal(size=(2, 3), dtype=cp.float32).get().shape == (2, 3)
assert cp.allclose(cp.linalg.eigh(cp.diag(cp.array([2.0, 1])))[0], cp.array([1, 2]))

if cp.cuda.is_available() or importlib.util.find_spec("scipy"):
    import cupyx.scipy.sparse.linalg
    from cupyx.scipy import ndimage, sparse

    assert ndimage.uniform_filter(cp.ones((64, 64)) * 3, 5).mean().get() == pytest.approx(3)
    matrix, ones = sparse.csr_matrix(cp.diag(cp.arange(1.0, 5))), cp.ones(4)
    assert isinstance(matrix, sparse.csr_matrix) and cp.get_array_module(matrix) is cp
    assert (copy.deepcopy(matrix) @ ones).get().tolist() == (ones @ (matrix * 2) / 2).tolist() == [1, 2, 3, 4]
    doubling = cupyx.scipy.sparse.linalg.LinearOperator((4, 4), matvec=lambda v: cp.asarray(v.get() * 2), dtype=float)
    assert cp.allclose(cupyx.scipy.sparse.linalg.cg(doubling, ones)[0], 0.5)
print("right")
