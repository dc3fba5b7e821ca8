"""numweld's modules, as code that wraps a whole namespace sees them."""

import subprocess
import sys

WRAPPER = """
import importlib, sys, types
for path in ("", ".linalg", ".fft", ".random", ".lib.stride_tricks"):
    ours, theirs = (importlib.import_module(package + path) for package in ("numweld", "numpy"))
    wanted, names = list(vars(theirs)), dict(vars(ours))
    assert [name for name in wanted if name[0] != "_" and names.get(name) is not getattr(ours, name)] == []
    copy = sys.modules["copy_of_it"] = types.ModuleType("copy_of_it")
    vars(copy).update({name: value for name, value in names.items() if callable(value)})
    assert not hasattr(copy, "__all__") and getattr(ours, "__all__", None) == getattr(theirs, "__all__", None)
"""


def test_vars_holds_every_name_before_any_is_used():
    subprocess.run([sys.executable, "-c", WRAPPER], check=True)
