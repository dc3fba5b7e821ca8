"""Real libraries on our arrays, small and large: under `numweld run`, and with `import numweld as np`."""

import ast
import importlib.util
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scripts.running import call, on_test_device, run, write

SOURCE = Path(__file__).with_name("neighbours.py").read_text()
CASES = [node.name[5:] for node in ast.parse(SOURCE).body if getattr(node, "name", "").startswith("case_")]
SMALL, LARGE = 20, 12_000
STRICT = """
    import numpy

    def check(*arrays):
        assert all(type(x) is numpy.ndarray for x in arrays), "not NumPy's own class"
        return arrays[0]

    def total(x):
        return float(check(x).sum())

    def fill(x, value, into):
        check(x)[...] = check(into["first"][0])[...] = value
        into["added"] = True

    def call(function):
        return total(function())

    class Box:
        __sub__ = __getitem__ = __lt__ = lambda self, x: total(x)
        __setattr__ = lambda self, name, x: total(x) and None
        __setitem__ = lambda self, key, x: total(check(key, x)) and None
        __iadd__ = lambda self, x: total(x) and self
"""
# With only the import changed, numweld sees no calls, and these demand the exact class or NumPy itself.
NEED_RUN = {
    "orjson",
    "metaclasses",
    "numba_makes_an_array",
    "numba_compiles_a_class",
    "a_strict_library",
    "a_rare_call_in_a_long_loop",
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    for library in ("cv2", "h5py", "numba", "onnxruntime", "orjson", "skimage", "sklearn", "pandas", "matplotlib"):
        if not importlib.util.find_spec(library):
            pytest.skip(f"needs {library}")
    folder = tmp_path_factory.mktemp("neighbours")
    changed = SOURCE.replace("import numpy as np", "import numweld as np")
    write(folder, {"main.py": SOURCE, "changed.py": changed, "site-packages/strict.py": STRICT})
    variables, sizes = on_test_device(folder), (str(SMALL), str(LARGE))
    at_once = 1 if variables else 2  # each `numweld run` leases the whole GPU
    variables |= {"NUMWELD_DEVICE": "auto" if variables else "cpu", "PYTHONPATH": folder / "site-packages"}
    with ThreadPoolExecutor(at_once) as pool:
        for started in [
            pool.submit(call, folder, sys.executable, "main.py", "numpy", *sizes, env=variables),
            pool.submit(run, folder, "main.py", "run", *sizes, env=variables),
            pool.submit(run, folder, "main.py", "tiers", *sizes, env=variables | {"NUMWELD_DEVICE": "auto"}),
            pool.submit(call, folder, sys.executable, "changed.py", "import", *sizes, env=variables),
        ]:
            assert started.result().returncode == 0, started.result().stderr
    return {way: pickle.loads((folder / way).read_bytes()) for way in ("numpy", "run", "tiers", "import")}


@pytest.mark.parametrize("way", ["run", "tiers"])
def test_under_numweld_run_every_library_works_at_any_size(outcomes, way):
    assert len(outcomes["numpy"]) == 2 * len(CASES) > 40
    assert {case: x for case, x in outcomes["numpy"].items() if isinstance(x, Exception)} == {}
    assert {case: x for case, x in outcomes[way].items() if x != outcomes["numpy"][case]} == {}


def test_with_the_import_changed_small_arrays_work_and_large_ones_are_never_misread(outcomes):
    differing = {case: x for case, x in outcomes["import"].items() if x != outcomes["numpy"][case]}
    assert differing.pop(("types", LARGE)) == [True, False, True]  # a handle has a class of its own
    assert {case: x for case, x in differing.items() if not isinstance(x, Exception)} == {}
    assert {name: x for (name, rows), x in differing.items() if rows == SMALL and name not in NEED_RUN} == {}
    assert not {"boxplot", "hist", "groupby", "frame_minus_array", "grid_search"} & {name for name, _ in differing}
