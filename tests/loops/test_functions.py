"""The functions that compiled loops have their own code for give NumPy's bits, errors and warnings."""

import math
import random

import numpy
import pytest
from loops.running import bits, code_of, eagerly
from loops.test_operations import answer

ON_ROWS = """
    sum(x); min(x); max(x); any(x); all(x); np.diag(x); np.flatnonzero(x); np.where(x); x.nonzero(); np.cumsum(x);
    x.cumsum(); np.searchsorted(np.cumsum(abs(x)), y[0]); np.searchsorted(np.arange(-4, 9) * 0.5, y[1], "right");
    np.isclose(x, y); np.isclose(float(x[0]), float(y[0]), atol=1); np.allclose(x, x + y * 1e-6); np.array_equal(x, y);
    np.array_equal(x, x); np.mean(x > y); (x > 0).astype(int).mean(); np.var(x); x.std(ddof=1); np.round(x, 2);
    round(x[0], 3); np.round(float(y[0]), 1); np.polyval(x, y); np.polyval(x, float(y[0])); np.cross(x[:3], y[-3:]);
    np.roll(x, len(y) - 7); np.diff(x); np.concatenate((x, y, x[::-2])); np.hstack([x, y]); np.vstack([x, y]);
    np.column_stack((x, y)); np.stack([x, y], axis=-1); np.array([x, y]); np.linspace(x[0], y[0], len(x));
    np.linspace(0, float(y[0]), 7, endpoint=False); np.sum(x[0]); np.max(float(y[0])); np.mean(y[0]); np.all(y[0]);
    np.append(x, y); np.append(x, 3);
    np.isclose(x, 0); np.isclose(len(x), 3); np.arange(len(x), -3, -2); np.eye(len(x)); np.size(x) + np.shape(y)[0];
    old.choice(len(x), p=abs(x) / abs(x).sum()); rng.choice(y, p=x * x / (x * x).sum());
    rng.choice(len(x), p=abs(x) / abs(x).sum()); old.choice([3, 5], p=[0.25, 0.75])
"""
ON_MATRICES = """
    x.flatten(); np.trace(x); x.var(); np.std(x, axis=0); x.std(1, ddof=1); np.linalg.norm(x); np.mean(x > 0);
    np.linalg.norm(x, axis=1); np.linalg.norm(x, axis=0, keepdims=True); x.sum(axis=1, keepdims=True);
    x - x.max(-1, keepdims=True); x.mean(0, keepdims=True); np.roll(x, 2, axis=1); np.roll(x, shift=-1, axis=0);
    np.diff(x); np.diff(x, axis=0); np.concatenate([x, y], axis=1); np.hstack((x, y)); np.vstack((x, y));
    np.stack((x, y), 1); np.array([x, y]); np.polyval(y[0], x); x[np.arange(3) - 1]; x[x[:, 0] > 0];
    x[np.arange(3), np.arange(3) - 2]; x[np.arange(2)[:, None], np.arange(3)]; x[np.arange(6).reshape(2, 3) % 3]
"""
CASES = [(call.strip(), axes) for axes, calls in enumerate((ON_ROWS, ON_MATRICES), 1) for call in calls.split(";")]
PROGRAM = """
old, rng = np.random.RandomState(1), np.random.default_rng(1)

def once(x, y):
    for _ in range(1):
        result = {}
    return result
"""
AWKWARD = [0.0, -0.0, 1.0, 0.5, -2.5, 1e308, -1e308, math.inf, -math.inf, math.nan]


def operands(rng, shape, dtypes, is_awkward):
    for dtype in dtypes:
        values = rng.normal(0, 3, shape)
        if is_awkward:
            values = numpy.where(rng.random(shape) < 0.5, rng.choice(AWKWARD, shape), values)
        with numpy.errstate(all="ignore"):
            yield values.astype(dtype)


def outcomes(call, pairs):
    """How many of the pairs machine code answered for."""
    spaces = [{"np": numpy} for _ in range(2)]
    for is_instrumented, namespace in enumerate(spaces):
        exec(code_of(PROGRAM.format(call), is_instrumented), namespace)
    with eagerly() as fared:
        for x, y in pairs:
            expected, found = (answer(namespace["once"], x, y) for namespace in spaces)
            assert found == expected, f"{call} of {x!r} and {y!r}"
    assert len({repr([bits(namespace[name]) for name in ("old", "rng")]) for namespace in spaces}) == 1
    return fared().entries - 2 * fared().exits  # after an exit, the code is entered again to end the loop


@pytest.mark.parametrize(("call", "axes"), CASES)
def test_on_doubles_it_needs_no_python(call, axes, monkeypatch):
    rng, shapes = numpy.random.default_rng(0), [(3,), (9,), (150,)] if axes == 1 else [(3, 4), (20, 11)]
    pairs = [list(operands(rng, shape, "dd", False)) for shape in shapes * 4]
    monkeypatch.setattr("numweld.loops.running._Machine._call", lambda *args: 0)  # a call back is then an exit
    monkeypatch.setattr("numweld.loops.running._spare_machines", [])
    assert outcomes(call, pairs) == len(pairs)


@pytest.mark.parametrize("call", ["x[y > 0]", "x[np.arange(2), np.arange(2)]", "np.trace(x)"])
def test_a_small_result_of_a_large_matrix_is_left_to_python(call):
    assert outcomes(call, [(numpy.ones((300, 300)), numpy.arange(300) - 297.0)]) == 0


@pytest.mark.parametrize(("call", "axes"), CASES)
def test_awkward_values_types_and_layouts(call, axes):
    rng, choose = numpy.random.default_rng(0), random.Random(call)
    shapes = [(0,), (1,), (2,), (3,), (3,), (12,), (600,)] if axes == 1 else [(0, 3), (1, 4), (4, 1), (3, 3), (9, 17)]
    compiled = 0
    for dtypes in "dd", choose.choices("?bBilLfdD", k=2):
        pairs = [list(operands(rng, shape, dtypes, number % 2)) for number in range(6) for shape in shapes]
        pairs += [(x[::-1].T, y.T) for x, y in pairs[-3:]] + [(pairs[-1][0], pairs[-2][1])]
        compiled += outcomes(call, pairs)
    assert compiled
