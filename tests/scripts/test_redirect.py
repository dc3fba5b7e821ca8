"""Where `import numpy` means numweld, and where it must not."""

import json
import subprocess
import sys

import pytest
from scripts.running import call, on_test_device, run, write

WHICH = "import numpy\nwhich = numpy.__name__\n"


def test_every_way_to_import_it(tmp_path):
    script = """
        import importlib, sys, threading
        import numpy, numpy.linalg as la, numpy.fft, numpy.lib.stride_tricks, numpy.typing as npt
        from numpy import *
        from numpy import random as chance
        from numpy.lib.stride_tricks import sliding_window_view
        from numpy.linalg import solve
        from numpy.polynomial.chebyshev import chebval
        import numweld

        real = sys.modules["numpy"]
        assert numpy is numweld is not real and real.__name__ == "numpy"
        assert la is numweld.linalg and solve is la.solve and chance is numweld.random and zeros is numweld.zeros
        assert sliding_window_view is numweld.lib.stride_tricks.sliding_window_view
        assert chebval is numweld.polynomial.chebyshev.chebval and npt is real.typing
        assert importlib.import_module("numpy") is __import__("numpy") is numweld
        assert importlib.import_module(".fft", "numpy") is numweld.fft
        assert isinstance(ones(3), ndarray) and isinstance(real.ones(3), ndarray) and not isinstance([1], ndarray)
        for missing in ("import numpy.nothing", "from numpy import nothing", "import numpy_nothing"):
            try:
                exec(missing)
            except ImportError as error:
                print(type(error).__name__)

        def late():
            import numpy as np
            print(np.__name__, (np.arange(100_000) * 2).sum())

        thread = threading.Thread(target=late)
        thread.start()
        thread.join()
    """
    write(tmp_path, {"main.py": script})
    done = run(tmp_path, "main.py", env=on_test_device(tmp_path))
    assert done.stdout.split() == ["ModuleNotFoundError", "ImportError", "ModuleNotFoundError", "numweld", "9999900000"]


def test_own_modules_are_redirected_and_installed_ones_are_not(tmp_path):
    project = tmp_path / "project"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / "env"], check=True)
    (packages,) = (project / "env").glob("lib/*/site-packages")
    origin = json.dumps({"url": (tmp_path / "a clone").as_uri(), "dir_info": {"editable": True}})
    write(
        packages,
        {
            "installed.py": WHICH,
            "paths.pth": "\n".join([*filter(None, sys.path), str(project / "by_pth")]),
            "editable-1.dist-info/direct_url.json": origin,
        },
    )
    own = ["sibling", "package", "package.inner", "namespace.inner", "added", "on_pythonpath", "linked"]
    own += ["developed", "editable"]
    others = ["installed", "vendored", "beside", "outside"]
    files = ["sibling", "package/__init__", "package/inner", "namespace/inner", "lib/added", "src/on_pythonpath"]
    files += ["by_pth/developed", "../a clone/editable", "libs/vendored/__init__", "beside", "../outside", "../target"]
    write(project, {f"{file}.py": WHICH for file in files})
    (project / "linked.py").symlink_to(tmp_path / "target.py")
    script = """
        import importlib, os, sys
        here = os.path.dirname(__file__)
        sys.path += [os.path.join(here, folder) for folder in ("lib", "libs", "../a clone", "..")]
        for name in sys.argv[1:]:
            print(importlib.import_module(name).which)
    """
    records = {"libs/vendored-1.dist-info/RECORD": "vendored/__init__.py,,", "beside-1.dist-info/RECORD": "beside.py,,"}
    write(project, {"main.py": script, "setup.py": "", **records})
    command = project / "env/bin/python", "-m", "numweld", "run", "project/main.py"
    done = call(tmp_path, *command, *own, *others, env={"PYTHONPATH": project / "src"})
    expected = dict.fromkeys(own, "numweld") | dict.fromkeys(others, "numpy")
    assert dict(zip(own + others, done.stdout.split(), strict=False)) == expected, done.stderr


def test_a_real_library_keeps_numpy(tmp_path):
    pytest.importorskip("scipy")
    script = """
        import numpy as np, pickle, scipy.linalg
        x = scipy.linalg.solve(np.eye(2) * 2, np.ones(2))
        print(getattr(x, "__class__").__module__, isinstance(x, np.ndarray), np.sum(pickle.loads(pickle.dumps(x))))
    """
    write(tmp_path, {"main.py": script})
    assert run(tmp_path, "main.py").stdout == "numpy True 1.0\n"


def test_multiprocessing(tmp_path):
    script = """
        import multiprocessing
        import numpy as np
        import sibling

        class Answer(list):
            pass

        def work(x):
            return Answer([np.__name__, sibling.which, float((x * 2 + 1).sum())])

        if __name__ == "__main__":
            x = np.ones(100_000)
            print(*work(x))
            multiprocessing.set_forkserver_preload(["__main__", "sibling"])
            for method in ("spawn", "forkserver", "fork"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(*pool.apply(work, [x]))
    """
    write(tmp_path, {"main.py": script, "sibling.py": WHICH})
    variables = on_test_device(tmp_path)
    if variables.get("NUMWELD_DEVICE", "").startswith("cuda"):
        variables["NUMWELD_DEVICE"] = "auto"  # A child that is forked after CUDA started then takes the CPU.
    done = run(tmp_path, "main.py", env=variables)
    assert done.stdout == "numweld numweld 300000.0\n" * 4, done.stderr


def test_other_python_processes(tmp_path):
    """Those of this environment are redirected, each runs its own `sitecustomize`, and --compare is not fooled."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    script = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import numpy, sibling; print(numpy.__name__, sibling.which, custom)"])
        subprocess.run(["env/bin/python", "-c", "import sys; print('numweld' in sys.modules, custom)"])
        subprocess.run([sys.executable, "-m", "numweld", "run", "--compare", "-c", "import sibling; print(1)"])
    """
    custom = "import builtins\nbuiltins.custom = 'ran'"
    write(tmp_path, {"main.py": script, "sibling.py": WHICH, "site/sitecustomize.py": custom})
    done = run(tmp_path, "main.py", env={"PYTHONPATH": tmp_path / "site"})
    assert done.stdout == "numpy numweld ran\nFalse ran\n1\n" and "The outputs agree" in done.stderr, done.stderr


def test_notebook(tmp_path):
    pytest.importorskip("IPython")
    script = """
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        for cell in [
            "import numpy as np, numpy as real",
            "%load_ext numweld",
            "from numpy import linalg; import sibling",
            "print(np.__name__, real.__name__, linalg.__name__, sibling.which)",
            "%reload_ext numweld",
            "import numpy as again; print(again.__name__)",
            "%unload_ext numweld",
            "import numpy as again; print(np.__name__, again.__name__)",
        ]:
            shell.run_cell(cell).raise_error()
    """
    write(tmp_path, {"main.py": script, "sibling.py": WHICH})
    done = call(tmp_path, sys.executable, "main.py", env={"IPYTHONDIR": tmp_path / "ipython"})
    assert done.stdout == "numweld numpy numweld.linalg numweld\nnumweld\nnumpy numpy\n"
    assert "numweld: using cpu" in done.stderr


def test_a_function_that_is_pickled_by_value_runs_where_there_is_no_numweld(tmp_path):
    script = """
        import cloudpickle
        def total(items, scale):
            found = 0
            for k, item in enumerate(items):
                found += scale(item) * k if type(item) is int else 0
            return found
        open("total.pickle", "wb").write(cloudpickle.dumps(total))
    """
    write(tmp_path, {"main.py": script})
    assert run(tmp_path, "main.py").returncode == 0
    load = (
        "import pickle, sys; print(pickle.load(open('total.pickle', 'rb'))([1, -2, 3], abs), 'numweld' in sys.modules)"
    )
    assert call(tmp_path, sys.executable, "-c", load).stdout == "8 False\n"
    assert call(tmp_path, sys.executable, "-c", f"import numweld; {load}").stdout == "8 True\n"


def test_a_module_comes_from_the_cache_with_its_routes_and_loops_until_it_changes(tmp_path):
    module = (
        """
        import numpy as np, strict
        def total():
            found = 0.0
            for i in range(3_000_000):
                found += i
            return found + strict.total(np.ones(100_000) * {})
    """
        + "    "
        + "#" * 3000
    )
    library = "import numpy\ndef total(x): return x.sum() if type(x) is numpy.ndarray else None"
    write(tmp_path, {"main.py": "import work; print(work.total())", "site-packages/strict.py": library})
    variables = {"PYTHONPATH": tmp_path / "site-packages", "NUMWELD_CACHE_DIR": tmp_path / "cache"}
    for scale in (1, 1, 2):
        write(tmp_path, {"work.py": module.format(scale)})
        assert float(run(tmp_path, "main.py", env=variables).stdout) == sum(range(3_000_000)) + 100_000 * scale
    assert not list(tmp_path.glob("__pycache__/work*"))
