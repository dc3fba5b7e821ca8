"""The registry: for each of NumPy's functions, our implementation if there is one, and how it runs on each device."""

import functools
import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy

from numweld.arrays.core import values
from numweld.arrays.core.array import Array, wrap
from numweld.arrays.core.config import config
from numweld.arrays.core.declined import Declined
from numweld.arrays.dispatch import fallback, policy
from numweld.arrays.dispatch.fallback import NOT_SMALL
from numweld.graph import formulas

F = TypeVar("F", bound=Callable[..., Any])
Place = Literal["fused", "view", "library", "host"]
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
    expands: bool  # whether small arguments may give a large result
    positions: int
    keywords: frozenset[str] | None
    before_out: int


implementations: dict[Any, Implementation] = {}


def implements(
    *natives: Any, runs: Runs = FUSED, pure: bool = True, scalars: bool = False, expands: bool = False
) -> Callable[[F], F]:
    """Offer the calls of `natives` to a function. Calls with arguments that it does not name go to NumPy."""

    def register(function: F) -> F:
        code = function.__code__
        positional = code.co_varnames[: code.co_argcount]
        names = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
        positions = sys.maxsize if code.co_flags & _VARIABLE_ARGUMENTS else len(positional)
        keywords = None if code.co_flags & _VARIABLE_KEYWORDS else frozenset(names)
        before_out = positional.index("out") if "out" in positional else len(positional)
        for native in filter(None, natives):
            implementations[native] = Implementation(
                function, runs, pure and runs is not VIEW, scalars, expands, positions, keywords, before_out
            )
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
    on_host = on_host or native

    @functools.wraps(native)
    def dispatched(*args: Any, **kwargs: Any) -> Any:
        own = implementations.get(native)
        if own is None:
            result = fallback.call_small(on_host, args, kwargs, False)
            if result is not NOT_SMALL:
                return result
            return fallback.call(on_host, args, kwargs, "numweld has no implementation of its own")
        pure = own.pure and len(args) <= own.before_out
        if config.small and not own.expands:
            result = fallback.call_small(on_host, args, kwargs, True, pure)
            if result is not NOT_SMALL:
                return result
        if len(args) > own.positions or (kwargs and own.keywords is not None and not own.keywords.issuperset(kwargs)):
            return fallback.call(on_host, args, kwargs, "it has an argument that only NumPy takes")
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
        if is_scalar and all(result is not x for x in (*args, *kwargs.values())):
            del args, kwargs  # a temporary that nobody holds is never stored
            return values.peek(result)[()]
        return result

    dispatched.__dict__.pop("_implementation", None)
    return dispatched


def _numpys(args: tuple[Any, ...]) -> list[Array]:
    return [wrap(x) for x in args if x.__class__ is numpy.ndarray]
