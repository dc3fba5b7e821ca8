"""NumPy's functions give NumPy's answers, and run where the docs say that they do."""

import numpy
import pytest
from arrays.functions import calls
from oracle import check

import numweld

ARRAYS = calls.arrays()


def _lines(text):
    return pytest.mark.parametrize("line", text.strip().splitlines(), ids=lambda line: line[:40])


def _check(line, **tolerance):
    names = [name for name in ARRAYS if name in compile(line, "", "eval").co_names]
    inputs = [ARRAYS[name] for name in names]
    return check(
        lambda np, *given: eval(line, {"np": np, **dict(zip(names, given, strict=True))}), *inputs, **tolerance
    )


def _handed_off(profile):
    return [entry.name for entry in profile.entries if entry.kind in ("library", "fallback")]


@_lines(calls.EXACT)
def test_fused_exactly(either_way, line):
    assert not _handed_off(_check(line))


@_lines(calls.CLOSE)
def test_fused_within_rounding(either_way, line):
    loose = 1e-4 if "f" in compile(line, "", "eval").co_names else 1e-11
    assert set(_handed_off(_check(line, rtol=loose, atol=loose))) <= {"_unwrap"}  # NumPy 2.6 has that in C


@pytest.mark.parametrize("line", ["np.repeat(v[:3], 1 << 61)", "np.tile(v, 1 << 50)", "np.pad(v, 1 << 61)"])
def test_a_result_larger_than_any_array_is_numpys_error(either_way, line):
    for module in numpy, numweld:
        with pytest.raises(ValueError):
            eval(line, {"np": module, "v": module.ones(60_000)})


def test_resizing_a_read_only_array(either_way):
    def program(np, x):
        (y := x + 1).flags.writeable = False
        y.resize(50_000, refcheck=False)
        return y, y.flags.writeable

    check(program, numpy.arange(60_000))


@_lines(calls.LIBRARY)
def test_by_the_devices_library(either_way, line):
    loose = 2e-3 if "f" in compile(line, "", "eval").co_names else 1e-9
    profile = _check(line, rtol=loose, atol=loose)
    assert not [entry.name for entry in profile.entries if entry.kind == "fallback"]


@_lines(calls.ON_THE_DEVICE)
def test_on_the_device(either_way, line):
    loose = 2e-3 if "f" in compile(line, "", "eval").co_names else 1e-9
    profile = _check(line, rtol=loose, atol=loose)
    assert sum(entry.nbytes for entry in profile.entries if entry.kind in ("download", "fallback")) < 10_000
    if either_way == "always":
        assert any(entry.kind == "kernel" for entry in profile.entries)


@_lines(calls.HANDED_OFF)
def test_handed_off(either_way, line):
    _check(line, rtol=1e-9, atol=1e-9)


def test_a_triangles_mask_is_made_on_the_device(as_on_gpu):
    assert _check("np.triu(a, 1)").bytes_uploaded < 10_000


def test_the_mean_of_an_empty_selection_warns(either_way):
    x = numweld.arange(60_000.0)
    with pytest.warns(RuntimeWarning, match="Mean of empty slice"), numpy.errstate(invalid="ignore"):
        assert numpy.isnan(x[x < 0].mean())


@pytest.mark.parametrize(
    "key", ["1:9:0, :70000", "5:, :70000", "'a':3, :70000", "9:2, :70000", "3", "[slice(300)] * 2"]
)
def test_an_unusual_grid_is_numpys(either_way, key):
    check(lambda np: eval(f"np.mgrid[{key}]"))


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_from_the_constructor_fuses(order):
    with numweld.profile() as profile:
        x = numweld.ndarray((300, 200), "f4", order=order)
        x[...] = 2
        assert x.sum() == 120_000
    assert x.strides == numpy.empty((300, 200), "f4", order).strides and type(x) is type(x + 1)
    assert profile.kernels and not profile.bytes_uploaded


def test_a_fused_functions_warning_names_the_callers_line():
    with pytest.warns(RuntimeWarning, match="Mean of empty slice") as caught:
        numweld.nanmean(numweld.full((200, 300), numpy.nan), 0)
    assert [warning.filename for warning in caught] == [__file__]
