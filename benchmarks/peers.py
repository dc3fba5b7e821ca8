"""The libraries that are timed, each behind the same few methods."""

import functools
import os

import numpy
import rewrites


def empty_caches(folder):
    """Point every compiler's disk cache at an empty folder. It must come before they are imported."""
    for name in (
        "NUMWELD_CACHE_DIR",
        "CUPY_CACHE_DIR",
        "CUDA_CACHE_PATH",
        "TORCHINDUCTOR_CACHE_DIR",
        "TRITON_CACHE_DIR",
    ):
        os.environ[name] = os.path.join(folder, name.lower())
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)


class NumPy:
    np = numpy

    def __init__(self, on_gpu):
        self.on_gpu = on_gpu

    def array(self, host):
        return self.np.array(host)

    def step(self, name, step):
        """The function from one state to the next."""
        return functools.partial(step, self.np)

    def wait(self, state):
        """Return when every array of the state has been computed."""

    def to_numpy(self, x):
        return numpy.asarray(x)

    def start(self):
        """Load the library, its compiler and the BLAS and FFT that peers share: they are no one program's cost."""
        square = self.array(numpy.ones((256, 256)))
        self.wait([square + 1, square @ square, self.np.fft.fft(square)])

    def release(self):
        """Leave the GPU's memory to the next library."""


class Numweld(NumPy):
    def __init__(self, on_gpu):
        import numweld

        super().__init__(on_gpu)
        self.np = numweld

    def wait(self, state):
        self.np.synchronize(*state)

    def to_numpy(self, x):
        return self.np.to_numpy(x)


class CuPy(NumPy):
    def __init__(self, on_gpu):
        import cupy

        super().__init__(on_gpu)
        self.np = cupy

    def wait(self, state):
        self.np.cuda.Device().synchronize()

    def to_numpy(self, x):
        return self.np.asnumpy(x)

    def release(self):
        self.np.get_default_memory_pool().free_all_blocks()
        self.np.get_default_pinned_memory_pool().free_all_blocks()


class Jax(NumPy):
    def __init__(self, on_gpu):
        os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", JAX_PLATFORMS="cuda" if on_gpu else "cpu")
        import jax

        super().__init__(on_gpu)
        jax.config.update("jax_enable_x64", True)
        self.jax, self.np = jax, jax.numpy

    def step(self, name, step):
        return self.jax.jit(functools.partial(rewrites.FOR_JAX.get(name, step), self.np))

    def wait(self, state):
        self.jax.block_until_ready(state)


class Torch(NumPy):
    def __init__(self, on_gpu):
        import torch

        super().__init__(on_gpu)
        self.torch, self.device = torch, torch.device("cuda" if on_gpu else "cpu")

    def start(self):
        self.wait(self.step("", lambda np, x: (x + 1, x @ x, np.fft.fft(x)))(self.array(numpy.ones((256, 256)))))

    def array(self, host):
        return self.torch.tensor(host, device=self.device)

    def step(self, name, step):
        torch, step = self.torch, rewrites.FOR_TORCH.get(name, step)
        torch.compiler.reset()

        @torch.compile
        def compiled(*tensors):
            return [torch.from_numpy(x) for x in step(numpy, *[tensor.numpy() for tensor in tensors])]

        return compiled

    def wait(self, state):
        if self.on_gpu:
            self.torch.cuda.synchronize()

    def to_numpy(self, x):
        return x.cpu().numpy()

    def release(self):
        self.torch.cuda.empty_cache()


PEERS = {"numpy": NumPy, "numweld": Numweld, "cupy": CuPy, "jax": Jax, "torch": Torch}
