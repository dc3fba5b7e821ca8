"""Max and average pooling, each one fused kernel over shifted views of a channels-last image."""

import functools
import math
from typing import Any

import numpy

from numweld.models.native import tensors
from numweld.models.native.linear import padded
from numweld.models.native.network import Layer
from numweld.models.native.window import Axis, Window, padding, taps, window_over
from numweld.runtime.device import Device


class Pool:
    def __init__(self, layer: Layer, device: Device) -> None:
        self._attributes, self._is_max, self._device = layer.attributes, layer.operator == "MaxPool", device
        self._divisors: dict[Window, Any] = {}  # made on first use, since a replay can upload nothing

    def __call__(self, x: Any) -> Any:
        window = window_over(x.shape[2:], self._attributes["kernel_shape"], self._attributes)
        image = padded(numpy.moveaxis(x, 1, -1), padding(window), -math.inf if self._is_max else 0)
        if self._is_max:
            y = functools.reduce(numpy.maximum, [image[tap] for tap in taps(window)])
        else:
            total = functools.reduce(numpy.add, [image[tap].astype(numpy.float32, copy=False) for tap in taps(window)])
            y = (total / self._divisor(window)).astype(x.dtype, copy=False)
        return numpy.moveaxis(y, -1, 1)

    def _divisor(self, window: Window) -> Any:
        if window not in self._divisors:
            counts = functools.reduce(numpy.multiply.outer, map(self._counted, window))[..., None]
            is_uniform = counts.min() == counts.max()
            self._divisors[window] = float(counts.max()) if is_uniform else tensors.placed(counts, self._device)
        return self._divisors[window]

    def _counted(self, axis: Axis) -> Any:
        """How many of each window's places count. What ceil_mode adds beyond the padding never does."""
        places = numpy.arange(axis.outputs)[:, None] * axis.stride + numpy.arange(axis.kernel) * axis.dilation
        start, stop = axis.before, axis.before + axis.size
        if self._attributes.get("count_include_pad"):
            start, stop = 0, stop + axis.after
        return ((start <= places) & (places < stop)).sum(1, dtype=numpy.float32)
