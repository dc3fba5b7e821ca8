"""A stencil and a k-means over more than the GPU may hold, beside NumPy.

python benchmarks/spilling.py [--data 6GiB] [--limit 2GiB] [--steps 3] [stencil] [kmeans]
"""

import argparse
import math
import os

import numpy
import timing

import numweld
from numweld.settings import format_size, parse_size

FEATURES, CLUSTERS = 32, 8


def stencil(np, values, steps):
    side = math.isqrt(values.size)
    u = np.array(values[: side * side].reshape(side, side))
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def kmeans(np, values, steps):
    points = np.array(values[: values.size // FEATURES * FEATURES].reshape(-1, FEATURES))
    centres = points[:CLUSTERS].copy()
    for _ in range(steps):
        nearest = ((centres**2).sum(axis=1) - 2 * (points @ centres.T)).argmin(axis=1)
        member = (nearest[:, None] == np.arange(CLUSTERS)).astype(points.dtype)
        centres = (member.T @ points) / member.sum(axis=0)[:, None]
    return centres


def timed(program, np, values, steps):
    """It includes the copy of the data from the host, and numweld's compiles."""
    return timing.timed(program, np, values, steps, wait=numweld.synchronize)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["stencil", "kmeans"])
    parser.add_argument("--data", type=parse_size, default="6GiB")
    parser.add_argument("--limit", default="2GiB")
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    os.environ["NUMWELD_SPILL"] = "always"
    numweld.memory.set_limit(options.limit)
    values = numpy.random.default_rng(0).random(options.data // 8)
    for name in options.programs:
        program = {"stencil": stencil, "kmeans": kmeans}[name]
        with numweld.profile() as seen:
            ours, seconds = timed(program, numweld, values, options.steps)
        compute, spilled = seen.seconds["compute"], format_size(seen.bytes_spilled)
        print(f"{name}: numweld {seconds:.2f} s, {compute:.2f} s of it computing, {spilled} spilled", flush=True)
        theirs, seconds = timed(program, numpy, values, options.steps)
        rows = range(0, len(theirs), 1024)
        error = max(abs(numweld.to_numpy(ours[k : k + 1024]) - theirs[k : k + 1024]).max() for k in rows)
        print(f"{name}: NumPy {seconds:.2f} s, largest difference {error:.1e}", flush=True)
        del ours, theirs


if __name__ == "__main__":
    main()
