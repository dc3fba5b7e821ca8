"""What a profile counts and shows."""

import json
import re
import sys

import numpy
import pytest
from oracle import LARGE, run_python
from scripts.running import on_test_device, run, write

import numweld as np
from numweld.control.entries import Entry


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


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("x[:40] += 1", 80),
        ("x[:, ::20] = 3", 50),
        ("y = x[:100] * 2", 200),
        ("y = x[:100] + x[500:600]", 300),
        ("y = x[2:, :400] + x[:-2, :400] + x[1:-1, 1:401]", 800),
        ("y = x[2:] + x[:-2] + x[1:-1]", 2000),
        ("y = x + x[0]", 2000),
        ("y = x.sum()", 1000),
    ],
)
def test_a_kernel_is_charged_the_bytes_that_it_touches(line, rows):
    names = {"x": np.array(numpy.ones((1000, 1000)))}
    np.synchronize(names["x"])
    with np.profile() as profile:
        exec(line, names)
    assert sum(entry.nbytes for entry in profile.entries if entry.kind == "kernel") == pytest.approx(8000 * rows, 0.02)


def test_advice_names_the_costliest_lines_and_their_causes():
    profile = np.profile()
    sites = [
        (code, len(code.co_code) - 2) for code in (compile("\n" * line + "x", "a.py", "eval") for line in range(5))
    ]
    profile.total = 10.0
    profile.entries = [
        Entry("fallback", "lexsort", sites[0], 1 << 30, 1, 0, 2.0, "numweld has no implementation of its own"),
        *[Entry("download", "download", sites[1], 8, 1, 0, 0.01)] * 300,
        Entry("kernel", "add", sites[1], 1 << 30, 1, 0, 1.0),
        Entry("kernel", "exp", sites[2], 10**9, 1, 0, 1.0),
        Entry("upload", "upload", sites[3], 10**9, 1, 0, 0.9),
    ]
    rows, advice = profile.table().split("The lines that cost most:\n")
    assert advice.splitlines()[::2] == [
        "  a.py:2 takes 4000.0 ms. It waits for a value from the GPU 300 times.",
        "  a.py:1 takes 2000.0 ms. NumPy runs lexsort on the host, once: numweld has no implementation of its own.",
        "  a.py:3 takes 1000.0 ms. It is fused already, and moves 1 GB.",
    ]
    assert "keepdims" in advice and "B/s" not in next(row for row in rows.splitlines() if "lexsort" in row)


def test_advice_does_not_take_a_long_draw_for_a_loop(tmp_path):
    write(tmp_path, {"draw.py": "import numpy as np; np.random.rand(3)\nnp.random.standard_normal(8_000_000)"})
    advice = run(tmp_path, "--profile", "draw.py", env=on_test_device(tmp_path) | {"NUMWELD_DEVICE": "auto"}).stderr
    assert "NumPy's own compiled code runs it" in advice and "small parts" not in advice, advice


def test_a_scripts_advice_finds_its_python_loop(tmp_path):
    script = """\
        import os, numpy as np
        x = np.zeros(100)
        if not os.fork(): os._exit(0)
        for i in range(100_000): x[i % 100] += np.sin(x[:3]).sum() + len(str(i))  # strings do not compile
    """
    write(tmp_path, {"loop.py": script})
    done = run(tmp_path, "--profile", "loop.py")
    advice = done.stderr.split("The lines that cost most:\n")[1]
    assert re.search(r"loop.py:4 takes .*small arrays.*\n    Replace the loop", advice), advice
