"""Large structured arrays: their numeric fields fuse, and all else is as in NumPy."""

import copy
import pickle

import numpy
import pytest
from oracle import LARGE, assert_same, check, sample

import numweld

PAIR = [("u", "f8"), ("v", "f8")]
MIXED = numpy.dtype([("u", "f8"), ("flag", "?"), ("half", "f2"), ("v", "i4"), ("at", [("xy", "f4", 2)])], align=True)
PACKED = [("v", "i2"), ("u", "f8")]
NAMED = [("u", "f8"), ("v", "f8"), ("name", "U2")]
USES = """
z.copy(), z.T, z.reshape(-1), z.T.ravel(), z[::2, 1:], z[None], z[:0], z[3], z[[1, 5]], z[x > 0], z[["v", "u"]]
z.shape, z.ndim, len(z), z.nbytes, z.strides, z.dtype, z.flags.owndata, z["u"].base is z, z[1:]["v"].base is z
z[3, 4].tolist(), z[5].tolist(), repr(z), str(z[0]), z.item(7), z.flat[9].tolist(), next(iter(z))
np.sort(z.ravel(), order="v"), np.argsort(z[0], order=["v", "u"]), np.unique(z[:9]), np.concatenate([z, z])
np.array([z, z]), np.stack([z, z], 1), np.roll(z, 1), np.where(x > 0, z, z[::-1]), np.take(z, [4]), np.tile(z, 2)
np.zeros_like(z), np.array(z), np.asarray(z) is z, np.ascontiguousarray(z.T), np.flip(z), np.repeat(z, 2), z.real
z == z[::-1], z != z[0, 0], np.array_equal(z, z), np.count_nonzero(z), z.nonzero(), z.view("u1")[:, :2]
z.view(np.recarray).u.sum().round(6), z.astype([(name, "f4") for name in "uv"]) if len(z.dtype) == 2 else 0
pickle.loads(pickle.dumps(z)).tolist()[0], copy.deepcopy(z), np.broadcast_to(z, (2, *z.shape))["u"] + 1
z.copy()["u"] * 2, z.T["v"] + 1, z.reshape(-1)[::3]["u"].max(), z[["u"]]["u"] + x, np.delete(z, 3, 0)
z + 1
z.sum()
np.sin(z)
x * z
z @ z
z["w"]
z[999]
x[z]
np.clip(z, 0, 1)
np.add(x, x, out=z)
z.astype(float)
z[0, 0]["u"] = 7
record = z[2, 2]; z["u"] += 1; record["v"] = 5; z["v"] *= 2; result = record["u"]
z[1:] = z[:-1]
z[x > 0] = z[0, 0]
z[...] = 3
z[...] = x
z[["u", "v"]] = (1, 2)
z["u"] = [1.5] * 256
z["u"] = "text"
z["u"][x > 0] = z["v"][x > 0]
z.fill(1); z.sort(order="u")
np.copyto(z, z[::-1])
x[...] = z
x[x > 0] = z[x > 0]
other = np.zeros(2, object); other[0] = z; other[1] = x; result = other[0] is z, other[1] is x
result = np.zeros(x.shape, "U1")[x > 0].size, np.zeros(x.shape, "g")[(x > 0).nonzero()].size
other = np.zeros((2, 256), z.dtype); other[...] = z[:2]; result = other
z.shape = (-1,); result = z["u"] * 2
z.flags.writeable = False; z["u"] += 1
other = np.zeros(z.shape, z.dtype.descr); other.dtype.names = "abc"[: len(z.dtype)]; result = other["a"]
for k in range(200): z[k, 0] = z[0, k]; z["u"][k, 1] += z[k, 0]["v"]
"""


def _plain(value):
    """Structured arrays as their fields, which the oracle can compare."""
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, numweld.ndarray) and value.dtype.names:
        return [value.dtype, *(_plain(value[name]) for name in value.dtype.names)]
    return value


def _filled(np, x, dtype):
    z = np.zeros(x.shape, dtype)
    z["u"], z["v"] = x, x[::-1] * 9
    return z


@pytest.mark.parametrize("line", USES.strip().splitlines(), ids=lambda line: line[:30])
@pytest.mark.parametrize("place", ["here", "as_on_gpu"])
def test_any_use_is_as_in_numpy(request, line, place):
    def program(np, x):
        z = _filled(np, x, PAIR if place == "here" else [("u", "f8"), ("v", "i4"), ("rest", "f4")])
        scope = {"np": np, "x": x, "z": z, "pickle": pickle, "copy": copy, "result": None}
        exec(line if " = " in line or ";" in line else f"result = {line}", scope)
        return _plain((scope["result"], z, z["u"] + 1))

    if place != "here":
        request.getfixturevalue(place)
    check(program, sample((256, 256)))


@pytest.mark.parametrize("dtype", [PAIR, MIXED, PACKED, NAMED], ids=["pair", "mixed", "packed", "named"])
def test_a_stencil_over_fields(as_on_gpu, dtype):
    def program(np, x):
        z = _filled(np, x, dtype)
        u, v = z["u"], z["v"]
        for _ in range(3):
            u[1:-1] += 0.1 * (u[2:] + u[:-2]) - v[1:-1]
            v[1:-1] += (u[2:] > u[:-2]).astype(v.dtype)
        return u, v

    seen = check(program, sample(LARGE))
    if dtype is PAIR or dtype is MIXED:
        assert seen.bytes_downloaded + seen.bytes_uploaded + seen.fallbacks == 0 and seen.kernels <= 16


def test_a_write_to_one_field_keeps_the_bits_of_the_others():
    def program(np, noise):
        z = np.zeros(LARGE, MIXED)
        z.view("u1")[...] = noise
        z["u"], z["half"], z["flag"] = 1, 2, True
        z["at"]["xy"][:, 1] = z["v"]
        return z.view("u1")

    check(program, sample(LARGE * MIXED.itemsize, "int8").view("u1") * 5)


def test_a_library_sees_and_changes_the_same_memory(as_on_gpu):
    z = numweld.zeros(LARGE, PAIR)
    z["u"] += 1
    numpy.asarray(z)["v"] = numpy.asarray(z)["u"] * 2
    assert_same(z["u"] + z["v"], numpy.full(LARGE, 3.0))


def test_records_of_no_bytes(fused):
    empty = numpy.dtype([("u", "f8", 0)])
    loaded = pickle.loads(numweld.zeros(10, empty).dumps())
    assert (loaded.dtype, loaded["u"].shape) == (empty, (10, 0))
