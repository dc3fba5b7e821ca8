"""The registry: for each of NumPy's functions, our implementation if there is one, and how it runs on each device."""

import functools
import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy

from numweld.arrays.core import values
from numweld.arrays.core.array import Array, is_structured, wrap
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import fallback, policy
from numweld.arrays.dispatch.fronts import NO_EXTENTS, NOT_PURE, Function, Growth, Method
from numweld.graph import formulas

F = TypeVar("F", bound=Callable[..., Any])
Place = Literal["fused", "view", "library", "host"]
_EXTENTS = frozenset(["shape", "size", "num", "N", "n", "reps", "repeats"])
_VARIABLE_ARGUMENTS, _VARIABLE_KEYWORDS = 0x04, 0x08


class Runs(NamedTuple):
    """How a function runs on large arrays. Where `cpu` alone is "host", only a GPU gets our implementation."""

    cpu: Place
    gpu: Place


FUSED = Runs("fused", "fused")
VIEW = Runs("view", "view")
LIBRARY = Runs("library", "library")
HOST = Runs("host", "host")
GPU_LIBRARY = Runs("host", "library")
GPU_FUSED = Runs("host", "fused")


class Implementation(NamedTuple):
    function: Callable[..., Any]
    runs: Runs
    pure: bool  # see `fallback.call`
    scalars: bool  # whether a result with no axes is a scalar
    growth: Growth
    extents: frozenset[int | str]  # the places and names of the arguments that give the size of the result
    positions: int
    keywords: frozenset[str] | None
    before_out: int
    slow: bool
    multiplies: bool
    on_mask: Callable[[Any], Any] | None


implementations: dict[Any, Implementation] = {}
_fronts: dict[Any, list[tuple[Function, Callable[..., Any]]]] = {}  # they learn of an implementation that comes later


def implements(
    *natives: Any,
    runs: Runs = FUSED,
    pure: bool = True,
    scalars: bool = False,
    expands: bool | Growth = False,
    first: Any = None,
    slow: bool = False,
    multiplies: bool = False,
    on_mask: Callable[[Any], Any] | None = None,
) -> Callable[[F], F]:
    """Offer the calls of `natives` to a function. Calls with arguments that it does not name go to NumPy.

    One that `expands` may give a large result for small arguments. A bound method's object is given as `first`.
    A `slow` one takes NumPy about as long for each element as `exp` does, or longer, which the tiers count.
    One that `multiplies` a stored matrix by a vector goes straight to BLAS on the CPU.
    `on_mask` is a quicker way for NumPy to the same answer, when the only argument is a large boolean array.
    """

    def register(function: F) -> F:
        code = function.__code__
        positional = code.co_varnames[first is not None : code.co_argcount]
        names = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        positions = sys.maxsize if code.co_flags & _VARIABLE_ARGUMENTS else len(positional)
        keywords = None if code.co_flags & _VARIABLE_KEYWORDS else frozenset(names)
        before_out = positional.index("out") if "out" in positional else len(positional)
        growth = Growth.PRODUCT if expands is True else expands or Growth.BROADCAST
        places = [k for k in range(min(positions, 32)) if k >= len(positional) or positional[k] in _EXTENTS]
        extents = _EXTENTS.union(places) if expands else NO_EXTENTS
        is_pure, growth = pure and runs is not VIEW, Growth.NO_KERNEL if runs in (VIEW, HOST) else growth
        bound = function if first is None else functools.partial(function, first)
        own = Implementation(
            bound, runs, is_pure, scalars, growth, extents, positions, keywords, before_out, slow, multiplies, on_mask
        )
        for native in filter(None, natives):
            implementations[native] = own
            for front, general in _fronts.get(native, ()):
                _set_up(front, native, front._native, general)
        return function

    return register


def both(name: str) -> tuple[Any, Any]:
    """NumPy's function of this name, and its array's method."""
    return getattr(numpy, name), getattr(numpy.ndarray, name)


def how_it_runs(native: Any) -> Runs:
    """A ufunc needs no entry: it is fused if `graph/` has a formula for it."""
    if native in implementations:
        return implementations[native].runs
    if not isinstance(native, numpy.ufunc):
        return HOST
    name = "remainder" if native is numpy.divmod else native.__name__
    return FUSED if any(formulas.has_formula(name, [numpy.dtype(code)] * native.nin) for code in "dl") else HOST


@functools.cache
def function_for(native: Any, on_host: Any = None) -> Callable[..., Any]:
    """Our version of a NumPy callable. `on_host` is what to call in its place if NumPy gets the call."""
    return front_for(native, general_for(native, on_host), on_host)


def method_for(native: Any) -> Callable[..., Any]:
    """As `function_for`, to be put in a class."""
    return front_for(native, general_for(native), kind=Method)


def front_for(
    native: Any, general: Callable[..., Any], on_host: Any = None, kind: type[Function] = Function
) -> Function:
    front = kind.__new__(kind)
    functools.update_wrapper(front, native, updated=())
    _set_up(front, native, on_host or native, general)
    _fronts.setdefault(native, []).append((front, general))
    front.remake = function_for
    return front


def _set_up(front: Function, native: Any, on_host: Any, general: Callable[..., Any]) -> None:
    if (own := implementations.get(native)) is None:
        return Function.__init__(front, on_host, general, Growth.NO_KERNEL, NO_EXTENTS, NOT_PURE)
    pure_up_to = own.before_out if own.pure else NOT_PURE
    hints: Any = {"is_slow": own.slow, "multiplies": own.multiplies, "on_mask": own.on_mask}
    Function.__init__(front, on_host, general, own.growth, own.extents, pure_up_to, **hints)


def general_for(native: Any, on_host: Any = None) -> Callable[..., Any]:
    """What takes the calls that a front does not settle: the implementation, and NumPy if that declines."""
    on_host = on_host or native

    def dispatched(*args: Any, **kwargs: Any) -> Any:
        own = implementations.get(native)
        if own is None:
            return fallback.call(on_host, args, kwargs, "numweld has no implementation of its own")
        pure = own.pure and len(args) <= own.before_out
        if len(args) > own.positions or (kwargs and own.keywords is not None and not own.keywords.issuperset(kwargs)):
            return fallback.call(on_host, args, kwargs, "it has an argument that only NumPy takes")
        if own.runs is not VIEW and any(map(is_structured, (*args, *kwargs.values()) if kwargs else args)):
            return fallback.call(on_host, args, kwargs, "kernels do not handle this dtype", pure=pure)
        reason = None
        try:
            if own.runs.cpu == "host" != own.runs.gpu:
                policy.require_gpu(fallback.arrays_in([*args, *kwargs.values()]) or _numpys(args))
            result = own.function(*args, **kwargs)
        except Declined as refusal:
            reason = refusal.reason
        if reason is not None:  # outside the handler, so that NumPy's own error does not show the refusal
            return fallback.call(on_host, args, kwargs, reason, pure=pure)
        is_scalar = own.scalars and isinstance(result, Array) and not result.shape and not config.like_cupy
        if is_scalar and id(result) not in map(id, (*args, *kwargs.values())):
            return values.scalar_of(result, args)
        return result

    return dispatched


def _numpys(args: tuple[Any, ...]) -> list[Array]:
    return [wrap(x) for x in args if x.__class__ is numpy.ndarray]
