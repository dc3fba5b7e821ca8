"""Libraries that know only NumPy's arrays, and what happens when one has been given a handle all the same.

`numweld run` gives libraries real arrays from the start. This is for `import numweld as np`, which sees no calls.
"""

import ctypes
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

import numpy

from numweld.arrays.core.array import Array
from numweld.arrays.core.config import config
from numweld.arrays.dispatch import interop, numpys

# These take any array by the protocols. They would be right with a real array too, but it would leave its device.
KEEP_HANDLES = frozenset(
    ["array_api_compat", "cupy", "cupyx", "dask", "distributed", "jax", "numba", "opt_einsum", "pint", "torch",
     "xarray"]
)  # fmt: skip
_answers: dict[str, bool] = {}


def expects_numpy(namespace: Mapping[str, Any]) -> bool:
    """Whether the code that has these globals is an installed library that is built on NumPy itself."""
    name = str(namespace.get("__name__"))
    if name not in _answers:
        package = name.partition(".")[0]
        _answers[name] = (
            package == "numpy"
            or name == numpys.__name__
            or (package not in KEEP_HANDLES and _is_installed(namespace) and _modules_used_by(package) == {"numpy"})
        )
    return _answers[name]


def _is_installed(namespace: Mapping[str, Any]) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(str(namespace.get("__file__")).split("/"))


def _modules_used_by(package: str) -> set[str]:
    """Which of "numpy" and "numweld" the loaded modules of a package have imported."""
    if package == "numweld":
        return {package}
    parts = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
    held = {id(value) for module in parts for value in list(getattr(module, "__dict__", {}).values())}
    return {name for name in ("numpy", "numweld") if id(sys.modules[name]) in held}


def _meet_library(x: Array) -> type:
    """A library asks for the class of a handle, as `isinstance` does. Its variables get a real view in its place.

    Only then is the answer `numpy.ndarray`. A library that was merely told so would pass the handle to compiled code.
    """
    asking = sys._getframe(1)
    if not any(value is x for value in asking.f_locals.values()):
        return type(x)
    view, frame = interop.exported(x), asking
    while frame.f_back is not None and _is_installed(frame.f_globals) and expects_numpy(frame.f_globals):
        _replace(frame, x, view)
        frame = frame.f_back
    return type(x) if any(value is x for value in asking.f_locals.values()) else numpy.ndarray


def _replace(frame: FrameType, old: object, new: object) -> None:
    variables = frame.f_locals
    variables.update({name: new for name, value in variables.items() if value is old})
    if sys.version_info < (3, 13):  # until then, `f_locals` is a copy
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)


config.expects_numpy, config.meet_library = expects_numpy, _meet_library
