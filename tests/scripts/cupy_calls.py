"""A CuPy script that checks a share of NumPy's functions, and those that give scalars, against NumPy."""

import sys

import cupy
import numpy
from arrays.functions import calls

SCALARS = """
v.sum(), v.max() - v.min(), np.sum(i) // 7, a.mean() ** 2, np.dot(v, v), v @ v, np.linalg.norm(v) < 3, v[3], a[2, -1]
v / v.std(), np.where(a > a.mean(), a.max(), 0), v[v.argmax()], a[i[0, 0], 3], -v[3] * 2, abs(z.sum()), np.all(v < 9)
np.array([v.sum(), v.min()]), np.median(v), np.count_nonzero(i) + 1, np.full(3, v[0]), np.clip(v, v[0], v.max())
np.zeros(int(i.max())), v[: i.max()], np.linspace(v.min(), v.max(), 5), np.arange(i.max()), np.trace(s), [*v[:2]]
"""


def check(got, wanted, line):
    if isinstance(wanted, tuple | list):
        for one, other in zip(got, wanted, strict=True):
            check(one, other, line)
    elif isinstance(wanted, numpy.ndarray | numpy.generic):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), line
        numpy.testing.assert_allclose(got.get(), wanted, 1e-3, 1e-3, err_msg=line)
    else:
        assert got == wanted, line


hosts = calls.arrays()
lines = SCALARS.strip().splitlines()
if sys.argv[1:] == ["all"]:
    lines += (calls.EXACT + calls.CLOSE + calls.LIBRARY).split("\n")
for line in filter(None, lines):
    wanted = eval(line, {"np": numpy} | {name: x.copy("K") for name, x in hosts.items()})
    check(eval(line, {"np": cupy} | {name: cupy.array(x) for name, x in hosts.items()}), wanted, line)
print("checked", len(lines))
