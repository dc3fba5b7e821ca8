"""The table of ONNX operators that are a line or two of array code. Each takes its attributes, then its inputs."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

Attributes = dict[str, Any]


def _widened(function: Callable[[Attributes, Any], Any]) -> Callable[[Attributes, Any], Any]:
    """Compute in float32 and round once, since float16 would be rounded at every step."""
    return lambda given, x: function(given, x.astype(numpy.float32, copy=False)).astype(x.dtype, copy=False)


def _affine(given: Attributes, x: Any) -> Any:
    shape = (-1, *[1] * (x.ndim - 2))
    return x * given["scale"].reshape(shape) + given["shift"].reshape(shape)


def _clip(x: Any, least: Any, most: Any) -> Any:
    x = x if least is None else numpy.maximum(x, numpy.asarray(least).item())
    return x if most is None else numpy.minimum(x, numpy.asarray(most).item())


def _softmax(given: Attributes, x: Any) -> Any:
    # Before opset 13, it took all the axes from the given one on.
    axes = tuple(range(x.ndim)[given.get("axis", 1) :]) if given["opset"] < 13 else (given.get("axis", -1),)
    powers = numpy.exp(x - x.max(axes, keepdims=True))
    return powers / powers.sum(axes, keepdims=True)


def _mean(given: Attributes, x: Any) -> Any:
    axes = _axes(given)
    if not axes and given.get("noop_with_empty_axes"):
        return x
    axes = tuple(numpy.lib.array_utils.normalize_axis_tuple(axes or range(x.ndim), x.ndim))
    y = x.mean(axes, keepdims=True)
    return y if given.get("keepdims", 1) else y.squeeze(axes)


def _flatten(given: Attributes, x: Any) -> Any:
    axis = given.get("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _reshape(given: Attributes, x: Any, shape: Any) -> Any:
    keeps_zeros = given.get("allowzero")
    return x.reshape([int(extent) if extent or keeps_zeros else x.shape[axis] for axis, extent in enumerate(shape)])


def _concatenate(given: Attributes, *pieces: Any) -> Any:
    axis = given["axis"]
    if axis != 1 or pieces[0].ndim < 3:
        return numpy.concatenate(pieces, axis)
    return numpy.moveaxis(numpy.concatenate([numpy.moveaxis(piece, 1, -1) for piece in pieces], -1), -1, 1)


def _axes(given: Attributes) -> tuple[int, ...]:
    return tuple(map(int, given.get("axes", ())))


def _spatial(x: Any) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda given, a, b: a + b,
    "Affine": _widened(_affine),
    "Cast": lambda given, x: x.astype(given["type"], copy=False),
    "Clip": lambda given, x: _clip(x, given.get("min"), given.get("max")),
    "Concat": _concatenate,
    "Div": lambda given, a, b: a / b,
    "Dropout": lambda given, x: x,
    "Flatten": _flatten,
    "GlobalAveragePool": _widened(lambda given, x: x.mean(_spatial(x), keepdims=True)),
    "GlobalMaxPool": lambda given, x: x.max(_spatial(x), keepdims=True),
    "HardSigmoid": _widened(lambda given, x: _clip(x * given.get("alpha", 0.2) + given.get("beta", 0.5), 0, 1)),
    "HardSwish": _widened(lambda given, x: x * _clip(x / 6 + 0.5, 0, 1)),
    "Identity": lambda given, x: x,
    "LeakyRelu": lambda given, x: numpy.where(x < 0, x * given.get("alpha", 0.01), x),
    "Mul": lambda given, a, b: a * b,
    "PRelu": lambda given, x, slope: numpy.where(x < 0, x * slope, x),
    "ReduceMean": _widened(_mean),
    "Relu": lambda given, x: numpy.maximum(x, 0),
    "Reshape": _reshape,
    "Sigmoid": _widened(lambda given, x: 1 / (1 + numpy.exp(-x))),
    "Softmax": _widened(_softmax),
    "Squeeze": lambda given, x: x.squeeze(_axes(given) or None),
    "Sub": lambda given, a, b: a - b,
    "Sum": lambda given, *terms: functools.reduce(numpy.add, terms),
    "Tanh": lambda given, x: numpy.tanh(x),
    "Transpose": lambda given, x: x.transpose(given.get("perm")),
    "Unsqueeze": lambda given, x: numpy.expand_dims(x, _axes(given)),
}
