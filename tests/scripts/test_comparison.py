"""`numweld run --compare`, `--profile` and `--json`."""

import json
import os
import signal

import pytest
from scripts.running import on_test_device, report, run, write

SUM = "import numpy as np\nx = np.arange(200_000.0)\nprint('sum', np.sqrt(x * 2 + 1).sum())\n"
DIFFERING = "import numpy as np\nours = globals()['np'].__name__ == 'numweld'\n"


def test_agreement_with_its_table_and_a_profile(tmp_path):
    write(tmp_path, {"main.py": SUM})
    done = run(tmp_path, "--compare", "--profile", "main.py", env=on_test_device(tmp_path))
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("sum 8432") and done.stdout.count("sum") == 1
    profile, _, table = done.stderr.rpartition("\n\n")
    rows = ["NumPy", "numweld", "compile", "upload", "compute", "download", "host", "speed-up", "The"]
    assert [line.split()[0] for line in table.splitlines()] == rows
    assert "The outputs agree: 1 number," in table
    assert "main.py:3" in profile and "sqrt" in profile


def test_json_and_trace_of_a_script_that_moves_and_exits(tmp_path):
    write(tmp_path, {"main.py": SUM + "import os, sys\nos.chdir('/')\nsys.stderr.write('unended')\nsys.exit(0)"})
    variables = on_test_device(tmp_path) | {"NUMWELD_CACHE_DIR": tmp_path / "cache"}
    found = report(run(tmp_path, "--compare", "--json", "--trace", "trace.json", "main.py", env=variables))
    assert found["comparison"]["agree"] and found["kernels"] > 0 and found["compiles"] > 0
    assert found["phases"]["compile"] > 0 and sum(found["phases"].values()) == pytest.approx(found["seconds"])
    assert found["comparison"]["speedup"] == found["comparison"]["numpy_seconds"] / found["seconds"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event.get("cat") == "kernel" for event in events) == found["kernels"]
    assert report(run(tmp_path, "--json", "main.py", env=variables))["compiles"] == 0


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        (DIFFERING + "print(1)\nprint(2.5 if ours else 2.6)", 1, "line 2: 2.5 on numweld, 2.6 on NumPy"),
        (DIFFERING + "print('\\x1b' if ours else 1)", 1, "line 1: \\x1b on numweld"),
        (DIFFERING + "print(1)\nraise SystemExit(0 if ours else 3)", 1, "0 on numweld and 3 on NumPy"),
        ("print('done')", 1, "printed no number"),
        ("import numweld\nprint(numweld.ones(2))", 1, "imports numweld itself"),
        ("print(1)\nraise SystemExit(7)", 7, "The outputs agree"),
        ("import os\nos.kill(os.getpid(), 15)", -signal.SIGTERM, "a run was killed"),
    ],
)
def test_failures(tmp_path, script, status, said):
    write(tmp_path, {"main.py": script})
    done = run(tmp_path, "--compare", "main.py")
    assert done.returncode == status and said in done.stderr, done.stderr


def test_it_names_the_first_line_that_differs_and_lets_the_script_end(tmp_path):
    solver = """
        import numpy as np
        class State:
            def step(self, k):
                self.u = self.u + 1
                self.u[70_001] += 1000 * (k == 3 and np.__name__ == "numweld")
                self.u *= 2
    """
    script = """
        import time, numpy as np, solver
        start, scratch, state = 0.0, np.empty(5), solver.State()
        start = time.perf_counter()
        state.u = np.sin(np.arange(100_000.0))
        with open("log", "w") as log:
            for k in range(int(input())):
                state.step(k)
                print(k, file=log)
        print(state.u.max())
    """
    write(tmp_path, {"main.py": script, "solver.py": solver})
    done = run(tmp_path, "--compare", "main.py", input="5\n", env=on_test_device(tmp_path))
    assert done.returncode == 1 and len(done.stdout.splitlines()) == 1
    assert done.stderr.splitlines()[-3:] == [
        "The first line that differs is solver.py:6:",
        '    self.u[70_001] += 1000 * (k == 3 and np.__name__ == "numweld")',
        "  some elements of self.u differ",
    ]
    assert (tmp_path / "log").read_text().split() == list("01234")


@pytest.mark.parametrize(
    ("script", "what"),
    [
        ("x = np.eye(2) * (2 if ours else 3)\nprint(x)", "x[0, 0] is 2.0 on numweld, 3.0 on NumPy"),
        ("if ours:\n    print(1)\nprint(2)", "after it, numweld goes to <string>:4 and NumPy to <string>:5"),
        ("np.ones(2)[2 * ours]\nprint(1)", "it raises IndexError on numweld, nothing on NumPy"),
        ("for k in range(999): print(k + (ours and k == 700))", "it prints 701 on numweld, 700 on NumPy"),
    ],
)
def test_kinds_of_first_difference(tmp_path, script, what):
    found = report(run(tmp_path, "--compare", "--json", "-c", DIFFERING + script))["comparison"]["first_line"]
    assert (found["file"], found["line"], found["what"]) == ("<string>", 3, what)


def test_a_difference_that_tracing_hides(tmp_path):
    done = run(tmp_path, "--compare", "-", input=DIFFERING + "import sys\nprint(int(ours and not sys.gettrace()))")
    assert done.returncode == 1 and "No line differs" in done.stderr


def test_what_cannot_be_run_twice(tmp_path):
    write(tmp_path, {"main.py": "print(1)"})
    assert "ordinary file" in run(tmp_path, "--compare", "/dev/stdin", input="print(1)").stderr
    assert "it is closed" in run(tmp_path, "--compare", "main.py", preexec_fn=lambda: os.close(1)).stderr


def test_a_wider_tolerance(tmp_path):
    write(tmp_path, {"main.py": DIFFERING + "print(2.5 if ours else 2.6)"})
    assert run(tmp_path, "--compare", "--rtol", "0.1", "main.py").returncode == 0


def test_both_runs_get_the_same_input(tmp_path):
    write(tmp_path, {"main.py": "print(sum(int(input()) for _ in range(int(input()))))", "input": "2\n3\n4\n"})
    long = run(tmp_path, "--compare", "main.py", input="50000\n" + "10\n" * 50_000)
    with open(tmp_path / "input") as file:
        from_file = run(tmp_path, "--compare", "main.py", stdin=file)
    reader, writer = os.pipe()
    with open(reader) as unending, open(writer, "w") as source:
        print("1\n5", file=source, flush=True)
        from_pipe = run(tmp_path, "--compare", "main.py", stdin=unending)
    assert [(x.returncode, x.stdout) for x in (long, from_file, from_pipe)] == [(0, "500000\n"), (0, "7\n"), (0, "5\n")]
