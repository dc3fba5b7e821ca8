"""The native engine: reads, simplifies and places a network, then runs it directly or, on a GPU, as a replay."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import onnx

from numweld.arrays.core.array import Array
from numweld.models import onnx_file
from numweld.models.description import Arrays
from numweld.models.engine import LAYOUTS_KEPT, LayerData, LayerTime, Layout, layout_of
from numweld.models.native import tensors
from numweld.models.native.network import UnsupportedError, read_network
from numweld.models.native.program import KNOWN, Program
from numweld.models.native.rewrites import simplified
from numweld.runtime import selection
from numweld.runtime.device import Stream


class NativeEngine:
    def __init__(self, path: Path, model: Any, dtype: str | None) -> None:
        stream = selection.current_stream()
        if not stream.device.is_host:
            from numweld.models.native import cudnn_plans  # it needs the CUDA packages

            if reason := cudnn_plans.missing():
                raise UnsupportedError(reason)
        self.description = onnx_file.describe(model, path.name, "native", stream.device.name, [])
        onnx_file.read_weights(model, path)
        computed_in = None if dtype is None else numpy.dtype(dtype)
        try:
            with numpy.errstate(all="ignore"):
                network = simplified(read_network(model, KNOWN))
            with tensors.working_on(stream):
                self._program = Program(network, self.description.outputs, stream.device, computed_in)
                stream.synchronize()
        except (KeyError, IndexError, TypeError, ValueError, onnx.checker.ValidationError) as error:
            raise UnsupportedError(f"it is malformed ({type(error).__name__}: {error})") from error
        self._replays: dict[tuple[Any, ...], Any] = {}  # the least recently used first

    def prepare(self, mode: str, layout: Layout) -> None:
        if not self._program.device.is_host:
            self._replay(layout, is_timed=mode == "profile")
            return
        with tensors.working_on(self._stream()):
            zeros = {name: numpy.zeros(shape, dtype) for name, (dtype, shape) in layout.items()}
            self._program.run(zeros, None if mode == "normal" else self._issue)

    def run(self, inputs: Arrays) -> Arrays:
        with tensors.working_on(stream := self._stream()):
            replay = self._replay(layout_of(inputs), is_timed=False)
            return _like(inputs, self._program.run(inputs) if replay is None else replay.run(inputs, stream))

    def profile(self, inputs: Arrays) -> tuple[Arrays, list[LayerTime]]:
        with tensors.working_on(stream := self._stream()):
            if (replay := self._replay(layout_of(inputs), is_timed=True)) is not None:
                replay.run(inputs, stream)  # A graph's first launch is slow.
                outputs, seconds = replay.run(inputs, stream), replay.seconds()
            else:
                self._program.run(inputs, self._issue)  # so that compiling is not timed
                events = [stream.record()]

                def after(number: int, values: Arrays) -> None:
                    self._issue(number, values)
                    events.append(stream.record())

                outputs = self._program.run(inputs, after)
                seconds = [later.seconds_since(earlier) for earlier, later in itertools.pairwise(events)]
            pairs = zip(self._program.layers, seconds, strict=True)
            return _like(inputs, outputs), [LayerTime(layer.name, layer.label, time) for layer, time in pairs]

    def trace(self, inputs: Arrays, show: Callable[[LayerData], None]) -> Arrays:
        def after(number: int, values: Arrays) -> None:
            layer = self._program.layers[number]
            groups = [name for name in layer.inputs if name in values], [layer.output]
            read, made = ({name: tensors.on_host(values[name]) for name in names} for names in groups)
            show(LayerData(layer.name, layer.label, self._program.weights_of(layer), read, made))

        with tensors.working_on(self._stream()):
            return _like(inputs, self._program.run(inputs, after))

    def _stream(self) -> Stream:
        return selection.stream_on(self._program.device)

    def _issue(self, number: int, values: Arrays) -> None:
        tensors.issue([values[self._program.layers[number].output]])

    def _replay(self, layout: Layout, is_timed: bool) -> Any:
        if self._program.device.is_host:
            return None
        key = is_timed, *layout.values()
        replay = self._replays.pop(key, None)
        if replay is None:
            from numweld.models.native.replay import Replay  # it needs the CUDA packages

            if len(self._replays) > LAYOUTS_KEPT:
                del self._replays[next(iter(self._replays))]
            replay = Replay(self._program, layout, is_timed)
        self._replays[key] = replay
        return replay if replay.is_recorded else None


def _like(inputs: Arrays, outputs: Arrays) -> Arrays:
    """Outputs stay on the device if any input was a numweld array, and are NumPy arrays otherwise."""
    if any(isinstance(x, Array) for x in inputs.values()):
        return outputs
    return {name: tensors.on_host(x) for name, x in outputs.items()}
