"""A channels-last convolution with its bias, add and ReLU as one cuDNN plan, the quickest of those on offer."""

import functools
import importlib
import math
import threading
from typing import Any, NamedTuple

import numpy

from numweld.codegen import cache
from numweld.hardware import gpus
from numweld.models.native.window import Window
from numweld.runtime import activity
from numweld.runtime.cuda import graphs
from numweld.runtime.device import Buffer, DType, Stream

CALL = "cuDNN convolution"
_CANDIDATES = 12
_MOST_WORKSPACE = 512 << 20
_handles = threading.local()


class Problem(NamedTuple):
    dtype: DType
    batch: int
    channels: int
    filters: int
    groups: int
    window: Window
    biased: bool = False
    added: bool = False
    rectified: bool = False


class Plan(NamedTuple):
    """Its buffers are the image, the weights, then the bias and the addend if it has them, then the result."""

    graph: Any
    tensors: list[Any]
    number: int
    workspace: int

    def run(self, stream: Stream, buffers: list[Buffer]) -> None:
        workspace = stream.allocate(max(self.workspace, 1))
        addresses = {tensor: buffer.address for tensor, buffer in zip(self.tensors, buffers, strict=True)}
        self.graph.execute_plan_at_index(addresses, workspace.address, self.number, _handle(stream))


_plans: dict[tuple[str, Problem], Plan | None] = {}


def missing() -> str | None:
    """Why cuDNN cannot be used, if it cannot."""
    try:
        _cudnn().backend_version()
    except (ImportError, OSError, RuntimeError) as error:
        driver = gpus.driver()
        major = 12 if driver and driver.cuda[0] < 13 else 13
        return f'cuDNN is missing ({error}): pip install "numweld[cudnn{major}]"'
    return None


def plan_for(problem: Problem, stream: Stream, buffers: list[Buffer]) -> Plan | None:
    """None if cuDNN has none. The first time, the candidates are timed on these buffers."""
    key = stream.device.name, problem
    if key not in _plans:
        with activity.doing("compile", "cuDNN plan"):
            _plans[key] = _chosen(problem, stream, buffers)
    return _plans[key]


def _chosen(problem: Problem, stream: Stream, buffers: list[Buffer]) -> Plan | None:
    cudnn = _cudnn()
    refusals = (cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError)
    graph, tensors = _graph(problem, _handle(stream))
    try:
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    except refusals:
        return None
    notes = cudnn.numerical_note
    inexact = [notes.DOWN_CONVERT_INPUTS, notes.REDUCED_PRECISION_REDUCTION, notes.NONDETERMINISTIC]
    graph.deselect_numeric_notes(inexact + [notes.TENSOR_CORE] * (problem.dtype == numpy.float32))  # that is TF32
    # Remembering the winner makes a fresh worker quick, and gives it the same bits as the last one.
    entry = f"cuDNN {cudnn.backend_version()} on {stream.device.properties()['name']}", repr(problem)
    names = [graph.get_plan_name_at_index(number).encode() for number in range(graph.get_execution_plan_count())]
    winner = cache.read(*entry)
    plans: list[Plan] = []
    for number in sorted(range(len(names)), key=lambda number: names[number] != winner):
        try:
            graph.build_plan_at_index(number)
        except refusals:  # among them, the plans that were just deselected
            continue
        plan = Plan(graph, tensors, number, graph.get_workspace_size_plan_at_index(number))
        if names[number] == winner:
            return plan
        if plan.workspace <= _MOST_WORKSPACE:
            plans.append(plan)
        if len(plans) == _CANDIDATES:
            break
    if not plans:
        return None
    best = min(plans, key=lambda plan: graphs.seconds_for(functools.partial(plan.run, buffers=buffers), stream))
    cache.write(*entry, names[best.number])
    return best


def _graph(problem: Problem, handle: Any) -> tuple[Any, list[Any]]:
    cudnn, window = _cudnn(), problem.window
    single = cudnn.data_type.FLOAT
    stored = single if problem.dtype == numpy.float32 else cudnn.data_type.HALF
    graph = cudnn.pygraph(io_data_type=stored, intermediate_data_type=single, compute_data_type=single, handle=handle)
    tensors: list[Any] = []

    def tensor(*dimensions: int) -> Any:
        tensors.append(graph.tensor(dim=list(dimensions), stride=_channels_last(dimensions), data_type=stored))
        return tensors[-1]

    result = problem.batch, problem.filters, *(axis.outputs for axis in window)
    value = graph.conv_fprop(
        tensor(problem.batch, problem.channels, *(axis.size for axis in window)),
        tensor(problem.filters, problem.channels // problem.groups, *(axis.kernel for axis in window)),
        pre_padding=[axis.before for axis in window],
        post_padding=[axis.after for axis in window],
        stride=[axis.stride for axis in window],
        dilation=[axis.dilation for axis in window],
    )
    bias = tensor(1, problem.filters, *[1] * len(window)) if problem.biased else None
    if problem.added:  # cuDNN's ready-made kernels match only this order
        value = graph.add(value, tensor(*result))
    if bias is not None:
        value = graph.bias(value, bias)
    if problem.rectified:
        value = graph.relu(value)
    value.set_output(True).set_data_type(stored).set_dim(list(result)).set_stride(_channels_last(result))
    return graph, [*tensors, value]


def _channels_last(dimensions: tuple[int, ...]) -> list[int]:
    _, channels, *sizes = dimensions
    strides = [channels * math.prod(sizes[axis:]) for axis in range(len(sizes) + 1)]
    return [strides[0], 1, *strides[1:]]


def _handle(stream: Stream) -> Any:
    handles = vars(_handles)
    if stream.device.name not in handles:
        handles[stream.device.name] = _cudnn().create_handle()
    _cudnn().set_stream(handles[stream.device.name], stream.handle)
    return handles[stream.device.name]


def _cudnn() -> Any:
    return importlib.import_module("cudnn")
