"""NumPy's random generators as classes whose draws give our arrays. `draws/` makes the large ones on the device."""

from functools import wraps
from typing import Any

import numpy

from numweld.arrays.core.config import config
from numweld.arrays.dispatch.registry import method_for
from numweld.arrays.functions.draws import continuous, discrete  # noqa: F401


def _subclass(native: type) -> Any:
    class EitherKind(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, native) if cls.__base__ is native else super().__instancecheck__(instance)

    config.shown_classes[EitherKind] = type
    draws = {
        name: method_for(member)
        for name, member in vars(native).items()
        if callable(member) and not name.startswith("_") and name not in ("get_state", "set_state", "spawn")
    }
    return EitherKind(native.__name__, (native,), {**draws, "__module__": "numweld.random", "__doc__": native.__doc__})


Generator = _subclass(numpy.random.Generator)
RandomState = _subclass(numpy.random.RandomState)
config.plain_types |= {Generator, RandomState}


@wraps(numpy.random.default_rng)
def default_rng(seed: Any = None) -> Any:
    made = numpy.random.default_rng(seed)
    return made if made is seed else Generator(made.bit_generator)


default_rng.__module__ = "numweld.random"  # where pickle finds it
