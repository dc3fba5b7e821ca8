"""The size and parameters of a draw, read as NumPy reads them, and the registration of the generators' methods."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy

from numweld.arrays.core.array import INTEGERS, SCALARS, Array
from numweld.arrays.core.declined import Declined, ask_numpy
from numweld.arrays.core.layouts import Shape
from numweld.arrays.core.ownership import as_array
from numweld.arrays.dispatch import policy
from numweld.arrays.dispatch.registry import LIBRARY, implements
from numweld.arrays.functions.creation import MOST_BYTES
from numweld.arrays.functions.draws import generators
from numweld.runtime.device import Device

F = TypeVar("F", bound=Callable[..., Any])


def method(owner: type, *names: str) -> Callable[[F], F]:
    """Register a function as these methods. `numpy.random` has those of `RandomState` too, bound to one generator."""

    def register(function: F) -> F:
        for name in names:
            native = getattr(owner, name)
            implements(native, runs=LIBRARY, pure=False, expands=True)(function)
            if owner is numpy.random.RandomState:
                bound = getattr(numpy.random, name)
                implements(bound, runs=LIBRARY, pure=False, expands=True, first=bound.__self__)(function)
        return function

    return register


def place(size: Any, *parameters: Any, slow: bool = False) -> tuple[Shape, Device]:
    """The shape of a draw and its device. It declines a small one before anything else is looked at."""
    arrays = [] if SCALARS.issuperset(map(type, parameters)) else [as_array(x) for x in parameters if not is_scalar(x)]
    if size is None and not arrays:
        raise Declined("it is one number")
    shapes = [x.shape for x in arrays]
    if size is None:
        size = ask_numpy(numpy.broadcast_shapes, *shapes)
    size = size if size.__class__ in (tuple, list) else (size,)
    if not size or not INTEGERS.issuperset(map(type, size)):
        raise Declined("its size is not one or more integers")
    shape = tuple(map(int, size))
    if min(shape) < 1 or math.prod(shape) > MOST_BYTES // 8:
        raise Declined("it is empty, or larger than any memory")
    device = policy.device_for_draw(math.prod(shape), arrays, slow)
    if ask_numpy(numpy.broadcast_shapes, shape, *shapes) != shape:
        raise Declined("its parameters do not fit its size")
    return shape, device


def is_scalar(parameter: Any) -> bool:
    return parameter.__class__ in SCALARS


def check(generator: Any, on_host: Callable[[Any, int], Any]) -> Any:
    """One value from a spare generator, so that NumPy judges the parameters."""
    with generators.spare(generators.kind_of(generator)) as spare:
        return ask_numpy(on_host, spare, 1)


def as_doubles(*parameters: Any) -> list[Any]:
    """Each parameter as a finite float64 scalar, or an array of them."""
    doubles: list[Any] = []
    for parameter in parameters:
        x = numpy.asarray(parameter)[()] if is_scalar(parameter) else as_array(parameter)
        if not isinstance(x, (Array, numpy.generic)) or x.dtype.kind == "c":
            raise Declined("a parameter is not real")
        doubles.append(x.astype(float, copy=False))
        if not numpy.isfinite(doubles[-1]).all():
            raise Declined("a parameter is not finite")
    return doubles
