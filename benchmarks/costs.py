"""What numweld costs where it cannot win, and how its time and memory grow, beside NumPy on any machine.

    python benchmarks/costs.py [imports] [small] [growth] [memory]

Every result is forced and checked. Times are medians of warm runs.
"""

import statistics
import subprocess
import sys
import tracemalloc

import numpy
import timing
from answers import relative_error
from workloads import CPU_SIZE, GPU_SIZE, WORKLOADS

import numweld


def median_seconds(run, repeats=5, before=tuple):
    return timing.median(run, repeats, before=before, wait=numweld.synchronize)


def beside(name, ours, theirs):
    print(f"{name:44} numweld {ours * 1e3:8.2f} ms   NumPy {theirs * 1e3:8.2f} ms   {ours / theirs:5.2f} of its time")


def imports():
    def seconds(line):
        timed = f"import time; start = time.perf_counter(); {line}; print(time.perf_counter() - start)"
        return statistics.median(float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(9))

    for name, line in ("import", "import {} as np"), ("import, and a first array", "import {} as np; np.ones(3) + 1"):
        beside(name, seconds(line.format("numweld")), seconds(line.format("numpy")))


def _recurrence(np, x):
    for i in range(1, 20_000):
        x[i] = 0.5 * x[i - 1] + x[i]
    return (x,)


def _relaxation(np, u):
    for i in range(1, 100):
        for j in range(1, 100):
            u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return (u,)


def _rows(np, u):
    for i in range(1, len(u)):
        u[i, :64] += 0.5 * u[i - 1, :64]
    return (u,)


def small():
    random = numpy.random.default_rng(0).random
    programs = {
        "lorenz": (WORKLOADS["lorenz"].run, WORKLOADS["lorenz"].inputs(0)),
        "single elements of a large vector": (_recurrence, [random(1 << 20)]),
        "single elements of a large matrix": (_relaxation, [random((1024, 1024))]),
        "short slices of a large matrix": (_rows, [random((4096, 256))]),
    }
    for name, (run, inputs) in programs.items():
        _check(run(numweld, *map(numweld.array, inputs)), run(numpy, *map(numpy.array, inputs)), 1e-9)
        beside(name, *[_seconds(np, run, inputs) for np in (numweld, numpy)])


def _seconds(np, run, inputs, repeats=5):
    return median_seconds(lambda *state: run(np, *state), repeats, lambda: [np.array(x) for x in inputs])


def _check(results, answers, rtol):
    for result, answer in zip(results, answers, strict=True):
        assert relative_error(numweld.to_numpy(result), answer) <= rtol


def growth():
    """Results of this size are checked by compare.py."""
    size = CPU_SIZE if numweld.Device().kind == "cpu" else GPU_SIZE // 4
    print(f"{'time taken by ten times the':28}{'data':>8}{'steps':>8}")
    for name, workload in WORKLOADS.items():
        inputs, larger = workload.inputs(size), workload.inputs(10 * size)
        once = _seconds(numweld, workload.run, inputs, 3)
        data = _seconds(numweld, workload.run, larger, 3) / once
        if name in ("qubits", "sparse_coding"):  # their sizes are powers of two
            data *= 10 * sum(x.size for x in inputs) / sum(x.size for x in larger)
        longer = type(workload)(workload.inputs, workload.step, 10 * workload.steps, workload.rtol)
        steps = f"{_seconds(numweld, longer.run, inputs, 3) / once:8.1f}" if workload.steps > 1 else f"{'-':>8}"
        print(f"{name:28}{data:8.1f}{steps}", flush=True)
        numweld.memory.release_cached()


def memory():
    """On the CPU, with no pool, so that tracemalloc sees every array of both libraries."""

    def peak(np, workload, inputs):
        tracemalloc.start()
        state = [np.array(x) for x in inputs]
        for _ in range(workload.steps):
            state = workload.step(np, *state)
        numweld.synchronize(state)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found, state

    print(f"{'peak memory, MB':28}{'numweld':>8}{'NumPy':>8}")
    with numweld.Device("cpu"), numweld.memory.allocator(lambda nbytes: numpy.empty(nbytes, "uint8")):
        for name, workload in WORKLOADS.items():
            inputs = workload.inputs(CPU_SIZE)
            peak(numweld, workload, inputs)  # the planner and compiler allocate too
            (ours, results), (theirs, answers) = (peak(np, workload, inputs) for np in (numweld, numpy))
            _check(results, answers, workload.rtol)
            print(f"{name:28}{ours / 1e6:8.1f}{theirs / 1e6:8.1f}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (imports, small, growth, memory)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
