"""Diffuse heat over a grid that is larger than a Dask worker's memory limit, with `map_overlap`.

    python examples/dask_stencil.py

The grid starts as a wave, which this stencil shrinks by a known factor at each step, so the answer checks itself.
"""

import argparse
import math

import dask.array
from dask.utils import format_bytes, parse_bytes

import numweld as np
from numweld import cluster

RATE, WAVES = 0.2, 64


def diffuse(grid, steps):
    """One fused kernel a step. Each spoils one more row of the overlap, which Dask trims."""
    for _ in range(steps):
        around = np.roll(grid, 1, 0) + np.roll(grid, -1, 0) + np.roll(grid, 1, 1) + np.roll(grid, -1, 1)
        grid = grid + RATE * (around - 4 * grid)
    return grid


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=16384)
    parser.add_argument("--rows", type=int, default=256, help="in a chunk")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory-limit", type=parse_bytes, default="1.5GB", help="of each worker")
    options = parser.parse_args()

    with cluster.dask_client(n_workers=options.workers, memory_limit=options.memory_limit):
        angle = 2 * math.pi * WAVES / options.size
        down = cluster.dask_array(dask.array.arange(options.size, chunks=options.rows))
        across = cluster.dask_array(dask.array.arange(options.size, chunks=-1))
        grid = dask.array.sin(angle * down)[:, None] * dask.array.sin(angle * across)
        after = grid.map_overlap(
            diffuse, depth={0: options.steps}, boundary={0: "periodic"}, steps=options.steps, meta=grid._meta
        )
        energy = float((after * after).mean().compute())

    expected = (1 + 4 * RATE * (math.cos(angle) - 1)) ** (2 * options.steps) / 4
    print(f"grid {format_bytes(grid.nbytes)}, each worker's limit {format_bytes(options.memory_limit)}")
    print(f"mean square {energy:.12f}, in theory {expected:.12f}")
    if not math.isclose(energy, expected, rel_tol=1e-9):
        raise SystemExit("They differ.")


if __name__ == "__main__":
    main()
