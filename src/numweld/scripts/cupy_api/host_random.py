"""`cupy.random` on the CPU: NumPy's generators, with the `dtype` that CuPy's draws take."""

import functools
from collections.abc import Callable
from typing import Any

import numweld
from numweld.scripts.cupy_api.exchange import no_scalar

_TAKE_A_DTYPE = ("randint", "integers")


def with_dtype(name: str, draw: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(draw)
    def typed(*args: Any, **kwargs: Any) -> Any:
        dtype = None if name in _TAKE_A_DTYPE else kwargs.pop("dtype", None)
        drawn = draw(*args, **kwargs)
        if dtype is None:
            return numweld.asarray(drawn) if isinstance(drawn, int | float) else no_scalar(drawn)
        drawn = numweld.asarray(drawn, dtype)
        if name in ("rand", "random", "random_sample"):  # rounding to fewer bits must not give 1
            return numweld.minimum(drawn, 1 - numweld.finfo(dtype).epsneg)
        return drawn

    return typed


class RandomState:
    def __init__(self, seed: Any = None, method: Any = None) -> None:
        self._draws: Any = numweld.random.RandomState(seed)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._draws, name)
        return with_dtype(name, found) if callable(found) else found
