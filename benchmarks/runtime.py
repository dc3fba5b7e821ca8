"""Time the runtime on a GPU beside CuPy: transfers, a small product host to host, random numbers and bandwidth.

    python benchmarks/runtime.py [transfers] [product] [pi] [steps] [bandwidth] [overhead]

Every result is forced and checked. Times are medians of warm runs.
"""

import math
import sys
import time

import cupy
import numpy
import timing

import numweld
from numweld.arrays.core import values


def wait(values):
    numweld.synchronize(values)
    cupy.cuda.Device().synchronize()


def median_seconds(run, repeats=7):
    return timing.median(run, repeats, wait=wait)


def beside(name, ours, theirs, repeats=7):
    mine, other = median_seconds(ours, repeats), median_seconds(theirs, repeats)
    print(f"{name:32} numweld {mine * 1e3:8.3f} ms   CuPy {other * 1e3:8.3f} ms   {other / mine:5.1f}x", flush=True)


def transfers():
    host = numpy.random.default_rng(0).random(1 << 26)
    ours, theirs = numweld.array(host), cupy.asarray(host)
    assert numpy.array_equal(numweld.to_numpy(ours), host)
    beside("512 MiB up", lambda: numweld.array(host), lambda: cupy.asarray(host))
    beside("512 MiB back", lambda: numweld.to_numpy(ours), theirs.get)


def product():
    hosts = numpy.random.default_rng(0).random((3, 500, 500))

    def chain(up, down):
        a, b, c = map(up, hosts)
        return down(a @ b @ c)

    assert numpy.allclose(chain(numweld.array, numweld.to_numpy), chain(numpy.array, numpy.array))
    time.sleep(0.5)  # OpenBLAS's threads spin on every core for a while after that check.
    beside(
        "500x500 a @ b @ c, host to host",
        lambda: chain(numweld.array, numweld.to_numpy),
        lambda: chain(cupy.asarray, cupy.asnumpy),
        51,
    )


def pi(points=10**9):
    def estimate(rng):
        x, y = rng.random(points), rng.random(points)
        found = 4 * int((x * x + y * y < 1).sum()) / points
        assert abs(found - math.pi) < 5e-4

    numweld.memory.release_cached()
    ours, theirs = numweld.random.device_rng(0), cupy.random.default_rng(0)
    estimate(ours)
    print(f"pi took {sum(numweld.memory.stats()[:2])} bytes of the GPU's memory")
    beside("Monte Carlo pi, 10^9 points", lambda: estimate(ours), lambda: estimate(theirs), 3)
    numweld.memory.release_cached()


def steps(count=100_000):
    u, held = numweld.linspace(0, 1, 1 << 16) ** 2, []
    for step in range(count):
        u[1:-1] += 0.2 * (u[2:] + u[:-2] - 2 * u[1:-1])
        if step % (count // 10) == 1000:
            numweld.synchronize()
            with open("/proc/self/statm") as facts:
                held.append((sum(numweld.memory.stats()[:2]), int(facts.read().split()[1]) * 4096))
    assert 0 < u.mean() < 1
    print(f"over {count} steps, (GPU, host) bytes went from {held[0]} to {held[-1]}", flush=True)


def bandwidth(nbytes=1 << 30):
    """Each line's least traffic over its time, as a share of a plain copy's."""
    rng = numweld.random.device_rng(0)
    source, target = cupy.zeros(nbytes, "uint8"), cupy.empty(nbytes, "uint8")
    seconds = median_seconds(lambda: [target.data.copy_from_device_async(source.data, nbytes) for _ in range(4)]) / 4
    copy = 2 * nbytes / seconds
    print(f"copy: {copy / 1e9:.0f} GB/s")

    def issued(result):
        """Start its kernels without waiting. An event would leave a widening cast pending, to merge with the next."""
        if isinstance(result, numweld.ndarray):
            values.compute([result])
        return result

    def line(text, dtype, passes, columns=None):
        count = nbytes // numpy.dtype(dtype).itemsize
        shape = (count // columns, columns) if columns else count
        code = compile(text, "", "eval")
        names = {name: (rng.random(shape, "float32") * 4).astype(dtype) for name in "abc" if name in code.co_names}
        numweld.synchronize(names)

        def four():
            """Several at once, so that the host records one while the GPU runs another."""
            return [issued(eval(code, dict(names))) for _ in range(4)]

        seconds = median_seconds(four, 5) / 4
        with numweld.profile() as seen:
            numweld.synchronize(four())
        assert seen.kernels + seen.library_calls >= 4
        samples = {name: x[:64].copy() for name, x in names.items()}
        wanted = eval(text, {name: numweld.to_numpy(x) for name, x in samples.items()})
        assert numpy.allclose(numweld.to_numpy(eval(text, samples)), wanted, 1e-3)
        print(f"{text:20} {dtype:10} {shape!s:18} {100 * passes * nbytes / seconds / copy:4.0f}%", flush=True)

    for dtype in ("uint8", "int16", "float16", "float32", "float64", "complex64", "complex128"):
        line("a * b + c", dtype, 4)
    for dtype, to in (("uint8", "f4"), ("float64", "f2"), ("float32", "i1"), ("float16", "f4")):
        line(f"a.astype('{to}')", dtype, 1 + numpy.dtype(to).itemsize / numpy.dtype(dtype).itemsize)
    for dtype in ("float32", "float64"):
        for name, passes in (("sum", 1), ("var", 1), ("cumsum", 2)):
            line(f"a.{name}()", dtype, passes)
            for axis, columns in ((0, 8192), (1, 8192), (0, 3), (1, 3)):
                line(f"a.{name}({axis})", dtype, passes + (passes == axis == 1) / columns, columns)
        line("a.T.copy()", dtype, 2, 8192)


def overhead():
    def run(np, x):
        for _ in range(1000):
            x = x * 0.5 + x
            x -= x[0:1]
            x[1:] = np.sqrt(abs(x[:-1]))
        return x

    ours, theirs = numweld.arange(1000.0), cupy.arange(1000.0)
    assert numpy.allclose(numweld.to_numpy(run(numweld, ours)), run(cupy, theirs).get())
    beside("6000 small operations", lambda: run(numweld, ours), lambda: run(cupy, theirs), 3)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (transfers, product, pi, steps, bandwidth, overhead)}
    if numweld.Device().kind != "cuda" or not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
