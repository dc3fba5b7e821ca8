"""Run NumPy's own tests, from the installed wheel, on numweld, and compare the failures with `known_failures.toml`.

    python tests/numpy_suite/runner.py [--jobs N] [--report FILE] [MODULE ...]

NUMWELD_FUSE and NUMWELD_DEVICE choose the mode. The exit status is 1 if a test fails that is not listed for that
mode, or passes although it is.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy
from packaging.specifiers import SpecifierSet

HERE = Path(__file__).parent
MODULES = [
    *(f"_core.{name}" for name in ("einsum", "function_base", "indexing", "item_selection", "multiarray")),
    *(f"_core.{name}" for name in ("numeric", "shape_base", "umath")),
    *(f"lib.{name}" for name in ("arraypad", "arraysetops", "function_base", "histograms", "index_tricks")),
    *(f"lib.{name}" for name in ("nanfunctions", "shape_base", "stride_tricks", "twodim_base", "type_check")),
    "linalg.linalg",
    "fft.pocketfft",
]
_SECONDS_A_TEST = 90
_LEFT_OUT = {
    # It swaps half a million pairs of elements, and `always` makes a kernel of each.
    "always": ["_core-multiarray.py::TestMethods::test_sort_degraded"],
    # It forks, and a child that raises goes on as a second copy of pytest.
    "gpu": ["linalg-linalg.py::test_xerbla_override"],
}


def current_mode():
    if os.environ.get("NUMWELD_DEVICE", "").startswith("cuda"):
        return "gpu"
    return os.environ.get("NUMWELD_FUSE") or "auto"


def run(modules, jobs):
    """{test: (outcome, failure's text)} on numweld. A test that fails on NumPy too says nothing, and is left out."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "pytest.ini").touch()
        files = [_copy(module, folder) for module in modules]
        outcomes = _pytest(
            folder,
            [
                "-n",
                str(jobs),
                "--max-worker-restart=50",
                *[f"--deselect={test}" for test in _LEFT_OUT.get(current_mode(), ())],
                *files,
            ],
        )
        failed = {test.partition("[")[0] for test, (outcome, _) in outcomes.items() if outcome == "failed"}
        on_numpy = _pytest(folder, ["--on-numpy", *sorted(failed)]) if failed else {}
    return {
        test.replace(".py::", "::").replace("-", ".", 1): result
        for test, result in outcomes.items()
        if result[0] != "skipped" and on_numpy.get(test, ["passed"])[0] == "passed"
    }


def surprises(outcomes, mode):
    """The tests that fail and are not listed, and those that are listed and pass."""
    listed = re.compile("|".join(re.escape(test).replace(r"\*", ".*") for test in known_failures(mode)))
    wanted = {test: "failed" if listed.fullmatch(test) else "passed" for test in outcomes}
    return {test: outcomes[test] for test in sorted(outcomes) if outcomes[test][0] != wanted[test]}


def known_failures(mode):
    for kind in tomllib.loads((HERE / "known_failures.toml").read_text())["kind"]:
        assert kind["reason"]
        versions = {"python": platform.python_version(), "numpy": numpy.__version__}
        if all(version in SpecifierSet(kind.get(name, "")) for name, version in versions.items()):
            yield from (test for modes, tests in kind.items() if mode in modes.split("-") for test in tests)


def _copy(module, folder):
    """Only code in `folder` gets numweld for `numpy`."""
    package, name = module.split(".")
    source = Path(numpy.__file__).parent / package / "tests" / f"test_{name}.py"
    (folder / f"{package}-{name}.py").write_bytes(source.read_bytes())
    return f"{package}-{name}.py"


def _pytest(folder, arguments):
    path = os.pathsep.join(filter(None, [str(HERE), *map(os.path.abspath, _python_path())]))
    variables = {"PYTHONPATH": path, "PYTHONHASHSEED": "0", "NPY_AVAILABLE_MEM": "1GB", "PYTEST_ADDOPTS": ""}
    options = ["-p", "plugin", "-p", "no:cacheprovider", "-m", "not slow", "--assert=plain", "--tb=short", "-q"]
    options += [f"--timeout={_SECONDS_A_TEST}", "--show-capture=no", "--outcomes=outcomes.json"]
    # Into a file: a pipe would be held open by any process that a test forks and leaves behind.
    with open(folder / "pytest.log", "w") as log:
        command = [sys.executable, "-m", "pytest", *options, *arguments]
        status = subprocess.call(command, cwd=folder, env=os.environ | variables, stdout=log, stderr=log)
    if status not in (0, 1):
        raise RuntimeError(f"pytest could not run NumPy's tests:\n{(folder / 'pytest.log').read_text()[-4000:]}")
    return json.loads((folder / "outcomes.json").read_text())


def _python_path():
    return filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modules", nargs="*", default=MODULES, metavar="MODULE", help="such as lib.arraypad")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--report", type=Path, help="write every outcome, and each failure's text, as JSON")
    arguments = parser.parse_args()
    outcomes = run(arguments.modules, arguments.jobs)
    if arguments.report:
        arguments.report.write_text(json.dumps(outcomes))
    found = surprises(outcomes, current_mode())
    for test, (outcome, _) in found.items():
        print(f"{test} {'fails, and is not listed' if outcome == 'failed' else 'passes: take it off the list'}")
    passed = sum(outcome == "passed" for outcome, _ in outcomes.values())
    print(f"{current_mode()}: {passed} of {len(outcomes)} pass ({passed / len(outcomes):.2%}), {len(found)} surprises")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
