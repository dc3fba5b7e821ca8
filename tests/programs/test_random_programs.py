"""Random programs give NumPy's answers, and find a fault that is put back. `seeds.py` runs any number more."""

import pytest
from programs import script, seeds

import numweld
from numweld import thresholds
from numweld.fusion import plan
from numweld.graph.verifier import InvalidPlan

SEEDS = range(400)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    """Its plans for a GPU are verified too, which needs none."""
    seeds.check(seed, pytest.importorskip("numweld.codegen.cuda.backend").CudaBackend(None, 90))


@pytest.mark.parametrize("seed", range(400, 500))
def test_random_program_on_a_gpus_paths(seed, as_on_gpu):
    seeds.check(seed)


@pytest.mark.parametrize("seed", range(500, 600))
def test_random_program_on_a_full_gpu(seed, as_on_gpu):
    with seeds.all_spilled(as_on_gpu):
        seeds.check(seed)


def test_every_threshold_is_scaled():
    """Those in seconds are not sizes: they only say when a loop is compiled."""
    sizes = {name for name, value in vars(thresholds).items() if name.isupper() and not isinstance(value, float)}
    assert script.SCALED.keys() == sizes


@pytest.mark.parametrize(("verify", "found"), [("1", InvalidPlan), ("0", AssertionError)])
def test_a_statistic_that_overwrites_its_input_is_found_and_shrunk(monkeypatch, verify, found):
    """With the verifier off, only a wrong value can give it away."""
    if verify == "0" and numweld.Device().kind == "cuda":
        pytest.skip("a GPU runs so few pieces all at once, so each reads before any writes")

    class Unaware:
        class placement:
            def is_shared_by_pieces(index):
                return False

    donors = plan._donors
    monkeypatch.setattr(plan, "_donors", lambda group, lowering: donors(group, Unaware))
    monkeypatch.setenv("NUMWELD_VERIFY", verify)
    with pytest.raises(found) as caught:
        for seed in SEEDS:
            seeds.check(seed)
    assert caught.type is found and len(caught.value.__notes__[-1].splitlines()) <= 15
