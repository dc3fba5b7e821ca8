"""Large draws from NumPy's two generators, beside NumPy, and on a GPU beside CuPy's own streams.

    python benchmarks/draws.py [COUNT]

Each is timed warm, as the median of 5 runs, and its values and state are first compared with NumPy's. COUNT is 1e8.
"""

import sys

import numpy
import timing

import numweld

DRAWS = {
    "PCG64 uniform": ("default_rng", lambda rng, n: rng.random(n)),
    "PCG64 normal": ("default_rng", lambda rng, n: rng.standard_normal(n)),
    "PCG64 exponential": ("default_rng", lambda rng, n: rng.standard_exponential(n)),
    "PCG64 integers": ("default_rng", lambda rng, n: rng.integers(0, 1000, n)),
    "MT19937 uniform": ("RandomState", lambda rng, n: rng.rand(n)),
    "MT19937 normal": ("RandomState", lambda rng, n: rng.randn(n)),
    "MT19937 exponential": ("RandomState", lambda rng, n: rng.standard_exponential(n)),
    "MT19937 integers": ("RandomState", lambda rng, n: rng.randint(0, 1000, n)),
}


def main(count):
    waits = {numweld: numweld.synchronize}
    if numweld.Device().kind == "cuda":
        import cupy

        waits[cupy] = lambda values: cupy.cuda.runtime.deviceSynchronize()
    print(f"{'ms':20}{'numpy':>10}{''.join(f'{np.__name__:>10}' for np in waits)}{'over NumPy':>12}")
    for name, (maker, draw) in DRAWS.items():
        generators = {np: getattr(np.random, maker)(0) for np in (numpy, *waits)}
        wanted = []
        (theirs,) = timing.seconds(draw, 1, before=lambda g=generators: [g[numpy], count], wait=wanted.append)
        assert numpy.array_equal(numweld.to_numpy(draw(generators[numweld], count)), wanted.pop()), name
        assert generators[numweld].random() == generators[numpy].random(), name
        times = [
            timing.median(draw, 5, before=lambda g=generators[np]: [g, count], wait=wait) for np, wait in waits.items()
        ]
        print(f"{name:20}{''.join(f'{1e3 * t:10.2f}' for t in (theirs, *times))}{theirs / times[0]:11.1f}x", flush=True)


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if sys.argv[1:] else 10**8)
