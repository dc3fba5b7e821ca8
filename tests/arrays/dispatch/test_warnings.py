"""With warnings turned into errors, large arrays raise as small ones do, and are fused again afterwards."""

import warnings

import numpy
import pytest
from arrays.functions import calls
from oracle import LARGE, run_python, sample

import numweld as np

LINES = """
np.log(x - 2)
x / 0
np.exp(x * 1000)
x.astype(int) // 0
(x * np.nan).astype(int)
(x * 1e308).sum()
np.nanmax(x.reshape(-1, 2) * np.nan, 1)
np.nanmean(x.reshape(-1, 2) * np.nan, 1)
np.nanstd(x.reshape(-1, 2) * np.nan, 1)
x.reshape(-1, 1).var(1, ddof=1)
x[x > 5].mean()
x[x > 0] / 0
np.divide(x, 0, out=x)
np.isclose(x * np.inf, x * np.inf).all()
np.divide(x, x - 1, out=x, where=x > 1).max()
np.nan_to_num(x * np.inf).max()
np.nanmax(x)
np.sinc(x - 1).max()
np.median(x * np.inf)
np.interp(x * np.inf, [0, 1], [0, 1]).max()
np.linalg.norm(x * 1e200)
np.clip(x * np.inf, 0, 1).max()
"""


def _outcome(module, line, **arrays):
    given = {name: module.array(x) for name, x in arrays.items()}
    with warnings.catch_warnings(action="error"):
        try:
            eval(line, {"np": module, **given})
        except Warning as warning:
            return type(warning), str(warning)
    return None


@pytest.mark.parametrize("mode", ["warn", "ignore"])
@pytest.mark.parametrize("line", LINES.strip().splitlines())
def test_it_raises_just_what_numpy_raises(line, mode):
    with warnings.catch_warnings(action="ignore"):
        eval(line, {"np": np, "x": np.ones(LARGE)})  # so that the next call finds its recipe
    with numpy.errstate(all=mode):
        assert _outcome(np, line, x=numpy.ones(LARGE)) == _outcome(numpy, line, x=numpy.ones(LARGE))


def test_functions_made_of_others_raise_no_warning_of_their_parts():
    arrays = calls.arrays() | {name: sample((200, 300), seed=k, special=True) for k, name in enumerate("ab")}
    for line in (calls.EXACT + calls.CLOSE).split("\n"):
        used = {name: x for name, x in arrays.items() if line and name in compile(line, "", "eval").co_names}
        assert not line or _outcome(np, line, **used) == _outcome(numpy, line, **used), line


@pytest.mark.parametrize(
    ("filters", "raises"),
    [
        ([{"category": RuntimeWarning}], True),
        ([{"message": "invalid value"}], True),
        ([{}, {"action": "ignore", "category": RuntimeWarning, "module": "elsewhere"}], True),
        ([{"category": DeprecationWarning}, {"category": np.exceptions.ComplexWarning}], False),
        ([{"message": "some other matter"}], False),
        ([{}, {"action": "ignore", "category": RuntimeWarning}], False),
    ],
)
def test_only_filters_that_apply_stop_fusion(filters, raises):
    x = np.zeros(LARGE)
    with warnings.catch_warnings(action="ignore"):
        for each in filters:
            warnings.filterwarnings(**{"action": "error"} | each)
        if raises:
            with pytest.raises(RuntimeWarning, match="invalid value encountered in log"):
                np.log(x - 1)
    with warnings.catch_warnings(action="ignore"):
        for each in () if raises else filters:
            warnings.filterwarnings(**{"action": "error"} | each)
        with np.profile() as seen:
            y = np.log(x - 1)
    assert (seen.kernels, seen.library_calls, seen.fallbacks) == (1, 0, 0) and np.isnan(y).all()


def test_an_errstate_that_ignores_them_is_fused():
    with warnings.catch_warnings(action="error"), np.errstate(all="ignore"), np.profile() as seen:
        y = np.log(np.zeros(LARGE) - 1)
    assert (seen.kernels, seen.library_calls, seen.fallbacks) == (1, 0, 0) and np.isnan(y).all()


def test_a_filter_from_the_environment():
    code = "import numweld as np\ntry: np.log(np.zeros(70_000))\nexcept RuntimeWarning as error: print(error)"
    assert run_python(code, PYTHONWARNINGS="error").strip() == "divide by zero encountered in log"
