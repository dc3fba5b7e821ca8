"""Lines that take each way through the native code, errors included, and the names that they use."""

# ruff: noqa: E501

import contextlib
import functools
import json
import operator

import numpy

import numweld as np
from numweld._native import config
from numweld.lazy import tiers

# NumPy 2.4 itself leaks a reference to the default dtype in `zeros` and `empty`, so those name one.
LINES = """
a + b; a * 2.0; s * a; s < a; s == s; s < real; 2 - a; -a; a ** 2; divmod(a, b); a < b; a @ b; c = a.copy(); c += b; c **= 2; c /= 2
np.add(a, b, out=a.copy()); np.add(a, [1] * 10); np.modf(a); np.sqrt(2.0); numpy.sin(a); numpy.sum(a); a + real
a[1]; a[2:5]; m[1]; m[..., None]; a[k]; a[[1, 2]]; a[a > 0]; m[k, k]; a[True]; m[(k,), 1]; m[range(2), (1, 2)]; m[np.array(1)]; list(m); list(a); near[(1, 2), :]; words[1:]; words[k]; words == words
a[1] = 1; a[2:4] = 1; a[k] = b[:2]; a[:3] = near[0, :3]; a[k] = far[:2]; words[0] = "a"
np.zeros(3, "f4"); np.empty((2, 2), "f4"); np.arange(1, 9, 2); np.eye(3, dtype="f4"); np.full(3, 1, "f4"); np.zeros(70_000, "f4"); np.ones(3, "f4", device="cpu")
np.asarray(a); np.asarray(real); np.split(a, 2); np.concatenate([a, b]); np.linalg.eigh(m); np.nonzero(a); np.array([a, b])
a.sum(); a.astype(object) + 1; m.T; a.reshape(2, 5); repr(a); rng.random(3); rng.random(); np.nditer(a); np.tile(a, 9000)
far + far; far * 2.0; far / 2; far ** 2; np.exp(far); far[1:] + far[:-1]; far + 1 + far[::-1]; wide + a; a[:, None] - many
x = far + 1; x += far; x[1:] *= 2; np.multiply(x, x, x); x[far > 0] = 1; x.shape = (2, -1); x.sum()
for _ in range(2): u = far.reshape(-1, 16) + 1; u[1:-1] = u[2:]; u[0] = u[1]; u[-1] = 2; u[1:] += 1; u[0, :1] = 1.5; u[:2, :10] = a; u[0] = u[1] > 0
u = np.ones((40_000, 3), "f8"); u[0, 0] = 2; [u[:, k] + u[::-1, k - 1] for k in range(3)]; v = u.reshape(3, -1); v[1] = v[0] + v[2]; v[2] = v[0] + v[1]
far[3]; far[1:5]; far[:0]; far.shape; far.strides; len(far); far.__class__; isinstance(far, list); far[None, None, None, None, None]
near[1, 2]; near[1, :5]; near[1, :10] + a; near[1, :10] += a; near[1, 2] = 3; near[k]; near[0][k]; a[order[:2]]; near[1] = near[2]
np.einsum("ii->i", near[:3, :3]); np.sum(near[1]); np.add(a, b, out=near[0, :10]); memoryview(near[1:]); list(near[:2])
y = far[far > 9]; y + 1; len(y); y[:]; y += 1; z = far[far > 0]; z.dtype
x = np.arange(1000.0); w = x % 3 > 0; x[w] = x[w]; x[w] = 1; x[w] = x[w][::-1]; x.reshape(500, 2)[w[:500]]; x[x < 0]
near @ near[0]; near[0] @ near[:, 1:]; near @ numpy.ones(300, "f8"); np.nonzero(far > 0); len(far[far > 0]); (far * far).sum()
with on_numpy(): x = near + 1; x *= x; x[1:] = near[1:]; x[x > 0] = x[x > 0]; x[order]; x.sum(0); a[:, None] - many; np.sort(x)
library.keep(a, [far, (a, {"k": b})], np.sum, np.ndarray, np, key=a); library - a; library[near]; library.x = b; library[a] = b
json.dumps([1, 2]); list(map(library.keep, [a], [near])); functools.partial(library.keep, a)(near); type(a); operator.add(a, b)
""".strip().splitlines()
FAILING = """
a + m[:3, :3]
a[99]
a[range(10**30),]
x = far + 1; x[1:] = 10**400
x = far + 1; x[1:] = far
x = far + 1; x[1:, 2:] = 1
a[k] = m
x = np.arange(1000.0); x[x > 1] = x
with on_numpy(): near + far
far[10**9]
near[1, 10**9] = 1
near[1, :3] += a
del far[0]
far + "text"
np.ones(-1, "f4")
(far > 0).astype("u1") + 1000
library.fail(a, [near])
""".strip().splitlines()


class Library:
    """`owner_of` takes it for a library's, since its module is neither the user's nor Python's."""

    __module__ = "some_library"
    keep = __sub__ = __getitem__ = __setitem__ = __setattr__ = eval(
        "lambda self, *args, **kwargs: args[0]", {"__name__": "some_library"}
    )
    fail = eval("lambda self, *args: 1 / 0", {"__name__": "some_library"})


@contextlib.contextmanager
def on_numpy():
    tiers._account.work = 0
    config.is_tiered, config.on_numpy, config.unwatched_work = True, True, 150_000
    try:
        yield
    finally:
        config.end_tiers()


def names():
    made = {"a": np.ones(10), "b": np.ones(10), "m": np.eye(10), "k": np.array([1, 2]), "words": np.array(["a"] * 3)}
    made |= {"s": np.float64(2), "real": numpy.ones(10), "many": np.ones(9000), "rng": np.random.default_rng(0)}
    made |= {"far": np.ones(1 << 16) + 1, "wide": np.ones((7000, 10)) + 1, "library": Library()}
    made |= {"near": np.array([[1.0] * 300] * 300), "order": np.array([1] * 40_000)}
    np.synchronize(made["far"], made["wide"])
    return made | {
        "np": np,
        "numpy": numpy,
        "json": json,
        "functools": functools,
        "operator": operator,
        "on_numpy": on_numpy,
    }
