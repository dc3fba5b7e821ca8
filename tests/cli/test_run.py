"""`numweld run` beside plain Python, and the leases that it takes."""

import importlib.util
import signal
import subprocess
import sys
import textwrap

import pytest
from click.testing import CliRunner
from leases.machine import NUMWELD, Machine, holders, queue, read_line, until
from scripts.running import call, run, write

from numweld.cli.run import command

AS_PYTHON = {
    "surroundings": """
        import atexit, pickle, sys
        class Own: pass
        print(sys.argv, sys.path, __name__, __file__, __spec__, sorted(globals()), pickle.loads(pickle.dumps(Own)))
        print(sys.stdin.read())
        atexit.register(lambda: print("last", Own))
        sys.exit(5)
    """,
    "message": "raise SystemExit('no good')",
    "syntax": "x = (1,\ny = 2",
    "interrupt": "raise KeyboardInterrupt",
    "in_a_sibling": "import broken",
    "warning": "import outdated",
    "from_numpy": """
        import numpy as np
        try:
            np.ones(100_000) + np.ones(3)
        except ValueError as error:
            raise RuntimeError("no sum") from error
    """,
    "own_hook": "import sys, traceback\nsys.excepthook = lambda *e: print(len(traceback.extract_tb(e[2])))\n1 / 0",
}
SHOW = "import os\nprint(repr(os.environ['CUDA_VISIBLE_DEVICES']), os.environ['NUMWELD_DEVICE'], flush=True)\ninput()"


@pytest.mark.parametrize("flags", [[], ["--gpus", "0"]], ids=["in this process", "in another"])
@pytest.mark.parametrize("name", AS_PYTHON)
def test_as_under_python(tmp_path, name, flags):
    outdated = "import warnings\nwarnings.warn('old', DeprecationWarning, stacklevel=2)"
    write(tmp_path / "a b", {"main.py": AS_PYTHON[name], "broken.py": "import absent", "outdated.py": outdated})
    argv = "a b/main.py", "--compare", "-h", "--", "$HOME *", ""
    ours, theirs = run(tmp_path, *flags, *argv, input="typed"), call(tmp_path, sys.executable, *argv, input="typed")
    device, _, stderr = ours.stderr.partition("\n")
    assert device.startswith("numweld: using cpu (")
    assert (ours.returncode, ours.stdout, stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)


@pytest.mark.parametrize(
    ("flags", "way", "name"),
    [
        *[([], way, name) for way in ("-m", "-c", "-") for name in ("surroundings", "from_numpy")],
        (["--compare", "--profile", "--timeout", "99"], "-m", "surroundings"),
        (["--compare", "--name", "-m"], "-", "surroundings"),
        (["--timeout=99"], "-c", "surroundings"),
    ],
)
def test_modules_commands_and_standard_input_as_under_python(tmp_path, flags, way, name):
    source = textwrap.dedent(AS_PYTHON[name]).replace("__file__, __spec__", "globals().get('__file__'), __package__")
    write(tmp_path, {"package/__init__.py": "import sys\nprint(sys.argv)", "package/tool.py": source})
    argv = *{"-m": ["-mpackage.tool"], "-c": ["-c", source], "-": ["-"]}[way], "--compare", "-h", "--", "-m", ""
    given = "\ufeff" + source.replace("\n", "\r\n") if way == "-" else "typed"
    ours, theirs = run(tmp_path, *flags, *argv, input=given), call(tmp_path, sys.executable, *argv, input=given)
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    assert flags or ours.stderr.partition("\n")[2] == theirs.stderr
    assert "DIFFER" not in ours.stderr


@pytest.mark.parametrize("module", ["absent", "json.absent", "email"])
def test_a_module_that_cannot_be_run(tmp_path, module):
    done = run(tmp_path, "-m", module)
    assert done.returncode == 1 and "No module named" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["absent.py"], "there is no script 'absent.py'"),
        (["-m"], "-m needs a module"),
        (["--include", "scikit-learn", "main.py"], "a name as it is imported"),
        (["--include", "numpy.linalg", "main.py"], "numweld itself runs on it"),
        (["--include", "a", "--exclude", "a", "main.py"], "also included"),
        (["--cupy", "--compare", "main.py"], "cannot be used with --cupy"),
        (["."], "is a folder"),
        (["notes.ipynb"], "%load_ext numweld"),
        (["--rtol", "0.1", "main.py"], "need --compare"),
        (["--compare", "--atol", "nan", "main.py"], "finite number"),
        (["--trace", "absent/trace.json", "main.py"], "not a folder"),
        (["--trace", "main.py", "main.py"], "write over the script"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, arguments, said):
    write(tmp_path, {"main.py": "", "notes.ipynb": "{}"})
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(command, arguments)
    assert result.exit_code == 2 and said in result.stderr


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"NUMWELD_FUSE": "sometimes"}, "NUMWELD_FUSE='sometimes' is not valid"),
        ({"NUMWELD_DEVICE": "cuda", "CUDA_VISIBLE_DEVICES": ""}, "sees no NVIDIA GPU"),
    ],
)
def test_bad_settings_stop_it_before_the_script(tmp_path, variables, said):
    write(tmp_path, {"main.py": "print('ran')"})
    done = run(tmp_path, "main.py", env=variables)
    assert (done.returncode, done.stdout) == (1, "") and said in done.stderr and "Traceback" not in done.stderr


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMWELD_DEVICE", raising=False)
    write(tmp_path, {"show.py": SHOW})
    with Machine(tmp_path, monkeypatch) as machine:
        machine.declare(1)
        yield machine


def test_it_leases_queues_and_passes_on_signals(machine):
    script = machine.root / "show.py"
    first = machine.start(*NUMWELD, "run", script)
    assert read_line(first) == "'0' auto" and holders() == [["show.py"]]
    refused = machine.run(*NUMWELD, "run", script)
    assert refused.returncode == 1 and all(x in refused.stderr for x in ('held by "show.py"', "--wait", "--memory"))
    assert machine.run(*NUMWELD, "run", "--fallback", "cpu", script, input="\n").stdout == "'' cpu\n"
    assert machine.run(*NUMWELD, "run", script, input="\n", env={"NUMWELD_DEVICE": "cpu"}).stdout == "'' cpu\n"
    second = machine.start(*NUMWELD, "run", "--name", "next", "--wait", "inf", script)
    until(lambda: queue() == ["next"])
    first.terminate()
    assert first.wait() == -signal.SIGTERM
    assert read_line(second) == "'0' auto" and holders() == [["next"]]


def test_a_numbered_device_is_the_one_leased(machine):
    machine.simulate("gpu GPU-a H100 80000000000", "gpu GPU-b H100 80000000000")
    if importlib.util.find_spec("cupy") is None:  # Only its presence is looked at, since the script makes no array.
        write(machine.root / "packages", {"cupy.py": ""})
    pytest.importorskip("cuda.bindings")
    path = {"PYTHONPATH": ":".join([str(machine.root / "packages"), *filter(None, sys.path)])}
    show = *NUMWELD, "run", machine.root / "show.py"
    done = machine.run(*show, input="\n", env=path | {"NUMWELD_DEVICE": "cuda:1"})
    assert (done.stdout, done.stderr) == ("'1' cuda:0\n", "numweld: using cuda:0 (H100)\n")
    assert "could see is cuda:1" in machine.run(*show, env=path | {"NUMWELD_DEVICE": "cuda:2"}).stderr


@pytest.mark.skipif(importlib.util.find_spec("cupy") is not None, reason="the CUDA extra is installed")
def test_a_gpu_without_the_extra(machine):
    machine.simulate("gpu GPU-a H100 80000000000")
    job = machine.start(*NUMWELD, "run", machine.root / "show.py", stderr=subprocess.PIPE)
    assert read_line(job) == "'' cpu" and not list(machine.folder.glob("*"))
    assert "pip install" in job.communicate("\n")[1]
    asked = machine.run(*NUMWELD, "run", machine.root / "show.py", env={"NUMWELD_DEVICE": "cuda"})
    assert asked.returncode == 1 and "pip install" in asked.stderr
