"""What a profile counts and shows."""

import json
import sys

import numpy
import pytest
from oracle import LARGE, run_python

import numweld as np


def test_counts_lines_phases_and_trace(tmp_path):
    x = np.array(numpy.ones((512, 512)))
    with np.profile() as profile:
        y, line = np.tanh(x) * 3 + 0.25, sys._getframe().f_lineno
        z = y @ x
    assert (profile.kernels, profile.library_calls, profile.fallbacks) == (1, 1, 0)
    assert f"test_profile.py:{line}" in profile.table() and "B/s" in profile.table() and "matmul" in str(profile)
    assert profile.seconds["compute"] > 0 and sum(profile.seconds.values()) >= profile.total * 0.999
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"kernel", "library"} <= {event["cat"] for event in events if event["ph"] == "X"}
    assert z.shape == (512, 512)


def test_copies_are_charged_on_a_gpu(gpu):
    with np.profile() as profile:
        np.to_numpy(np.array(numpy.ones(LARGE)) + 1)
    assert profile.bytes_uploaded == profile.bytes_downloaded == 8 * LARGE
    assert profile.seconds["upload"] > 0 and profile.seconds["download"] > 0


@pytest.mark.parametrize(("level", "shows_source"), [("1", False), ("2", True)])
def test_debug_levels(level, shows_source):
    code = "import sys, numweld; sys.stderr = sys.stdout\nnumweld.exp(numweld.arange(70000.0)).max()"
    printed = run_python(code, NUMWELD_DEBUG=level)
    assert "<string>:2" in printed and ("void" in printed) == shows_source
