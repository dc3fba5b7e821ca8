"""CPU kernels divide whole vectors in one way, unless a lane is out of its range. So a row has values of one size."""

import platform

import numpy
import pytest
from oracle import check

import numweld as np
from numweld.codegen import targets
from numweld.codegen.llvm.backend import CpuBackend
from numweld.runtime import selection

OLDER = [("haswell", "+avx2,+fma"), ("x86-64", "+sse2")] * (platform.machine() == "x86_64")


@pytest.fixture(params=[(), *OLDER], ids=str, autouse=True)
def processor(request, fused, monkeypatch, new_plans):
    cpu = selection.device_named("cpu")
    targets.backend_for(cpu)
    monkeypatch.setitem(targets.backends, cpu, CpuBackend(cpu, *request.param))
    new_plans()
    with np.Device("cpu"):
        yield


def _divisions(np, x, y):
    return np.fmod(x, y), x % y, x // y


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_beside_a_multiple(dtype):
    rng, limits = numpy.random.default_rng(0), numpy.finfo(dtype)
    shape = limits.nmant + 8, 3 * 1024
    exponents = rng.integers(limits.minexp - limits.nmant, limits.maxexp - shape[0], shape)
    y = numpy.ldexp(rng.uniform(-1, 1, shape), exponents).astype(dtype)
    x = (y * numpy.rint(rng.uniform(-1, 1, shape) * 2.0 ** numpy.arange(shape[0])[:, None])).astype(dtype)
    x[:, 0::3], x[:, 1::3] = numpy.nextafter(x[:, 0::3], 0), numpy.nextafter(x[:, 1::3], 2 * x[:, 1::3])
    y[y == 0], y[0, ::100] = 1, numpy.inf
    assert check(_divisions, x, y).kernels


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_beside_each_power_of_two(dtype):
    powers = 1 << numpy.arange(64, dtype="uint64")
    centres = numpy.concatenate([powers, -powers])[:, None]
    x, y = (centres + numpy.random.default_rng(0).integers(-2, 3, (2, 128, 64)).astype("uint64")).astype(dtype)
    assert check(_divisions, x[:, None], y).kernels
