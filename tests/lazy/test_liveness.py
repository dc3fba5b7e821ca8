"""Small results do not keep large dead arrays alive, and a flush does not search unrelated pending work."""

import gc

import numpy
import pytest
from oracle import LARGE, assert_same, check, sample

import numweld as np
from numweld.arrays.core import snapshots
from numweld.lazy import liveness
from numweld.lazy.tape import tape

N = 4_000_000


@pytest.mark.parametrize("result", ["a[a < 10]", "a[fixed]", "a[a < 10] * 2", "a.reshape(-1, 4).max(0)", "a[:9] + 1"])
@pytest.mark.parametrize("source", ["np.array(host + k)", "computed(np.roll(base, k) + k)"])
def test_small_results_let_their_sources_go(source, result):
    def run(np, computed, watch):
        host = numpy.arange(N) * 1.0
        names = {"np": np, "host": host, "base": np.array(host), "fixed": np.array(host < 7), "computed": computed}
        computed(names["base"]), computed(names["fixed"])
        kept, before = [], watch()
        for names["k"] in range(12):
            names["a"] = eval(source, names)
            kept.append(eval(result, names))
            assert watch() - before <= 5.5 * 8 * N
        return kept

    gc.collect()
    ours = run(np, lambda x: (np.synchronize(x), x)[1], lambda: np.memory.stats().used)
    assert_same(ours, run(numpy, lambda x: x, lambda: 0))


def test_selections_let_go_of_sources_that_die_later():
    before = np.memory.stats().used
    sources = [np.array(numpy.arange(N) + k * 1.0) for k in range(8)]
    kept = [a[a < 10] for a in sources]
    del sources
    (np.array(numpy.ones(N)) + 1).sum()
    assert np.memory.stats().used - before <= 2.5 * 8 * N
    assert [len(x) for x in kept] == list(range(10, 2, -1))


def test_a_flush_does_not_look_at_unrelated_pending_work(monkeypatch):
    monkeypatch.setenv("NUMWELD_VERIFY", "0")  # the verifier does search
    x, searches = np.array(sample(LARGE + 3, "int64")), []
    np.synchronize()
    waiting = [x + k for k in range(40)]
    live = type(tape).live
    monkeypatch.setattr(type(tape), "live", lambda tape: searches.append(1) or live(tape))
    reach, reached = liveness.reach, set()
    monkeypatch.setattr(liveness, "reach", lambda *args: reached.update(found := reach(*args)) or found)
    assert [(x * k).sum() for k in range(30)] == [k * sample(LARGE + 3, "int64").sum() for k in range(30)]
    assert not searches and reached.isdisjoint(each._storage.node for each in waiting)
    assert waiting[39][0] == x[0] + 39


def test_nothing_searches_the_heap(either_way, monkeypatch):
    monkeypatch.delattr(gc, "get_referrers")
    x = np.arange(100_000.0)
    views = [x[k % 5 :] for k in range(300)][::100]
    with pytest.raises(ValueError, match="resize"):
        x.resize(20)
    x.free()
    for view in views:
        with pytest.raises(np.errors.DeviceError, match="freed"):
            view.sum()


@pytest.mark.parametrize("n", [100, 100_000])
@pytest.mark.parametrize("failing", ["x[10**6]", "x[10**6] = 1", "x[:3] = [1, 2]", "x[0] = 'a'", "x[[10**6]]"])
def test_a_kept_traceback_changes_nothing(either_way, n, failing):
    def program(np, x):
        for i in range(100):
            x[i]
        with pytest.raises((IndexError, ValueError)) as kept:
            exec(failing, {"x": x})
        x[:] = np.roll(x, 1) + 1
        first = x[0]
        x[5] = 7
        return first, x.sum(), kept.type

    check(program, numpy.zeros(n))


def test_no_result_takes_over_a_snapshot_that_has_left_the_cache():
    source, offsets = sample((LARGE // 8, 8)), numpy.arange(LARGE // 8.0)
    x = np.array(source)
    totals = (x * 2).sum(axis=1) - np.array(offsets)
    snapshots._latest.clear()
    numpy.testing.assert_allclose(totals, (source * 2).sum(axis=1) - offsets)


def test_a_state_made_from_a_mask_is_not_computed_again_from_the_start(new_plans):
    host = (sample(LARGE) > 0).astype(int)
    state, plans = np.array(host), new_plans()
    for _ in range(20):
        state, host = (xp.where(xp.roll(x, 1) != x, 1, 0) for xp, x in ((np, state), (numpy, host)))
        assert state.sum() == host.sum()
    assert len(plans) <= 2
