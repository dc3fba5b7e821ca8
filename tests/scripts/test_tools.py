"""pytest, coverage, debuggers and tracebacks, on a program that numweld runs."""

import json
import subprocess
import sys

import pytest
from scripts.running import NUMWELD, environment, run, write

SCRIPT = """\
import numpy as np
def double(x):
    y = np.sqrt(x * x) * 2
    if y[1] > 5:
        return None
    return y
x = double(np.arange(100_000.0))
print(np.__name__, x[2])
"""


@pytest.mark.parametrize("workers", [[], ["-n", "1"]])
def test_pytest(tmp_path, workers):
    tests = """
        import numpy as np, mypkg, pytest
        def test_redirected():
            assert np.__name__ == mypkg.np.__name__ == "numweld"
            assert np.ones(2) * 0.3 == pytest.approx(np.full(2, 0.1 + 0.2))
        def test_fails():
            x = np.arange(100_000) * 2
            assert x[3] == 7
    """
    settings = "[tool.pytest.ini_options]\npythonpath = ['src']"
    write(tmp_path, {"tests/test_it.py": tests, "src/mypkg.py": "import numpy as np", "pyproject.toml": settings})
    done = run(tmp_path, "-m", "pytest", *workers)
    assert done.returncode == 1 and "1 failed, 1 passed" in done.stdout, done.stdout
    assert "assert np.int64(6) == 7" in done.stdout and ("[gw0]" in done.stdout) == bool(workers)


def test_coverage(tmp_path):
    coverage = pytest.importorskip("coverage")
    write(tmp_path, {"main.py": SCRIPT})
    assert run(tmp_path, "-m", "coverage", "run", "--source=.", "main.py").stdout == "numweld 4.0\n"
    data = coverage.CoverageData(tmp_path / ".coverage")
    data.read()
    assert sorted(data.lines(str(tmp_path / "main.py"))) == [1, 2, 3, 4, 6, 7, 8]


def test_source_and_a_traceback(tmp_path):
    write(tmp_path, {"main.py": SCRIPT + "import inspect\nprint(inspect.getsource(double))\ndouble(x[:1])"})
    done = run(tmp_path, "main.py")
    assert "".join(SCRIPT.splitlines(True)[1:6]) in done.stdout
    assert [line.split(", ", 1)[1] for line in done.stderr.splitlines() if line.startswith("  File")] == [
        "line 11, in <module>",
        "line 4, in double",
    ]


def test_pdb_steps_over_array_operations(tmp_path):
    write(tmp_path, {"main.py": SCRIPT.replace("    y =", "    breakpoint(); y =")})
    done = run(tmp_path, "main.py", input="step\np y[:3]\nwhere\ncontinue\n")
    assert "main.py(4)double()" in done.stdout and "array([0., 2., 4.])" in done.stdout
    assert "/numweld/" not in done.stdout and done.stdout.endswith("numweld 4.0\n")


def test_pdb_after_an_error_is_at_the_users_line(tmp_path):
    write(tmp_path, {"main.py": SCRIPT + "x + x[:5]"})
    done = run(tmp_path, "-m", "pdb", "-c", "continue", "main.py", input="p x[:3]\n")
    assert "main.py(9)<module>()\n-> x + x[:5]\n(Pdb) array([0., 2., 4.])" in done.stdout


@pytest.mark.timeout(120)
def test_debugpy(tmp_path, request):
    """As an editor drives it: its adapter listens on the loopback, and the program connects."""
    pytest.importorskip("debugpy")
    write(tmp_path, {"main.py": SCRIPT})
    command, pipe = [sys.executable, "-m", "debugpy.adapter"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(tmp_path)) as adapter:

        def send(command, **arguments):
            text = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments}).encode()
            adapter.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(text), text))
            adapter.stdin.flush()

        def receive(name):
            while True:
                length, _ = int(adapter.stdout.readline().split()[1]), adapter.stdout.readline()
                message = json.loads(adapter.stdout.read(length))
                if name in (message.get("event"), message.get("command")):
                    return message.get("body")

        send("initialize", adapterID="test", pathFormat="path")
        send("attach", listen={"host": "127.0.0.1", "port": 0})
        address = f"127.0.0.1:{receive('debugpyWaitingForServer')['port']}"
        debugged = *NUMWELD, "run", "-m", "debugpy", "--connect", address, "--wait-for-client", "main.py"
        program = subprocess.Popen(debugged, cwd=tmp_path, env=environment(tmp_path), stdout=pipe)
        request.addfinalizer(program.terminate)
        receive("initialized")
        send("setBreakpoints", source={"path": str(tmp_path / "main.py")}, breakpoints=[{"line": 4}])
        send("configurationDone")
        send("stackTrace", threadId=receive("stopped")["threadId"])
        frames = receive("stackTrace")["stackFrames"]
        send("evaluate", expression="np.__name__, y[:3]", frameId=frames[0]["id"])
        shown = receive("evaluate")["result"]
        send("disconnect")
        assert program.communicate()[0] == b"numweld 4.0\n"
    assert [(frame["name"], frame["line"]) for frame in frames[:2]] == [("double", 4), ("<module>", 7)]
    assert shown == "('numweld', array([0., 2., 4.]))"
