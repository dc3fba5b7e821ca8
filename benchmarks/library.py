"""Loops that mix fused work with matrix products and FFTs, beside CuPy on a GPU or NumPy on the CPU.

    python benchmarks/library.py [NAME ...]

Each is timed warm, as the median of 9 runs, and its result is checked against NumPy's.
"""

import sys

import numpy
import timing
from answers import relative_error

import numweld

RANDOM = numpy.random.default_rng(0).random


def matvec(np, a, x, b):
    for _ in range(200):
        x = np.tanh(a @ x + b)
    return x


def spectral(np, u, damping):
    for _ in range(200):
        u = np.fft.ifft2(np.fft.fft2(u) * damping)
    return u


def real_spectral(np, u, damping):
    for _ in range(200):
        u = np.fft.irfft2(np.fft.rfft2(u) * damping)
    return u


def layers(np, x, w):
    for _ in range(200):
        x = np.maximum(x @ w, 0.1)
    return x


def pairwise(np, x, m):
    dx = x[:, None] - x
    w = (dx * dx + 0.01) ** -1.5
    return (dx * w) @ m


LOOPS = {
    "matvec": (matvec, 200, [(RANDOM((1024, 1024)) - 0.5) / 32, RANDOM(1024), RANDOM(1024)]),
    "spectral": (spectral, 200, [RANDOM((256, 256)) + 0j, 1 - RANDOM((256, 256)) / 100]),
    "real_spectral": (real_spectral, 200, [RANDOM((256, 256)), 1 - RANDOM((256, 129)) / 100]),
    "layers": (layers, 200, [RANDOM((256, 256)), (RANDOM((256, 256)) - 0.5) / 8]),
    "pairwise": (pairwise, 1, [RANDOM(4096), RANDOM((4096, 1))]),
}


def main(names):
    if numweld.Device().kind == "cuda":
        import cupy as peer

        waits = {numweld: numweld.synchronize, peer: lambda values: peer.cuda.runtime.deviceSynchronize()}
    else:
        peer, waits = numpy, {numweld: numweld.synchronize, numpy: lambda values: None}
    print(f"{'µs a turn':16}{'numweld':>10}{peer.__name__:>10}{'ratio':>8}")
    for name in names or LOOPS:
        loop, turns, inputs = LOOPS[name]
        result = numweld.to_numpy(loop(numweld, *map(numweld.array, inputs)))
        assert relative_error(result, loop(numpy, *inputs)) < 1e-9, name
        ours, theirs = (
            timing.median(loop, 9, before=lambda np=np, inputs=inputs: [np, *map(np.array, inputs)], wait=wait) / turns
            for np, wait in waits.items()
        )
        print(f"{name:16}{ours * 1e6:10.1f}{theirs * 1e6:10.1f}{theirs / ours:7.2f}x", flush=True)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(LOOPS):
        sys.exit(__doc__)
    main(sys.argv[1:])
