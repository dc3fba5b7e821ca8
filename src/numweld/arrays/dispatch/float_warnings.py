"""Whether the warning filters would turn one of NumPy's floating-point warnings into an error."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy

_WORDS = {"divide": "divide by zero", "over": "overflow", "under": "underflow", "invalid": "invalid value"}
_OTHER_PLACES = ("accumulate", "cast", "dot", "reduce")


def are_errors(state: Mapping[str, Any]) -> bool:
    """`state` is NumPy's `geterr()`. A filter for some modules or lines only is taken to apply if it makes errors."""
    filters: tuple[Any, ...] = tuple(each for each in warnings.filters if issubclass(RuntimeWarning, each[2]))
    if all(action != "error" for action, *_ in filters):
        return False
    return _any_is_an_error(filters, tuple(kind for kind, mode in state.items() if mode == "warn"))


def on_change(notify: Callable[[], None]) -> None:
    """Call `notify` whenever the filters change. Each of the ways to change them calls one private function."""

    def watched(mutated: Callable[[], None]) -> Callable[[], None]:
        return lambda: notify() or mutated()  # type: ignore[func-returns-value]

    vars(warnings).update(
        {name: watched(x) for name, x in vars(warnings).items() if name.startswith("_filters_mutated")}
    )


@functools.lru_cache(64)
def _any_is_an_error(filters: tuple[Any, ...], kinds: tuple[str, ...]) -> bool:
    places = [*(x.__name__ for x in vars(numpy).values() if isinstance(x, numpy.ufunc)), *_OTHER_PLACES]
    messages = [f"{_WORDS[kind]} encountered in {place}" for kind in kinds for place in places]
    return any(_action_on(message, filters) == "error" for message in messages)


def _action_on(message: str, filters: tuple[Any, ...]) -> str | None:
    for action, pattern, _, module, line in filters:
        if (pattern is None or pattern.match(message)) and (action == "error" or not (module or line)):
            return action
    return None
