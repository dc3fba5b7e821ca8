"""A program recorded as a CUDA graph for one layout of its inputs."""

import math

import numpy

from numweld.models.description import Arrays
from numweld.models.engine import Layout
from numweld.models.native import cudnn_plans, tensors
from numweld.models.native.program import Program
from numweld.runtime import activity, progress
from numweld.runtime.cuda import graphs
from numweld.runtime.device import Stream

LAYERS_PER_MARK = 8  # Each progress marker costs a replay about as much as a small layer does.


class _UncapturableWork:
    """Detects work that a CUDA graph cannot capture: copies, and libraries other than cuDNN."""

    keeps_time = False
    found = False

    def began(self, work: activity.Work) -> None:
        self.found |= work.kind not in ("kernel", "compile") and work.name != cudnn_plans.CALL

    def ended(self, work: activity.Work) -> None:
        pass


class Replay:
    """If `is_timed`, every layer is marked and timed. Use it only if `is_recorded`."""

    def __init__(self, program: Program, layout: Layout, is_timed: bool) -> None:
        self._program, self._is_timed, self._capture = program, is_timed, graphs.CaptureStream(program.device)
        self._stride, names = 1 if is_timed else LAYERS_PER_MARK, [layer.name for layer in program.layers]
        self._stages = [names[first : first + self._stride] for first in range(0, len(names), self._stride)]
        self.is_recorded = False
        if not all(math.prod(shape) for _, shape in layout.values()):
            return
        with tensors.working_on(self._capture):
            # cuDNN's plans are timed on these inputs, and a GPU runs faster on zeros than on real data.
            random = numpy.random.default_rng(0).standard_normal(1 << 16)
            self._inputs = {
                name: tensors.placed(numpy.resize(random.astype(dtype), shape), program.device)
                for name, (dtype, shape) in layout.items()
            }
            progress.mark_stage(self._capture, 0)
            self._pass()  # compiles, tunes and uploads
            activity.watchers.append(uncapturable := _UncapturableWork())
            try:
                self._pass()
            finally:
                activity.watchers.remove(uncapturable)
            self._capture.synchronize()
            if not uncapturable.found:
                with self._capture.capturing():
                    self._mark(0)
                    self._outputs = self._pass(is_capturing=True)
                self.is_recorded = True

    def run(self, inputs: Arrays, stream: Stream) -> Arrays:
        """Inside `tensors.working_on(stream)`."""
        for name, x in inputs.items():
            source = tensors.dense(x, stream.device)
            graphs.copy(stream, tensors.buffer_of(self._inputs[name], stream), tensors.buffer_of(source, stream))
        with progress.replaying("CUDA graph", self._stages, stream):
            self._capture.replay(stream)
        outputs = {}
        for name, x in self._outputs.items():
            copy = stream.allocate(x.nbytes)
            graphs.copy(stream, copy, tensors.buffer_of(x, stream))
            outputs[name] = tensors.array_over(copy, x.shape, x.dtype)
        return outputs

    def seconds(self) -> list[float]:
        """Of each layer, in the latest timed run."""
        return self._capture.intervals()

    def _pass(self, is_capturing: bool = False) -> Arrays:
        def after(number: int, values: Arrays) -> None:
            if (number + 1) % self._stride == 0:
                tensors.issue([values[self._program.layers[number].output]])
                if is_capturing:
                    self._mark((number + 1) // self._stride)

        return self._program.run(self._inputs, after)

    def _mark(self, finished: int) -> None:
        progress.mark_stage(self._capture, finished)
        if self._is_timed:
            self._capture.record_timestamp()
