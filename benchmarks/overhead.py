"""What the front costs, beside NumPy or plain Python in one run: small arrays, recording, and code with no arrays.

    python benchmarks/overhead.py [small] [recording] [python]

Each figure is the least of many short runs, taken in turns, since only noise adds to these times.
"""

import json
import subprocess
import sys
import timeit
from pathlib import Path

import numpy

import numweld

SMALL = {
    "operators": ["a + b", "a * 2.0", "s * a", "-a", "a < b", "c = a; c += b"],
    "ufuncs": ["np.add(a, b)", "np.sin(a)", "np.sqrt(2.0)"],
    "slices": ["a[2:7]", "m[1]", "m[:, 2]", "a[2:5] = 1"],
    "elements": ["m[3, 4]", "a[3]", "m[3, 4] = 1.0"],
    "sum and dot": ["a.sum()", "np.sum(a)", "np.dot(a, b)", "a @ b"],
    "creation": ["np.zeros(10)", "np.empty((3, 3))", "np.ones(4)", "np.arange(10)", "np.array([1., 2])", "a.copy()"],
    "others": ["m.T", "a.reshape(2, 5)", "a[k]", "np.asarray(a)", "np.concatenate([a, b])", "rng.random()"],
    "parts of a large array": ["large[3, 4]", "large[3, 4] = 1.0", "large[3, :10]", "large[3, :10] += a"],
}  # fmt: skip


def least(timers, number=1000, rounds=60):
    """Seconds for one execution by each timer."""
    taken = [[timer.timeit(number) for timer in timers] for _ in range(rounds)]
    return [min(column) / number for column in zip(*taken, strict=True)]


def small():
    def names(np):
        made = {"a": np.ones(10), "b": np.ones(10), "m": np.ones((10, 10)), "k": np.array([1, 2]), "s": np.float64(2)}
        return made | {"np": np, "rng": np.random.default_rng(0), "large": np.array([[1.0] * 300] * 300)}

    for kind, lines in SMALL.items():
        print(kind)
        for line in lines:
            theirs, ours = least([timeit.Timer(line, globals=names(np)) for np in (numpy, numweld)])
            print(f"  {line:28} numweld {ours * 1e9:6.0f} ns   NumPy {theirs * 1e9:6.0f} ns   {ours / theirs:5.2f}")


def recording():
    """Results are dropped unread, so this times the recording alone, with its share of the looks at the tape."""
    x, y = numweld.ones(1 << 20) + 1, numweld.ones(1 << 20) + 2
    numweld.synchronize(x, y)
    for line in ("x + y", "x * 2.0", "np.exp(x)", "x[1:] + y[:-1]", "x.sum(keepdims=True)"):
        (seconds,) = least([timeit.Timer(line, globals={"np": numweld, "x": x, "y": y})])
        print(f"  {line:28} {seconds * 1e9:6.0f} ns")


def python():
    script, best = str(Path(__file__).with_name("plain_python.py")), [{}, {}]
    for _ in range(3):
        for times, command in zip(best, ([], ["-m", "numweld", "run"]), strict=True):
            printed = subprocess.run([sys.executable, *command, script], capture_output=True, check=True).stdout
            times.update({name: min(x, times.get(name, x)) for name, x in json.loads(printed).items()})
    for name, theirs in best[0].items():
        print(f"  {name:28} {best[1][name] / theirs:5.2f} of Python's time under numweld run")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, recording, python)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
