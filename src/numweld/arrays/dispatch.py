"""Our form of each NumPy callable: its implementation here if it has one and takes the call, else the hand-off."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy

from numweld.arrays import handoff, values
from numweld.arrays.array import Array, Declined
from numweld.arrays.mode import mode

F = TypeVar("F", bound=Callable[..., Any])
_VARIABLE_ARGUMENTS, _VARIABLE_KEYWORDS = 0x04, 0x08


class Implementation(NamedTuple):
    function: Callable[..., Any]
    kind: str  # fused, library or view, for the table in the docs
    pure: bool  # see `handoff.call`
    scalars: bool  # whether a result with no axes is a scalar
    expands: bool  # whether small arguments may give a large result
    positions: int
    keywords: frozenset[str] | None
    before_out: int


implementations: dict[Any, Implementation] = {}


def implements(
    *natives: Any, kind: str = "fused", pure: bool = True, scalars: bool = False, expands: bool = False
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
                function, kind, pure and kind != "view", scalars, expands, positions, keywords, before_out
            )
        return function

    return register


def both(name: str) -> tuple[Any, Any]:
    """NumPy's function of this name, and its array's method."""
    return getattr(numpy, name), getattr(numpy.ndarray, name)


@functools.cache
def function_for(native: Any, fallback: Any = None) -> Callable[..., Any]:
    own, fallback = implementations.get(native), fallback or native

    def handed_off(*args: Any, **kwargs: Any) -> Any:
        result = handoff.call_small(fallback, args, kwargs, False)
        return handoff.call(fallback, args, kwargs) if result is Declined else result

    def dispatched(*args: Any, **kwargs: Any) -> Any:
        assert own is not None
        pure = own.pure and len(args) <= own.before_out
        result = handoff.call_small(fallback, args, kwargs, True, pure) if mode.small and not own.expands else Declined
        if result is not Declined:
            return result
        if len(args) > own.positions or (kwargs and own.keywords is not None and not own.keywords.issuperset(kwargs)):
            return handoff.call(fallback, args, kwargs)
        try:
            result = own.function(*args, **kwargs)
        except Declined:
            result = Declined
        if result is Declined:
            return handoff.call(fallback, args, kwargs, pure=pure)
        if (
            own.scalars
            and isinstance(result, Array)
            and not result.shape
            and all(result is not x for x in (*args, *kwargs.values()))
        ):
            del args, kwargs  # a temporary that nobody holds is never stored
            return values.peek(result)[()]
        return result

    function = functools.wraps(native)(handed_off if own is None else dispatched)
    function.__dict__.pop("_implementation", None)
    return function
