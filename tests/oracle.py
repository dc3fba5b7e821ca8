"""Run the same code on NumPy and on numweld, and compare all that a program could see of the results."""

import os
import subprocess
import sys
import textwrap
import warnings

import numpy
import pytest

import numweld

DTYPES = [
    numpy.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
]
LARGE = 1 << 16  # elements: enough to be fused under the default settings, and shared among threads


def sample(shape, dtype="float64", seed=0, special=False):
    """Seeded values of any dtype; `special` mixes in a share of extremes, zeros, infinities, NaNs and subnormals."""
    rng, dtype = numpy.random.default_rng(seed), numpy.dtype(dtype)
    if dtype.kind == "c":
        made = numpy.empty(shape, dtype)
        made.real, made.imag = (sample(shape, made.real.dtype, seed * 2 + half + 1, special) for half in range(2))
        return made
    if dtype.kind == "b":
        return numpy.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        limits = numpy.finfo(dtype)
        made = numpy.asarray(rng.uniform(-4, 4, shape)).astype(dtype)
        odd = [
            0.0,
            -0.0,
            1,
            -1,
            0.5,
            2,
            numpy.inf,
            -numpy.inf,
            numpy.nan,
            limits.max,
            limits.tiny,
            -limits.smallest_subnormal,
        ]
    else:
        limits = numpy.iinfo(dtype)
        made = numpy.asarray(rng.integers(max(limits.min, -50), 50, shape)).astype(dtype)
        odd = [0, 1, limits.max, limits.min, limits.max - 1, -1 if dtype.kind == "i" else 2]
    if special:
        chosen = numpy.asarray(rng.random(shape) < (0.3 if special is True else special))
        made[chosen] = rng.choice(numpy.array(odd, dtype), chosen.sum())
    return made


def order_of(x):
    return sorted((k for k in range(x.ndim) if x.shape[k] > 1), key=lambda k: -abs(x.strides[k]))


def assert_same(got, wanted, rtol=0.0, atol=0.0, order=True, note=""):
    """The kind of object, dtype, shape, memory order and values; with no tolerance, the signs of zeros too."""
    if isinstance(wanted, (tuple, list)):
        assert isinstance(got, (tuple, list)) and len(got) == len(wanted), note
        for one, other in zip(got, wanted, strict=True):
            assert_same(one, other, rtol, atol, order, note)
        return
    if not isinstance(wanted, (numpy.ndarray, numpy.number, numpy.bool_, float, complex)):
        assert type(got) is type(wanted) and got == wanted, note
        return
    if isinstance(wanted, numpy.ndarray):
        assert isinstance(got, numweld.ndarray), f"{note}: got {type(got)}"
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), note
        assert not order or not wanted.size or order_of(got) == order_of(wanted), (
            f"{note}: {got.strides}, {wanted.strides}"
        )
    else:
        assert type(got) is type(wanted), f"{note}: got {type(got)}, not {type(wanted)}"
    got, wanted = numweld.to_numpy(got), numpy.asarray(wanted)
    if wanted.dtype.kind not in "fc":
        numpy.testing.assert_array_equal(got, wanted, err_msg=note)
        return
    if rtol or atol:
        with numpy.errstate(all="ignore"):
            numpy.testing.assert_allclose(got, wanted, rtol, atol, err_msg=note)
        return
    for one, other in ((got.real, wanted.real), (got.imag, wanted.imag)):
        numpy.testing.assert_array_equal(one, other, err_msg=note)
        numpy.testing.assert_array_equal(
            numpy.signbit(one) & (one == 0), numpy.signbit(other) & (other == 0), err_msg=note
        )


def check(program, *inputs, rtol=0.0, atol=0.0, order=True):
    """`program(np, *arrays)` must give, raise and do to its inputs what it does on NumPy. Returns its profile."""
    theirs = [x.copy("K") for x in inputs]
    ours = [numweld.array(x) for x in inputs]
    numweld.synchronize(*ours)
    with warnings.catch_warnings(action="ignore"):
        try:
            wanted = program(numpy, *theirs)
        except Exception as error:
            with numweld.profile() as profile, pytest.raises(type(error)):
                program(numweld, *ours)
        else:
            with numweld.profile() as profile:
                got = program(numweld, *ours)
                numweld.synchronize(got)
            assert_same(got, wanted, rtol, atol, order)
    assert_same(ours, theirs, rtol, atol, order)
    return profile


def run_python(code, timeout=120, **environment):
    """The standard output of `code` in a new process, which must succeed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
