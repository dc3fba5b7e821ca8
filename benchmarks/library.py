"""Loops of short steps, some with matrix products and FFTs, beside CuPy on a GPU or NumPy on the CPU.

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


def reaction(np, u, v):
    """A step of 30 operations on whole arrays."""
    for _ in range(1000):
        uvv, gap = u * v * v, u - v
        rate = 0.035 * (1 - u) - uvv + 0.01 * np.tanh(gap)
        loss = uvv - 0.1 * v + 0.01 * gap / (1 + gap * gap)
        u = np.minimum(np.maximum(u + 0.1 * rate, 0), 1)
        v = np.sqrt(np.abs(v + 0.1 * loss) ** 2 + 1e-9) * 0.999
    return u + v


def cavity(np, u, v):
    """A step of 30 operations, written as slice assignments with boundary rows."""
    for _ in range(1000):
        c = u[1:-1, 1:-1]
        u[1:-1, 1:-1] = (
            c + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * c) - 0.01 * v[1:-1, 1:-1]
        )
        u[0, :] = u[1, :]
        u[-1, :] = 1
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
        c = v[1:-1, 1:-1]
        v[1:-1, 1:-1] = (
            c + 0.1 * (v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2] - 4 * c) + 0.01 * u[1:-1, 1:-1]
        )
        v[0, :] = 0
        v[-1, :] = v[-2, :]
        v[:, 0] = v[:, -2]
        v[:, -1] = 0
    return u + v


LOOPS = {
    "matvec": (matvec, 200, [(RANDOM((1024, 1024)) - 0.5) / 32, RANDOM(1024), RANDOM(1024)]),
    "spectral": (spectral, 200, [RANDOM((256, 256)) + 0j, 1 - RANDOM((256, 256)) / 100]),
    "real_spectral": (real_spectral, 200, [RANDOM((256, 256)), 1 - RANDOM((256, 129)) / 100]),
    "layers": (layers, 200, [RANDOM((256, 256)), (RANDOM((256, 256)) - 0.5) / 8]),
    "pairwise": (pairwise, 1, [RANDOM(4096), RANDOM((4096, 1))]),
    "reaction": (reaction, 1000, [RANDOM((512, 512)), RANDOM((512, 512))]),
    "cavity": (cavity, 1000, [RANDOM((512, 512)), RANDOM((512, 512))]),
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
