"""`numweld run --timeout`."""

import json
import re
import subprocess

import pytest
from leases.machine import NUMWELD

HANGS = """\
import time
import numpy as np
print((np.arange(1_000_000) * 2).sum())
if "numweld" in np.ndarray.__module__:
    time.sleep(600)
"""


def run(folder, source, *flags):
    (folder / "job.py").write_text(source)
    command = [*NUMWELD, "run", "--gpus", "0", *flags, "job.py"]
    return subprocess.run(command, cwd=folder, input="typed", capture_output=True, text=True, timeout=120)


def test_a_script_that_hangs_exits_124_with_its_output_and_a_report(tmp_path):
    run(tmp_path, HANGS.replace("600", "0"))  # so that the deadline is not spent on compiling
    done = run(tmp_path, HANGS, "--timeout", "5", "--compare", "--report", "hang.json", "--json")
    assert (done.returncode, done.stdout) == (124, "999999000000\n")
    assert "job.py passed its limit of 5 s" in done.stderr and "job.py:5, in <module>: time.sleep(600)" in done.stderr
    assert "again on NumPy" not in done.stderr
    document, report = json.loads(done.stderr.splitlines()[-1]), json.loads((tmp_path / "hang.json").read_text())
    assert (document["status"], document["report"]) == (124, report)
    assert report["counts"]["kernel"]["finished"] == report["counts"]["kernel"]["queued"] > 0


def test_a_script_that_ends_in_time_is_left_alone(tmp_path):
    done = run(
        tmp_path, "import os\nprint(input(), os.getenv('NUMWELD_WATCHDOG'))\nraise SystemExit(5)", "--timeout", "99"
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (5, "typed None\n", 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--timeout", "0"], "seconds above 0"),
        (["--report", "r.json"], "needs --timeout"),
        (["--timeout", "9", "--report", "job.py"], "write over the script"),
    ],
)
def test_mistaken_flags_are_named(tmp_path, flags, message):
    done = run(tmp_path, "", *flags)
    assert done.returncode == 2 and message in done.stderr


def test_a_compiled_loop_that_never_ends_is_reported_at_its_line(tmp_path):
    done = run(tmp_path, "import numpy as np\nx = np.zeros(4)\nwhile True:\n    x[1] += 1.0\n", "--timeout", "3")
    assert done.returncode == 124 and re.search(r"Python was at \S*job.py:[34],", done.stderr), done.stderr
