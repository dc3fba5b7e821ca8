"""Convolutions and dense layers, channels last: by cuDNN on a GPU, and else as products of numweld's arrays."""

import math
from typing import Any

import numpy

from numweld.models.native import tensors
from numweld.models.native.network import Layer
from numweld.models.native.window import Axis, Window, padding, taps, window_over
from numweld.runtime import activity, selection
from numweld.runtime.device import Device, DType

_ALIGNED = 8  # Tensor cores want a multiple of this many channels.
_POINT = Axis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, outputs=1)


class Linear:
    """A Conv or Dense layer with its weights on the device."""

    def __init__(self, layer: Layer, device: Device, dtype: DType) -> None:
        self._attributes = given = layer.attributes
        self._is_dense, self._groups = layer.operator == "Dense", given.get("group", 1)
        self._filters, self._channels, *kernel = given["weight"].shape
        self._kernel = tuple(kernel)
        weight = numpy.moveaxis(given["weight"], 1, -1).astype(dtype)
        self._blocks: tuple[int, ...] | None = None
        if kernel and self._groups == 1 and self._channels < _ALIGNED:
            is_dilated = any(dilation != 1 for dilation in given.get("dilations", ()))
            self._blocks = tuple(() if is_dilated else given.get("strides", ())) or (1,) * len(kernel)
            extents = [-(-size // block) * block for size, block in zip(kernel, self._blocks, strict=True)]
            weight = _packed(weight, [(0, a - b) for a, b in zip(extents, kernel, strict=True)], self._blocks)
        self._weight = tensors.placed(numpy.ascontiguousarray(weight), device)
        self._bias = tensors.placed(given["bias"].astype(dtype), device)

    def __call__(self, x: Any, addend: Any = None) -> Any:
        if self._is_dense:
            x = x.swapaxes(-1, -2) if self._attributes["transA"] and x.ndim > 1 else x
            shape = (*x.shape[:-1], self._filters)
            window: Window = (_POINT, _POINT)
        else:
            window = window_over(x.shape[2:], self._kernel, self._attributes)
            shape = (len(x), self._filters, *(axis.outputs for axis in window))
            x = numpy.moveaxis(x, 1, -1)
        if x.shape[-1] != self._channels * self._groups:
            raise ValueError(f"it takes {self._channels * self._groups} channels, and got {x.shape[-1]}")
        fits, relu = addend is None or addend.shape == shape, self._attributes.get("relu", False)
        inner = addend if fits else None
        if self._is_dense:
            rows = math.prod(shape[:-1])
            x, inner = (None if each is None else each.reshape(rows, 1, 1, each.shape[-1]) for each in (x, inner))
            y = self._convolve(x, window, inner, relu and fits).reshape(shape)
        else:
            x, window = self._pack(x, window)
            inner = None if inner is None else numpy.moveaxis(inner, 1, -1)
            y = numpy.moveaxis(self._convolve(x, window, inner, relu and fits), -1, 1)
        return y if fits else _finished(y, None, addend, relu)

    def _pack(self, x: Any, window: Window) -> tuple[Any, Window]:
        """Space-to-depth: an image has too few channels for tensor cores, so each stride's pixels become channels."""
        if self._blocks is None:
            return x, window
        if max(self._blocks) == 1:
            return _packed(x, [(0, 0)] * len(window), self._blocks), window
        pads, packed = [], []
        for axis, kernel in zip(window, self._weight.shape[1:-1], strict=True):
            size = axis.outputs + kernel - 1
            pads.append((axis.before, size * axis.stride - axis.before - axis.size))
            packed.append(Axis(size, kernel, 1, 1, 0, 0, axis.outputs))
        if min(after for _, after in pads) < 0:  # No window reaches these pixels.
            x = numpy.pad(x, [(0, 0), *((before, max(0, after)) for before, after in pads), (0, 0)])
            x = x[(slice(None), *(slice(axis.size * block) for axis, block in zip(packed, self._blocks, strict=True)))]
            pads = [(0, 0)] * len(window)
        return _packed(x, pads, self._blocks), tuple(packed)

    def _convolve(self, x: Any, window: Window, addend: Any, relu: bool) -> Any:
        if not selection.current_stream().device.is_host and x.size:
            if (y := self._by_cudnn(x, window, self._bias, addend, relu)) is not None:
                return y
            if (y := self._by_cudnn(x, window, None, None, False)) is not None:
                return _finished(y, self._bias, addend, relu)
        return _finished(self._by_products(x, window), self._bias, addend, relu).astype(x.dtype, copy=False)

    def _by_cudnn(self, x: Any, window: Window, bias: Any, addend: Any, relu: bool) -> Any:
        from numweld.models.native import cudnn_plans  # it needs the CUDA packages

        stream = selection.current_stream()
        shape = (len(x), *(axis.outputs for axis in window), self._filters)
        window = (_POINT,) * (2 - len(window)) + window
        extras = bias is not None, addend is not None, relu
        problem = cudnn_plans.Problem(x.dtype, len(x), x.shape[-1], self._filters, self._groups, window, *extras)
        operands = [tensors.dense(each, stream.device) for each in (x, self._weight, bias, addend) if each is not None]
        buffers = [tensors.buffer_of(each, stream) for each in operands]
        buffers.append(stream.allocate(math.prod(shape) * x.itemsize))
        if (plan := cudnn_plans.plan_for(problem, stream, buffers)) is None:
            return None
        with activity.doing("library", cudnn_plans.CALL, sum(buffer.nbytes for buffer in buffers), stream):
            plan.run(stream, buffers)
        return tensors.array_over(buffers[-1], shape, x.dtype)

    def _by_products(self, x: Any, window: Window) -> Any:
        shape, groups = (len(x), *(axis.outputs for axis in window), self._filters), self._groups
        x = padded(x, padding(window)).astype(numpy.float32, copy=False)
        pieces = [x[tap].reshape(*shape[:-1], groups, x.shape[-1] // groups) for tap in taps(window)]
        depth = math.prod(self._weight.shape[1:])
        weight = self._weight.astype(numpy.float32, copy=False).reshape(groups, self._filters // groups, depth)
        columns = pieces[0] if len(pieces) == 1 else numpy.concatenate(pieces, -1)
        columns = columns.reshape(math.prod(shape[:-1]), groups, depth)
        return (columns.transpose(1, 0, 2) @ weight.transpose(0, 2, 1)).transpose(1, 0, 2).reshape(shape)


def padded(x: Any, pads: list[tuple[int, int]], value: float = 0) -> Any:
    return numpy.pad(x, pads, constant_values=value) if any(map(any, pads)) else x


def _packed(x: Any, pads: list[tuple[int, int]], blocks: tuple[int, ...]) -> Any:
    """Channels-last `x`, padded, with each block of pixels made into one whose channels are a multiple of _ALIGNED."""
    step = _ALIGNED // math.gcd(_ALIGNED, math.prod(blocks))
    x = padded(x, [(0, 0), *pads, (0, -x.shape[-1] % step)])
    sizes, rank = [size // block for size, block in zip(x.shape[1:-1], blocks, strict=True)], len(blocks)
    x = x.reshape(len(x), *(n for pair in zip(sizes, blocks, strict=True) for n in pair), x.shape[-1])
    x = x.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1)
    return x.reshape(len(x), *sizes, math.prod(blocks) * x.shape[-1])


def _finished(y: Any, bias: Any, addend: Any, relu: bool) -> Any:
    for term in (bias, addend):
        y = y if term is None else y + term
    return numpy.maximum(y, 0) if relu else y
