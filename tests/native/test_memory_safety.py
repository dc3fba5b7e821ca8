"""The native code leaks no references, and AddressSanitizer finds no fault in it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy
import pytest
from oracle import run_python

import numweld

HERE = Path(__file__).parent
COUNT = """
    import contextlib, gc, os, sys, warnings
    import numpy, numweld as np
    from native.lines import FAILING, LINES, names
    from numweld.scripts.redirect import Redirect
    from numweld.scripts.rewriting import compiled

    warnings.simplefilter("ignore")
    Redirect(os.getcwd())
    space = names() | {"__name__": "__main__"}
    watched = [*space.values(), np.ndarray, type(space["far"]), numpy.ndarray, None, NotImplemented]
    watched += [numpy.dtype(float)] * (numpy.lib.NumpyVersion(numpy.__version__) >= "2.2.0")  # 2.1 itself leaks it

    def repeat(code, times):
        for _ in range(times):
            with contextlib.suppress(*[Exception] * (line in FAILING)):
                exec(code, space)
        np.synchronize()
        gc.collect()
        return [sys.getallocatedblocks(), *map(sys.getrefcount, watched)]

    for line in LINES + FAILING:
        code = compiled(line, "<line>")
        repeat(code, WARM_UP)
        before, after = repeat(code, 1), repeat(code, TIMES)
        grown = [new - old for new, old in zip(after, before)]
        if max(grown) > TIMES // 2 or min(grown[1:]) < -TIMES // 2:
            print(line, grown)
"""


def test_no_line_leaks_or_loses_a_reference():
    code = COUNT.replace("WARM_UP", "250").replace("TIMES", "600")
    path = os.pathsep.join([str(HERE.parent), *sys.path])
    assert run_python(code, PYTHONPATH=path, NUMWELD_DEVICE="cpu", NUMWELD_FUSE="auto", NUMWELD_VERIFY="0") == ""


def test_address_sanitizer_finds_no_fault(tmp_path):
    runtime = shutil.which("gcc") and subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if not runtime or not os.path.isabs(runtime):
        pytest.skip("needs gcc with AddressSanitizer")
    package = shutil.copytree(
        Path(numweld.__file__).parent, tmp_path / "numweld", ignore=shutil.ignore_patterns("*.so")
    )
    sources = [word for file in sorted(HERE.parents[1].glob("native/*.c")) for word in ("-include", file)]
    headers = f"-I{sysconfig.get_path('include')}", f"-I{numpy.get_include()}"
    options = "-O1 -g -shared -fPIC -fsanitize=address -Wall -Werror -x c /dev/null -o".split()  # noqa: SIM905
    subprocess.run(["gcc", *headers, *sources, *options, package / "_native.so"], check=True)
    # With no `site`, an editable install cannot put the usual build in its place.
    path = os.pathsep.join([str(tmp_path), str(HERE.parent), *filter(None, sys.path)])
    variables = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc", "PYTHONPATH": path}
    code = f"if True:\n{COUNT}    print(sys.modules['numweld._native'].__file__)"
    done = subprocess.run(
        [
            sys.executable,
            "-S",
            "-c",
            code.replace("WARM_UP", "3").replace("TIMES", "2").replace("print(line, grown)", "pass"),
        ],
        env=os.environ | variables | {"NUMWELD_DEVICE": "cpu", "NUMWELD_FUSE": "auto"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.strip()) == (0, str(package / "_native.so")), done.stderr[-3000:]
