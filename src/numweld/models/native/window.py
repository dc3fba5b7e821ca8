"""The geometry that convolution and pooling share: a window that slides over an image's spatial axes."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Extents = tuple[int, ...]


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    before: int  # padding
    after: int
    outputs: int

    @property
    def reach(self) -> int:
        """How far the last window ends from the start of the padding."""
        return (self.outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1


Window = tuple[Axis, ...]


def window_over(sizes: Extents, kernel: Extents, attributes: Mapping[str, Any]) -> Window:
    """By ONNX's rules for strides, dilations, pads, auto_pad and ceil_mode."""
    rank = len(kernel)
    if len(sizes) != rank:
        raise ValueError(f"its window has {rank} axes, and its input has {len(sizes)} after the batch and the channels")
    strides, dilations = (attributes.get(key) or [1] * rank for key in ("strides", "dilations"))
    pads, automatic = attributes.get("pads") or [0] * 2 * rank, attributes.get("auto_pad", b"NOTSET")
    axes = []
    for number, (size, taps, stride, dilation) in enumerate(zip(sizes, kernel, strides, dilations, strict=True)):
        if min(taps, stride, dilation) < 1 or min(pads) < 0:
            raise ValueError("its kernel, strides and dilations must be positive, and its pads not negative")
        span = (taps - 1) * dilation + 1
        before, after = (0, 0) if automatic == b"VALID" else (pads[number], pads[rank + number])
        if automatic.startswith(b"SAME"):
            total = max(0, (-(-size // stride) - 1) * stride + span - size)
            before = total // 2 if automatic == b"SAME_UPPER" else total - total // 2
            after = total - before
        room = size + before + after - span
        steps = room // stride
        if attributes.get("ceil_mode") and room % stride and (steps + 1) * stride < size + before:
            steps += 1
        if steps < 0:
            raise ValueError(f"its window of {span} is larger than its padded input of {size + before + after}")
        axes.append(Axis(size, taps, stride, dilation, before, after, steps + 1))
    return tuple(axes)


def padding(window: Window) -> list[tuple[int, int]]:
    """What a channels-last image needs around it for every window to lie inside."""
    return [(0, 0), *((axis.before, max(0, axis.reach - axis.before - axis.size)) for axis in window), (0, 0)]


def taps(window: Window) -> Iterator[tuple[slice, ...]]:
    """For each place in the kernel, the index that picks it from every window of the padded image."""
    slices = [
        [slice(at, at + (axis.outputs - 1) * axis.stride + 1, axis.stride) for at in _offsets(axis)] for axis in window
    ]
    return itertools.product([slice(None)], *slices)


def _offsets(axis: Axis) -> range:
    return range(0, axis.kernel * axis.dilation, axis.dilation)
