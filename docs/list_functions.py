"""Write functions.md, the table of where each of NumPy's functions runs, from the registry."""

import importlib
import itertools
from pathlib import Path

import numpy

from numweld.arrays.dispatch.registry import how_it_runs
from numweld.arrays.scipy.calls import VERSIONS
from numweld.graph.special import FORMULAS

KINDS = {"fused": "Fused", "view": "No data moves", "library": "Library", "host": "Host"}
PAGE = """\
# Where each function runs

Every function gives NumPy's answer, wherever it runs. `python docs/list_functions.py` writes this page, here from
NumPy {version}.

| Place | Meaning |
|---|---|
| Fused | Recorded, and compiled into one kernel with its neighbours. |
| No data moves | It gives a view, or reads only shapes and dtypes. |
| Library | The device's library runs it, or its costliest step, with no copy: CuPy on a GPU, and NumPy on the CPU. |
| Host | NumPy runs it at the call. A GPU's arrays are downloaded first, and `profile()` counts a fallback. |

A call also goes to the host if its arrays are [small](runtime.md#where-small-arrays-live), if its dtype has no
kernels (strings, dates, objects, long double), or if it has a rarer argument, such as `order=` in `sort`. The profile
gives the reason, and a fallback on 16 MiB or more is logged once for each line of your program.

The fields of a large structured array, such as `z["u"]`, are strided views and fuse, if all its fields are aligned
numbers. Fields of one size always are, and `align=True` aligns any. Work on whole records is NumPy's, on the host.

Operators and indexing are fused. Writes through index arrays, and `a[mask]` when its length is needed, use the library.
Dot products, matrix-vector products, products with a side of at most 4, stacks of matrices up to 8×8 and integer
products are fused, as are einsums with no large inner product. On the CPU, BLAS takes a narrow product if its
matrix is a slice or NumPy's own, or is stored and either meets a stored vector or is summed down its columns.
The CPU shares large FFTs, sorts, searches and masks among its cores, with NumPy's results. One long FFT, and a long
`argsort` that has equal keys and is not stable, take one core.
A ufunc's `outer` runs where the ufunc does. `reduce` and `accumulate` are fused for sums, products, extremes and logic;
on a GPU `at` uses the library for `add`, `subtract`, `multiply`, `maximum` and `minimum`, and `reduceat` is fused.
The evaluators of `numpy.polynomial`, such as `chebval`, are fused, and its `fit` functions run where `lstsq` does; its
classes are NumPy's own. `eigh`, `qr` and `svd` go to a GPU only where that is quicker, as a square `svd` is
from 512×512 up.
Large uniform, normal, exponential and integer [draws](runtime.md#random-numbers) are made on the device, and the rest
of `numpy.random` on the host.
"""
SCIPY = """
## SciPy

These ufuncs of `scipy.special` fuse on both devices, for real arguments: {special}.

Under `numweld run` and in notebooks, your own calls to the functions below run on the GPU if one of their arrays is a
large one there. Any other call goes to SciPy, on the host, and `NUMWELD_DEBUG=1` says why one of these did.

| Module | Functions | Left to SciPy |
|---|---|---|
| `scipy.fft` | {fft} | float16; cosine and sine transforms of types 1 and 4, or with a length |
| `scipy.linalg` | `solve_banded` for a tridiagonal matrix, and `lapack.dgtsv` | All but float64 vectors; `overwrite_*`; a system that does not fall apart into 64 or more short ones |
| `scipy.ndimage` | {ndimage} | Integer and complex arrays; `output`, `axes` and `radius`; a window longer than the array; a `cval` other than 0 with no `weights` |
| `scipy.signal` | {signal} | An integer first array; a second that does not fit inside it; `axes` |
| `scipy.sparse` | `A @ x` and `A.dot(x)`, for a CSR matrix and a vector | Other formats; integer vectors |
| `scipy.sparse.linalg` | {sparse_linalg} | `M`, `callback`, complex systems, and operators that are not sparse matrices |
| `scipy.spatial.distance` | {distance} | Metrics other than `euclidean`, `sqeuclidean` and `cityblock`; `w` and `out` |

Filters, convolutions and cosine transforms are CuPy's, in double precision. They leave an array that has a NaN or an
infinity to SciPy. A sparse matrix stays on the host and is copied to the GPU by each call, so `cg` copies it once for
all its iterations. `spsolve` is always SciPy's: on an H100, CuPy's took 7 to 190 times as long for 40,000 unknowns.
CuPy compiles each kind of filter at its first use, which takes seconds, and keeps it on disk.
`benchmarks/scipy_calls.py` times these calls, under `python` and under `numweld run`.
"""  # noqa: E501


def scipy_section():
    names = {}
    for path in [*FORMULAS, *VERSIONS]:
        module, name = path.replace("sparse.linalg", "sparse_linalg").split(".")[-2:]
        names.setdefault(module, []).append(f"`{name}`")
    return SCIPY.format(**{module: " ".join(sorted(own)) for module, own in names.items()})


def kinds():
    """By section, each function's place on the CPU and on a GPU."""
    found = {}
    for path in ("numpy", "numpy.linalg", "numpy.fft", "numpy.ndarray"):
        owner = numpy.ndarray if path == "numpy.ndarray" else importlib.import_module(path)
        names = getattr(owner, "__all__", None) or dir(owner)
        members = {name: getattr(owner, name) for name in sorted(names, key=str.lower) if not name.startswith("_")}
        found[path] = {
            name: tuple(KINDS[place] for place in how_it_runs(member))
            for name, member in members.items()
            if callable(member) and not isinstance(member, type) and name not in ("test", "to_device")
        }
    return found


def page():
    lines = [PAGE.format(version=".".join(numpy.__version__.split(".")[:2])).rstrip()]
    for path, section in kinds().items():
        lines += ["", f"## `{path}`", "", "| CPU | GPU | Functions |", "|---|---|---|"]
        for gpu, cpu in itertools.product(KINDS.values(), repeat=2):
            if names := [f"`{name}`" for name, own in section.items() if own == (cpu, gpu)]:
                lines.append(f"| {cpu} | {gpu} | {' '.join(names)} |")
    return "\n".join(lines) + "\n" + scipy_section()


if __name__ == "__main__":
    Path(__file__).with_name("functions.md").write_text(page())
