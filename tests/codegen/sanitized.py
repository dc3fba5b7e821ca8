"""Run a sample of every kind of generated kernel, each buffer in an allocation of its own, for compute-sanitizer."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from oracle import check, sample

import numweld

LINES = [
    "a * 2 + 1, a.astype('f2'), a.T.copy(), a[::-1, 1::2] + 1",
    "np.roll(a, 1, 0) + np.roll(a, -1, 1), np.pad(a, 1)[2:, :-2], np.stack([a, -a], 1)",
    "a.sum(), a.sum(0), a.argmax(1), a - a.max(1, keepdims=True), a.cumsum(0), a.cumsum(1), a.cumsum()",
    "a[a % len(a), 0], a[a > 0]",
    "exec('for _ in range(2): a[1:-1, 1:-1] += a[2:, 1:-1] - a[1:-1, :-2]'), exec('a[0] = a[1]')",
    "exec('a[a[0, :3] % 3] = a[2].copy()'), exec('a[a[0, :3] % 3] = 1'), np.bincount(a.ravel() % 7, a.ravel() * 1.0)",
    "np.add.at(a[0], a[1] % 3, 1), np.maximum.at(a[0], a[1] % 3, a[2].copy()), np.bincount(a.ravel() % 7)",
]
CASES = [((5, 9), "int64"), ((131, 257), "int16"), ((256, 256), "int32"), ((3, 40001), "int64"), ((20001, 3), "int64")]
DRAWS = [
    "np.random.default_rng(1).standard_normal(70001), np.random.default_rng(1).integers(0, 9, 70001, 'u1')",
    "np.random.RandomState(1).randn(300007), np.random.RandomState(1).rand(300007)",
]


def main():
    if numweld.Device().kind == "cuda":
        import cupy

        numweld.memory.set_allocator(cupy.cuda.Memory)
    kernels = 0
    for shape, dtype in CASES:
        for line in LINES:
            kernels += check(lambda np, a: eval(line, {"np": np, "a": a}), sample(shape, dtype)).kernels  # noqa: B023
    for line in DRAWS:
        kernels += check(lambda np: eval(line, {"np": np})).kernels  # noqa: B023
    rng = numweld.random.device_rng(0)
    numweld.synchronize(rng.normal(size=70001), rng.random((300, 301)).var(0) * 1j)
    print(kernels, "kernels")


if __name__ == "__main__":
    main()
