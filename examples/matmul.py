"""`a @ b @ c`, timed from host memory to host memory, so that a GPU pays for its copies.

On the CPU both NumPy and numweld call the same BLAS, so there is nothing to gain there.

numweld run --compare examples/matmul.py
"""

import argparse
import array
import random
import statistics
import sys
import time

import numpy as np


def product(size, buffers):
    """The matrices come and go as plain bytes, which are on the host whatever `np` is."""
    a, b, c = (np.array(np.frombuffer(buffer).reshape(size, size)) for buffer in buffers)
    return (a @ b @ c).tobytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=100)
    args = parser.parse_args()
    if min(args.size, args.repeats) < 1:
        parser.error("--size and --repeats must be 1 or more")
    chance = random.Random(0)
    buffers = [array.array("d", [chance.random() for _ in range(args.size**2)]) for _ in range(3)]

    times = []
    for _ in range(args.repeats):
        start = time.perf_counter()
        result = product(args.size, buffers)
        times.append(1e3 * (time.perf_counter() - start))
    matrix = np.frombuffer(result).reshape(args.size, args.size)
    print(f"trace: {np.trace(matrix):.9e}")
    print(f"norm: {np.linalg.norm(matrix):.9e}")
    print(f"first {times[0]:.2f} ms, median {statistics.median(times):.2f} ms, host to host", file=sys.stderr)


if __name__ == "__main__":
    main()
