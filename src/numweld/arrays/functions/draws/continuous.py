"""Uniform, normal, exponential and lognormal draws. Each is `offset + scale * x`, or `exp` of that."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy
from numpy.random import Generator, RandomState

from numweld.arrays.core.array import Array
from numweld.arrays.core.declined import Declined, fusable
from numweld.arrays.core.layouts import Shape
from numweld.arrays.dispatch import policy
from numweld.arrays.functions.draws import drawing, generators
from numweld.arrays.functions.draws.arguments import as_doubles, check, is_scalar, method, place
from numweld.arrays.functions.draws.drawing import Distribution, affine
from numweld.arrays.functions.reductions import into
from numweld.graph.random import libm, samplers
from numweld.runtime.device import Device

_DOUBLE, _SINGLE = numpy.dtype("float64"), numpy.dtype("float32")
_LARGEST_NORMAL = 14  # neither method can make a larger one of 53-bit fractions
OnHost = Callable[[Any, int], Any]


def _call(generator: Any, name: str, *parameters: Any) -> OnHost:
    native = getattr(RandomState if isinstance(generator, RandomState) else Generator, name)
    return lambda spare, count: native(spare, *parameters, count)


def _distribution(family: str, generator: Any, on_host: OnHost, parameters: tuple[int, ...]) -> Distribution:
    is_legacy, options = generators.kind_of(generator).is_legacy, (family == "lognormal",)
    like = functools.partial(Distribution, on_host, _DOUBLE, parameters=parameters)
    if family == "uniform":
        return like(samplers.uniform)
    if family == "exponential":
        if is_legacy:
            return like(samplers.legacy_exponential)
        return like(samplers.exponential, values_per_word=0.967, calls_log1p=True)
    if is_legacy:
        return like(samplers.legacy_normal, options, values_per_word=math.pi / 4, leftover="has_gauss")
    return like(samplers.normal, options, values_per_word=0.978, calls_log1p=True)


def standard(family: str, generator: Any, shape: Shape, device: Device) -> Array:
    if family == "uniform" and (fused := drawing.fused_uniform(generator, shape, device)) is not None:
        return fused
    on_host = _call(generator, "random" if family == "uniform" else f"standard_{family}")
    return drawing.draw(generator, _distribution(family, generator, on_host, affine()), shape, device)


def _scaled(family: str, generator: Any, size: Any, *given: Any) -> Array:
    """Scalar parameters go to the sampler. Arrays of them, or any of a fused draw, make pending operations."""
    shape, device = place(size, *given, slow=family != "uniform")
    policy.require_no_error_checks()
    if not _scales_in_two_roundings():
        raise Declined("this build of NumPy scales with a fused multiply-add")
    offset, scale = as_doubles(-0.0, *given)[-2:]
    if family == "uniform":
        with numpy.errstate(all="ignore"):
            (scale,) = as_doubles(scale - offset)
    if all(map(is_scalar, given)):
        check(generator, on_host := _call(generator, family, *given))
        if family == "lognormal" and abs(float(offset)) + _LARGEST_NORMAL * float(scale) >= libm.EXP_LIMIT:
            raise Declined("its values could be near the limits of float64")
        if family != "uniform" or (fused := drawing.fused_uniform(generator, shape, device)) is None:
            distribution = _distribution(family, generator, on_host, affine(offset, scale))
            return drawing.draw(generator, distribution, shape, device)
        return fused * scale + offset
    if family == "lognormal" or numpy.signbit(scale).any():
        raise Declined("it is lognormal with arrays of parameters, or a scale is negative")
    return (standard(family, generator, shape, device) * scale + offset).astype(float, "C", copy=False)


@functools.cache
def _scales_in_two_roundings() -> bool:
    for owner in (Generator, RandomState):
        scaled, plain = (owner(numpy.random.PCG64(1)) for _ in range(2))
        drawn = [scaled.normal(0.3, 1.7, 64), scaled.uniform(0.25, 1.7, 64)]
        if not numpy.array_equal(drawn, [0.3 + 1.7 * plain.standard_normal(64), 0.25 + 1.45 * plain.random(64)]):
            return False
    return True


def _place_for(size: Any, dtype: Any, out: Any, slow: bool = True) -> tuple[Shape, Device]:
    """As `place`, for the draws of `Generator` that can fill an `out`."""
    if out is None:
        return place(size, slow=slow)
    if (
        not isinstance(out, Array)
        or out.dtype != fusable(dtype)
        or not (out.flags.c_contiguous and out.flags.writeable)
    ):
        raise Declined("its `out` is not a writeable array of ours, in C order and of its dtype")
    shape, device = place(out.shape if size is None else size, out, slow=slow)
    if shape != out.shape:
        raise Declined("its size is not that of its `out`")
    return shape, device


@method(Generator, "random")
def random(generator: Any, /, size: Any = None, dtype: Any = _DOUBLE, out: Any = None) -> Array:
    shape, device = _place_for(size, dtype, out, slow=False)
    if fusable(dtype) == _DOUBLE:
        return into(out, standard("uniform", generator, shape, device))
    if fusable(dtype) != _SINGLE:
        raise Declined("its dtype is not float32 or float64")

    def on_host(spare: Any, count: int) -> Any:
        return Generator.random(spare, count, _SINGLE)

    distribution = Distribution(on_host, _SINGLE, samplers.uniform32, values_per_word=2, leftover="has_uint32")
    return into(out, drawing.draw(generator, distribution, shape, device))


@method(Generator, "standard_normal")
def standard_normal(generator: Any, /, size: Any = None, dtype: Any = _DOUBLE, out: Any = None) -> Array:
    shape, device = _place_for(size, dtype, out)
    if fusable(dtype) != _DOUBLE:
        raise Declined("only float64 normals are drawn in parallel")
    return into(out, standard("normal", generator, shape, device))


@method(Generator, "standard_exponential")
def standard_exponential(
    generator: Any, /, size: Any = None, dtype: Any = _DOUBLE, method: Any = "zig", out: Any = None
) -> Array:
    shape, device = _place_for(size, dtype, out)
    if fusable(dtype) != _DOUBLE or method not in ("zig", "inv"):
        raise Declined("only float64 exponentials are drawn in parallel, by one of NumPy's two methods")
    if method == "inv":
        return into(out, drawing.draw(generator, drawing.inverse_exponential(), shape, device))
    return into(out, standard("exponential", generator, shape, device))


def _register_legacy(family: str, by_size: tuple[str, ...], by_extents: tuple[str, ...] = ()) -> None:
    @method(RandomState, *by_size)
    def of_size(generator: Any, /, size: Any = None) -> Array:
        return standard(family, generator, *place(size, slow=family != "uniform"))

    @method(RandomState, *by_extents)
    def of_extents(generator: Any, /, *extents: Any) -> Array:
        return standard(family, generator, *place(extents or None, slow=family != "uniform"))


_register_legacy("uniform", ("random", "random_sample"), ("rand",))
_register_legacy("normal", ("standard_normal",), ("randn",))
_register_legacy("exponential", ("standard_exponential",))


@method(Generator, "uniform")
@method(RandomState, "uniform")
def uniform(generator: Any, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
    return _scaled("uniform", generator, size, low, high)


@method(Generator, "normal")
@method(RandomState, "normal")
def normal(generator: Any, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
    return _scaled("normal", generator, size, loc, scale)


@method(Generator, "lognormal")
@method(RandomState, "lognormal")
def lognormal(generator: Any, /, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
    return _scaled("lognormal", generator, size, mean, sigma)


@method(Generator, "exponential")
@method(RandomState, "exponential")
def exponential(generator: Any, /, scale: Any = 1.0, size: Any = None) -> Array:
    return _scaled("exponential", generator, size, scale)
