"""Draws made on the device have NumPy's values and leave NumPy's state."""

import concurrent.futures

import numpy
import pytest
from oracle import assert_same, run_python, sample

import numweld as np
from numweld import thresholds
from numweld.arrays.functions.draws import drawing
from numweld.graph.random import samplers

N = 300_007  # a prime, so that a uniform draw of this size does not fuse
MODERN = """
g.random(N), g.random((3, 7, 20000)), g.uniform(-2, 5.5, N), g.uniform(3, 4, (512, 512))
g.random(N, 'f4'), g.random(N + 1, np.float32), g.random(N, 'f4')
g.standard_normal(N), g.normal(3, 0.1, (500, 700)), g.normal(0, 0, N), g.standard_normal(out=np.empty(N))
g.lognormal(size=N), g.lognormal(-3, 30, N)
g.standard_exponential(N), g.exponential(2.5, N), g.standard_exponential(N, method='inv')
g.normal(v, 2), g.normal(1, abs(v), (2, N)), g.uniform(v, 9), g.exponential([1, 2], (N, 2)), g.normal(f, 1)
g.integers(1000, size=N), g.integers(-5, 3 << 30, N), g.integers(0, 2**32, N), g.integers(7, 9, N, endpoint=True)
g.integers(-3, 3 << 61, N), g.integers(0, 2**64, N, 'u8')
[g.integers(-100, 30, N + k, 'i1') for k in range(6)], g.integers(0, 40000, N, 'u2')
g.choice(50, N), g.choice(v, (N, 2)), g.choice([2, 3, 5], N, p=[0.25, 0, 0.75])
"""
LEGACY = """
g.rand(N), g.rand(600, 500), g.random_sample((2, N)), g.random(N), g.uniform(5, -2, N), g.uniform(v, 9)
g.randn(N), g.randn(N), g.standard_normal(N + 1), g.normal(1, 3, N), g.normal(v)
g.lognormal(0.5, 2, N), g.standard_exponential(N), g.exponential(3, N)
g.randint(9, size=N), g.randint(-5, 2**31, N), g.randint(0, 2**40 + 1, N), g.randint(0, 5, N, 'u1')
g.choice(50, N), g.choice(v, N), g.choice(3, N, p=[0.5, 0.125, 0.375])
"""
CASES = [("np.random.default_rng(5)", line) for line in MODERN.strip().splitlines()]
CASES += [("np.random.RandomState(5)", line) for line in LEGACY.strip().splitlines()]
CASES += [
    ("np.random.Generator(np.random.MT19937(5))", "g.standard_normal(N), g.integers(0, 2**40, N)"),
    ("np.random.RandomState(np.random.PCG64(5))", "g.randn(N), g.randint(0, 9, N), g.randn(N)"),
    ("np.random.seed(5) or np.random", "g.rand(N), g.randn(2, N), g.normal(scale=2, size=N), g.randint(9, size=N)"),
]


@pytest.fixture
def eager(monkeypatch):
    """Kernels make the first draw already, in several batches and with jumps."""
    for name, value in [("WORTH_A_SAMPLER", 1), ("CPU_DRAW_BATCH", 1 << 16), ("GPU_DRAW_BATCH", 1 << 17)]:
        monkeypatch.setattr(thresholds, name, value)
    monkeypatch.setattr(thresholds, "WORTH_A_JUMP", 1)


def _state(g):
    return g.bit_generator.state if isinstance(g, numpy.random.Generator) else g.get_state(legacy=False)


def _run(module, maker, line):
    """The draws, twice over with NumPy's own single draws between; and the state at the end."""
    names = {"np": module, "N": N, "v": module.array(sample(N)), "f": module.array(sample((600, 500))).T}
    g = names["g"] = eval(maker, names)
    first = eval(line, names)
    between = g.normal(), int(g.choice(7)), g.random()
    return [first, between, eval(line, names)], _state(g)


def _kernels(profile):
    return [entry.name for entry in profile.entries if entry.kind == "kernel"]


@pytest.mark.parametrize(("maker", "line"), CASES, ids=lambda text: text.removeprefix("np.random.")[:28])
def test_values_and_state(eager, maker, line):
    wanted, state = _run(numpy, maker, line)
    with np.profile() as profile:
        got, own_state = _run(np, maker, line)
    assert_same(got, wanted)
    numpy.testing.assert_equal(own_state, state)
    assert "random" in _kernels(profile)
    known = [key for key, sampler in drawing._checked.items() if sampler or key[2] is samplers.inverse_exponential]
    assert known == list(drawing._checked), "a sampler disagrees with this NumPy, which has drawn in its place"


@pytest.mark.parametrize(
    "line",
    [
        "g.random(N, 'f2')",
        "g.random(-N)",
        "g.random(1 << 45)",
        "g.random(N, out=v[::-1])",
        "g.random(N + 1, out=v)",
        "g.normal(0, -1, N)",
        "g.normal(0, -0.0, N)",
        "g.normal(0, v)",
        "g.normal(v, 1, N + 1)",
        "g.normal(1j, 1, N)",
        "g.normal(np.nan, np.inf, N)",
        "g.uniform(-1e308, 1e308, N)",
        "g.uniform(2, 1, N)",
        "g.lognormal(700, 9, N)",
        "g.integers(5, 5, N)",
        "g.integers(5, 6, N)",
        "g.integers(0, 300, N, 'u1')",
        "g.integers(0, 2, N, bool)",
        "g.integers(0, [3, 9], (N, 2))",
        "g.choice(3, N, p=[0.5, 0.5, 0.5])",
        "g.choice(2 * N, N, replace=False)",
        "g.choice(['a', 'b'], N).tolist()",
        "g.standard_normal(N, 'f4')",
        "np.random.Generator(np.random.Philox(1)).random(N)",
    ],
)
def test_errors_and_unusual_arguments_are_numpys(eager, line):
    def outcome(module):
        g = module.random.default_rng(5)
        try:
            found = eval(line, {"np": module, "g": g, "N": N, "v": module.array(sample(N))})
        except Exception as error:
            found = type(error).__name__
        return found, g.bit_generator.state

    assert_same(outcome(np), outcome(numpy))


def test_a_subclass_keeps_its_own_methods(eager):
    class Halved(np.random.RandomState):
        def random_sample(self, size=None):
            return super().random_sample(size) / 2

    assert_same(np.asarray(Halved(1).rand(N)), numpy.random.RandomState(1).rand(N) / 2)


def test_uniform_draws_of_pcg64_fuse(eager):
    ours, theirs = np.random.default_rng(2), numpy.random.default_rng(2)
    np.synchronize()
    before = np.memory.stats().used
    with np.profile() as profile:
        inside = (ours.uniform(-1, 1, 10**6) ** 2 + ours.random(10**6) ** 2 < 1).sum()
    assert inside == (theirs.uniform(-1, 1, 10**6) ** 2 + theirs.random(10**6) ** 2 < 1).sum()
    assert "random" not in _kernels(profile)
    assert sum(entry.nbytes for entry in profile.entries) + np.memory.stats().used - before < 10**6


def test_a_stream_that_has_changed_is_left_to_numpy(eager, monkeypatch):
    monkeypatch.setattr(drawing, "_checked", {})
    build = samplers.build
    monkeypatch.setattr(samplers, "build", lambda formula, is_twister, *options: build(samplers.uniform, is_twister))
    for _ in range(2):
        with np.profile() as profile:
            assert_same(np.random.RandomState(1).exponential(2, N), numpy.random.RandomState(1).exponential(2, N))
    assert not _kernels(profile)


def test_a_draw_with_no_room_leaves_the_generator_as_it_was(eager):
    g = np.random.default_rng(5)
    with pytest.raises(MemoryError):
        g.standard_normal(1 << 42)
    assert g.bit_generator.state == numpy.random.default_rng(5).bit_generator.state


def test_threads_that_share_a_generator_get_different_parts_of_its_stream(eager):
    g = np.random.RandomState(3)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        parts = [np.to_numpy(part) for part in pool.map(g.rand, [N] * 8)]
    wanted = numpy.random.RandomState(3).rand(8, N)
    assert sorted(part.tobytes() for part in parts) == sorted(row.tobytes() for row in wanted)


def test_nothing_is_compiled_until_enough_has_been_drawn():
    code = """
        import numweld as np
        for _ in range(2):
            with np.profile() as profile:
                np.synchronize([np.random.normal(2, 3, 10**6) for _ in range(5)])
            print(any(entry.kind == "kernel" for entry in profile.entries))
    """
    assert run_python(code).split() == ["False", "True"]
