"""NumPy's own Python functions, run with our names in place of NumPy's, so that their operations fuse.

They keep their checks, messages and rules in every version of NumPy. Where one reaches for something that we do not
replace, that sees an array-like and takes it to the host: slower, and still right.
"""

import functools
import importlib
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy

from numweld.arrays.api.namespace import ours
from numweld.arrays.api.ndarray import ndarray
from numweld.arrays.core import residency
from numweld.arrays.core.array import SCALARS, Array
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import policy
from numweld.arrays.dispatch.registry import FUSED, GPU_FUSED, GPU_LIBRARY, LIBRARY, Runs, implementations, implements
from numweld.arrays.functions.reductions import UNSET

_COMPOSED = """
    allclose angle append array_equal array_equiv average block column_stack cross cumulative_prod cumulative_sum diff
    dstack ediff1d fix gradient hstack iscomplex isclose isneginf isposinf isreal nan_to_num nanargmax nanargmin
    nancumprod nancumsum nanmax nanmean nanmin nanprod nanstd nansum nanvar polyval ptp sinc take_along_axis
    trapezoid tril triu unwrap vstack fft.fftshift fft.ifftshift
    linalg.cross linalg.matrix_norm linalg.norm linalg.trace linalg.vecdot linalg.vector_norm
"""
_WITH_THE_LIBRARY = """
    argwhere corrcoef cov flatnonzero tensordot
    linalg.matmul linalg.matrix_power linalg.multi_dot linalg.tensordot
"""
# Their results may be far larger than their arguments.
_EXPANDING = "fromfunction indices kron meshgrid outer tile linalg.outer"
# They are built on sorting, so on the CPU they would gain nothing over NumPy's own.
_SORTING = """
    digitize histogram2d histogramdd intersect1d median percentile quantile setxor1d union1d
    unique_all unique_counts unique_inverse
"""
# So would these, which are built on decompositions.
_DECOMPOSING = "polyfit linalg.cond linalg.matrix_rank linalg.pinv linalg.tensorinv linalg.tensorsolve"
# On the CPU they are too seldom a program's cost to be worth a compile.
_FOR_A_GPU = "asarray_chkfinite piecewise real_if_close resize"
_SERIES = {
    "polynomial": "poly",
    "chebyshev": "cheb",
    "legendre": "leg",
    "laguerre": "lag",
    "hermite": "herm",
    "hermite_e": "herme",
}
POLYNOMIAL_MODULES = [f"polynomial.{module}" for module in _SERIES]
_PLAIN = SCALARS | {NoneType, str, slice, type, FunctionType, numpy.ndarray, type(UNSET)}

_GRID = type(numpy.mgrid).__getitem__

_rebound: dict[Any, Any] = {}


class _Names:
    """One of NumPy's modules as borrowed code sees it."""

    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        found = self.__dict__[name] = _translated(getattr(self.__module, name))
        return found


class _Type:
    """`type` as borrowed code sees it, to which a handle is a plain array."""

    def __call__(self, value: object) -> type:
        return ndarray if isinstance(value, Array) else type(value)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, type)


class _Warnings:
    """The `warnings` module as borrowed code sees it. Our frames lie between that code and the line to blame."""

    def __getattr__(self, name: str) -> Any:
        return getattr(warnings, name)

    @staticmethod
    def warn(message: Any, category: Any = None, stacklevel: int = 1, **options: Any) -> None:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_code.co_filename.startswith(config.our_folders):
            frame, level = frame.f_back, level + 1
        warnings.warn(message, category, stacklevel=level)


def _translated(value: Any) -> Any:
    if value is warnings:
        return _Warnings()
    if isinstance(value, ModuleType):
        return _Names(value) if value.__name__.partition(".")[0] == "numpy" else value
    if value is numpy.ndarray:
        return ndarray
    if isinstance(value, type) or not callable(value):
        return value
    if isinstance(value, FunctionType) and value.__name__ == "_makearray":  # it restores subclasses, and we take none
        return lambda a: (ours(numpy.asarray)(a), lambda result: result)
    if isinstance(value, FunctionType) and value not in implementations:
        return rebound(value) if value.__globals__.get("__name__", "").startswith("numpy") else value
    is_public = isinstance(value, numpy.ufunc) or hasattr(value, "__wrapped__") or value in implementations
    return ours(value) if is_public else value


def rebound(function: Any) -> Callable[..., Any]:
    if function not in _rebound:
        source = function.__globals__
        names = {"__builtins__": source["__builtins__"], "__name__": __name__, "__package__": source["__package__"]}
        names["type"] = _Type()
        copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        _rebound[function] = copy
        # An attribute such as `x.__name__` is among the code's names too, and must not make this pass for NumPy's code.
        used = [name for name in _names_in(function.__code__) if name in source and name != "__name__"]
        names |= {name: _translated(source[name]) for name in used}
    return _rebound[function]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _arrays_in(items: Sequence[Any]) -> Iterator[Array]:
    for item in items:
        if isinstance(item, Array) or item.__class__ is numpy.ndarray:
            yield as_array(item)
        elif item.__class__ in (list, tuple):
            yield from _arrays_in(item[:64])
        elif item.__class__ not in _PLAIN and not isinstance(item, numpy.dtype):
            raise Declined("an argument is not a plain array or value")


def _register(name: str, runs: Runs = FUSED, expands: bool = False) -> None:
    module, _, last = name.rpartition(".")
    native = getattr(importlib.import_module(f"numpy.{module}".rstrip(".")), last, None)
    source = getattr(native, "__wrapped__", native)
    if not isinstance(source, FunctionType):  # some come and go between versions
        return

    @implements(native, runs=runs, pure=False, expands=expands)
    def borrowed(*args: Any, **kwargs: Any) -> Any:
        arrays = list(_arrays_in([*args, *kwargs.values()]))
        if not expands and residency.device_of(arrays) is None and all(policy.is_small(x.size) for x in arrays):
            raise Declined("it is too small to gain from a kernel")
        if kwargs.get("like") is not None:
            raise Declined("it is given `like`")
        del arrays
        try:
            return rebound(source)(*args, **kwargs)
        except IndexError:  # as when an older NumPy's `flat` is indexed with a handle
            raise Declined("NumPy must judge its indices") from None


@implements(_GRID, pure=False)
def _grid(grid: Any, key: Any) -> Any:
    """`mgrid[key]`, if it is large. `ogrid` shares the method."""
    parts = key if key.__class__ is tuple else (key,)
    if grid.sparse or not all(part.__class__ is slice for part in parts):
        raise Declined("it is an open grid, or its key is not made of slices")
    policy.device_for_new(ask_numpy(math.prod, map(_length, parts)))
    return rebound(_GRID)(grid, key)


def _length(part: slice) -> int:
    step = 1 if part.step is None else part.step
    return int(abs(step)) if isinstance(step, complex) else max(0, math.ceil((part.stop - (part.start or 0)) / step))


@functools.cache
def register_polynomials() -> None:
    """Put off until they are asked for, since importing `numpy.polynomial` is slow."""
    for module, prefix in _SERIES.items():
        for ending in ("val", "val2d", "val3d"):
            _register(f"polynomial.{module}.{prefix}{ending}")
        for ending in ("vander", "grid2d", "grid3d"):
            _register(f"polynomial.{module}.{prefix}{ending}", GPU_FUSED)
        _register(f"polynomial.{module}.{prefix}fit", GPU_LIBRARY)


for _name in _COMPOSED.split():
    _register(_name)
for _name in _WITH_THE_LIBRARY.split():
    _register(_name, LIBRARY)
for _name in _EXPANDING.split():
    _register(_name, expands=True)
for _name in (_SORTING + _DECOMPOSING).split():
    _register(_name, GPU_LIBRARY)
for _name in _FOR_A_GPU.split():
    _register(_name, GPU_FUSED)
