"""The fused ufuncs of `scipy.special`, against SciPy's own."""

import numpy
import pytest
from oracle import LARGE, check, sample

from numweld.graph.special import FORMULAS

special = pytest.importorskip("scipy.special")
NAMES = [name.removeprefix("special.") for name in FORMULAS]


def _arguments(dtype, seed):
    """Special values, probabilities, the whole of the tails, and every magnitude."""
    rng, count = numpy.random.default_rng(seed), LARGE // 4
    wide = numpy.exp(rng.uniform(-80, 80, count)) * rng.choice([-1, 1], count)
    parts = sample(count, dtype, seed, special=True), rng.random(count), rng.uniform(-40, 40, count), wide
    return numpy.concatenate(parts).astype(dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", NAMES)
def test_values(name, dtype):
    ufunc, limits = getattr(special, name), numpy.finfo(dtype)
    inputs = [_arguments(dtype, seed) for seed in range(ufunc.nin)]
    if name == "gammaln":  # SciPy overflows early for these
        inputs[0][(abs(inputs[0]) < limits.tiny) & (inputs[0] != 0)] = 1
    atol = 64 * limits.eps if name == "gammaln" else limits.tiny
    seen = check(lambda np, *args: ufunc(*args), *inputs, rtol=16 * limits.eps, atol=atol)
    assert (seen.kernels, seen.library_calls, seen.fallbacks) == (1, 0, 0)


def test_it_fuses_with_its_neighbours():
    def program(np, x, counts):
        special.expit(x * 2, out=x)
        return special.ndtr(x - 1) * special.xlogy(counts, 3) + special.erf(counts[::-1])

    seen = check(program, sample(LARGE), sample(LARGE, "int32"), rtol=1e-13, atol=1e-14)
    assert seen.kernels <= 2 and seen.library_calls + seen.fallbacks == 0


def test_the_rest_is_left_to_scipy():
    def raising(np, x):
        with special.errstate(singular="raise"):
            return special.gammaln(np.floor(x))

    check(raising, sample(LARGE))
    check(lambda np, x: (special.erf(x + 1j), special.j0(x), special.erf(x, dtype="f4")), sample(LARGE))
