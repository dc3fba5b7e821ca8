"""NumPy's random generators as classes whose draws give our arrays. `draws/` makes the large ones on the device."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy

from numweld.arrays.dispatch import fallback
from numweld.arrays.dispatch.interop import needs_real_arrays
from numweld.arrays.dispatch.registry import function_for, implementations
from numweld.arrays.functions.draws import continuous, discrete  # noqa: F401


def _method(native: Callable[..., Any]) -> Callable[..., Any]:
    ours = function_for(native) if native in implementations else None

    @wraps(native)
    def draw(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:  # one number
            return native(*args)
        raw = needs_real_arrays(1)
        if ours and not raw:
            return ours(*args, **kwargs)
        return fallback.call(native, args, kwargs, "NumPy's streams are drawn on the host", raw=raw)

    return draw


def _subclass(native: type) -> Any:
    class EitherKind(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, native) if cls.__base__ is native else super().__instancecheck__(instance)

    draws = {
        name: _method(member)
        for name, member in vars(native).items()
        if callable(member) and not name.startswith("_") and name not in ("get_state", "set_state", "spawn")
    }
    return EitherKind(native.__name__, (native,), {**draws, "__module__": "numweld.random", "__doc__": native.__doc__})


Generator = _subclass(numpy.random.Generator)
RandomState = _subclass(numpy.random.RandomState)


@wraps(numpy.random.default_rng)
def default_rng(seed: Any = None) -> Any:
    made = numpy.random.default_rng(seed)
    return made if made is seed else Generator(made.bit_generator)
