"""A share of NumPy's own tests fails only where the list says. `runner.py` runs them all."""

import pytest
from numpy_suite import runner

SHARES = {
    "auto": ["_core.indexing", "lib.arraysetops", "lib.histograms", "lib.nanfunctions", "lib.shape_base"],
    "always": ["_core.function_base", "lib.shape_base", "lib.twodim_base", "lib.type_check"],
}


@pytest.mark.parametrize("fuse", SHARES)
def test_a_share(monkeypatch, fuse):
    monkeypatch.setenv("NUMWELD_FUSE", fuse)
    outcomes = runner.run(SHARES[fuse], jobs=1)
    assert len(outcomes) > 150
    assert runner.surprises(outcomes, runner.current_mode()) == {}


def test_a_new_failure_and_a_new_pass_are_both_surprises():
    listed = next(test for test in runner.known_failures("auto") if "*" not in test)
    outcomes = {listed: ["passed", ""], "lib.new::test_new": ["failed", "why"], "lib.new::test_fine": ["passed", ""]}
    assert runner.surprises(outcomes, "auto").keys() == {listed, "lib.new::test_new"}
