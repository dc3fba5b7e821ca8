"""The benchmark's six programs get NumPy's answers, and the benchmark notices when one does not."""

import json
import sys
from pathlib import Path

import numpy
from scripts.running import call, on_test_device, write

COMPARE = Path(__file__).parents[2] / "benchmarks" / "compare.py"


def test_the_programs_are_right_and_a_wrong_answer_is_caught(tmp_path):
    options = "--size", "262144", "--repeats", "1", "--peers", "numpy", "--answers", "kept", "--json"
    done = call(tmp_path, sys.executable, COMPARE, "programs", *options, env=on_test_device(tmp_path))
    assert done.returncode == 0, done.stderr
    rows = [row["numweld"] for row in json.loads(done.stdout)["programs"].values()]
    assert len(rows) == 6 and all(row["right"] and row["kernels"] for row in rows)

    (answer,) = tmp_path.glob("kept/savings-*/answer-003.npy")
    numpy.save(answer, numpy.load(answer) * 1.001)
    done = call(tmp_path, sys.executable, COMPARE, "savings", *options)
    assert done.returncode == 1 and "numweld: WRONG" in done.stderr


def test_a_folder_of_scripts_is_timed_and_checked(tmp_path):
    scripts = {"sums.py": "import numpy as np\nprint(np.ones(9).sum())", "_helper.py": "1 / 0", "silent.py": ""}
    write(tmp_path / "a b", scripts | {"wrong.py": "import numpy as np\nprint(len(np.__name__))"})
    done = call(tmp_path, sys.executable, COMPARE.with_name("scripts.py"), "a b", "--rounds", "1")
    rows = {line.split()[0]: " ".join(line.split()[6:]) for line in done.stdout.splitlines()[1:4]}
    assert rows == {"silent": "it prints nothing to check", "sums": "", "wrong": "its output is not NumPy's"}
    assert done.returncode == 1 and "2 of the scripts" in done.stderr
