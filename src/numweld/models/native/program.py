"""A network made ready for one device: its weights there, and a function for each layer."""

import functools
from collections.abc import Callable
from typing import Any

import numpy
import onnx

from numweld.errors import ModelError, NumweldError
from numweld.leases.wording import plain
from numweld.models.description import Arrays, Port
from numweld.models.native import tensors
from numweld.models.native.linear import Linear
from numweld.models.native.network import HOST, Layer, Network
from numweld.models.native.operators import OPERATORS
from numweld.models.native.pooling import Pool
from numweld.models.native.rewrites import LINEAR
from numweld.runtime import progress
from numweld.runtime.device import Device, DType

_POOLS = ("AveragePool", "MaxPool")
KNOWN = frozenset({*OPERATORS, *_POOLS, "BatchNormalization", "Conv", "Gemm", "MatMul"} - {"Affine"})

# Called after each layer is recorded, with its number and the values that are still live.
After = Callable[[int, Arrays], None]


class Program:
    """With a `dtype` it computes in that, and converts at its inputs and outputs; without, in the model's own types."""

    def __init__(self, network: Network, outputs: list[Port], device: Device, dtype: DType | None) -> None:
        self.layers, self.device = network.layers, device
        self._outputs, self._dtype = outputs, dtype
        self._functions = [self._function(layer) for layer in self.layers]
        self._on_host = {name: network.constants[name] for name in self._constants_of(network)}
        self._on_device = {
            name: tensors.placed(self._converted(value), device)
            for name, value in self._on_host.items()
            if value.dtype.kind == "f"
        }
        last_reads = {name: number for number, layer in enumerate(self.layers) for name in layer.inputs}
        self._finished: list[list[str]] = [[] for _ in self.layers]
        for name, number in last_reads.items():
            if name not in network.outputs and name not in self._on_host:
                self._finished[number].append(name)

    def run(self, inputs: Arrays, after: After | None = None) -> Arrays:
        """Queue the work, inside `tensors.working_on`. The outputs are dense."""
        values = {name: self._converted(tensors.placed(x, self.device)) for name, x in inputs.items()}
        for number, (layer, function) in enumerate(zip(self.layers, self._functions, strict=True)):
            constants = self._on_host if layer.operator == HOST else self._on_device
            with progress.in_layer(layer.name):
                operands = [values[n] if n in values else constants.get(n, self._on_host[n]) for n in layer.inputs]
                try:
                    values[layer.output] = function(*operands)
                except NumweldError:
                    raise
                except (ValueError, IndexError, TypeError) as error:
                    shapes = " and ".join(str(list(x.shape)) for x in operands)
                    raise ModelError(
                        plain(f'The {layer.label} layer "{layer.name}" cannot take {shapes}: {error}')
                    ) from error
                del operands
                if layer.operator in (*LINEAR, *_POOLS):  # Lighter layers are left to fuse with what follows.
                    tensors.issue([values[layer.output]])
                if after is not None:
                    after(number, values)
            for name in self._finished[number]:
                del values[name]
        outputs = {port.name: self._given_out(values[port.name], port) for port in self._outputs}
        del values
        tensors.issue(outputs.values())
        return outputs

    def weights_of(self, layer: Layer) -> Arrays:
        """As the layer uses them, after folding, in ONNX's order of axes."""
        given = layer.attributes
        own = {key: given[key] for key in ("weight", "bias", "scale", "shift") if key in given}
        dtype = (self._dtype or given["type"]) if layer.operator in LINEAR else numpy.float32
        others = {name.replace("\0", " "): self._on_host[name] for name in layer.inputs if name in self._on_host}
        with numpy.errstate(all="ignore"):
            return {key: x.astype(dtype) for key, x in own.items()} | {k: self._converted(x) for k, x in others.items()}

    def _function(self, layer: Layer) -> Callable[..., Any]:
        given = dict(layer.attributes)
        if layer.operator in LINEAR:
            return Linear(layer, self.device, self._dtype or given["type"])
        if layer.operator in _POOLS:
            return Pool(layer, self.device)
        if layer.operator == HOST:
            return functools.partial(_on_shapes, layer)
        if layer.operator == "Affine":
            given |= {key: tensors.placed(given[key].astype(numpy.float32), self.device) for key in ("scale", "shift")}
        if layer.operator == "Cast":
            given["type"] = self._dtype or onnx.helper.tensor_dtype_to_np_dtype(given["to"])
        return functools.partial(OPERATORS[layer.operator], given)

    def _converted(self, x: Any) -> Any:
        return x.astype(self._dtype, copy=False) if self._dtype is not None and x.dtype.kind == "f" else x

    def _given_out(self, x: Any, port: Port) -> Any:
        x = x.astype(port.dtype or x.dtype, order="C")  # a copy, for a layer may hand on its input or a view of it
        return tensors.dense(x, self.device) if x.size else x

    @staticmethod
    def _constants_of(network: Network) -> set[str]:
        return {name for layer in network.layers for name in layer.inputs} & network.constants.keys()


def _on_shapes(layer: Layer, *operands: Any) -> Any:
    if layer.label == "Shape":
        start, end = layer.attributes["start"], layer.attributes["end"]
        return numpy.array(operands[0].shape[start:end], numpy.int64)
    return numpy.asarray(layer.attributes["evaluator"].run(None, dict(zip(layer.inputs, operands, strict=True)))[0])
