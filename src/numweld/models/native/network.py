"""A model as a plain list of layers, read from ONNX with its constants worked out."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy
import onnx

from numweld.models.description import Arrays
from numweld.models.onnx_file import layer_name

HOST = "Host"  # the operator of a layer that only does arithmetic on shapes
REALS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
_OLDEST_OPSET, _NEWEST_OPSET = 7, 29
_STANDARD = ("", "ai.onnx")

# Inputs that must be constants, by position. They become attributes of these names.
_FIXED = {
    "BatchNormalization": ("scale", "shift", "mean", "variance"),
    "Clip": ("min", "max"),
    "Conv": ("weight", "bias"),
    "Dropout": ("ratio", "training_mode"),
    "Gemm": ("weight", "bias"),
    "MatMul": ("weight",),
    "ReduceMean": ("axes",),
    "Squeeze": ("axes",),
    "Unsqueeze": ("axes",),
}


class UnsupportedError(Exception):
    """The native engine cannot run this model; the message completes "because ..."."""


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    operator: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]
    label: str  # the operators of the file that it stands for, such as Conv+Add+Relu


@dataclass(frozen=True)
class Network:
    layers: list[Layer]
    constants: Arrays
    outputs: list[str]


def read_network(model: Any, known: Container[str]) -> Network:
    graph = model.graph
    opset = next((entry.version for entry in model.opset_import if entry.domain in _STANDARD), 0)
    if not _OLDEST_OPSET <= opset <= _NEWEST_OPSET:
        raise UnsupportedError(f"its opset is {opset}, and the native engine knows {_OLDEST_OPSET} to {_NEWEST_OPSET}")
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    if odd := [v.name for v in graph.input if v.name not in constants and v.type.tensor_type.elem_type not in REALS]:
        raise UnsupportedError(f'its input "{odd[0]}" is neither float32 nor float16')
    outputs = [value.name for value in graph.output]
    used = {*outputs, *(name for node in graph.node for name in node.input if name)}
    tensors = {value.name for value in graph.input} - constants.keys()
    layers, shapes, unknown = [], set(), set()
    for node in graph.node:
        sources = set(filter(None, node.input))
        if missing := [
            name for name in sources if name not in tensors and name not in constants and name not in shapes
        ]:
            raise UnsupportedError(f'nothing before its layer "{layer_name(node)}" makes "{missing[0]}"')
        is_plain = node.domain in _STANDARD and not any(a.HasField("g") for a in node.attribute)
        is_certain = is_plain and not node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
        if is_certain and sources <= constants.keys():
            values = _evaluated(node, opset, {name: constants[name] for name in sources})
            constants.update(zip(node.output, map(numpy.asarray, values), strict=False))
        elif is_certain and len(node.output) == 1 and (node.op_type == "Shape" or not sources & tensors):
            given = {"start": None, "end": None} | {each.name: each.i for each in node.attribute}
            attributes = given if node.op_type == "Shape" else {"evaluator": _evaluator(node, opset)}
            layers.append(Layer(layer_name(node), HOST, tuple(sources), node.output[0], attributes, node.op_type))
            shapes.add(node.output[0])
        else:
            tensors.update(node.output)
            if is_plain and node.op_type in known:
                layers.append(_layer(node, opset, constants, shapes, used))
            else:
                unknown.add(node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}")
    if unknown:
        raise UnsupportedError(f"the native engine lacks {', '.join(sorted(unknown))}")
    if not tensors.issuperset(outputs):
        raise UnsupportedError("one of its outputs does not depend on the values of its inputs")
    return Network(layers, constants, outputs)


def _layer(node: Any, opset: int, constants: Arrays, shapes: set[str], used: set[str]) -> Layer:
    name, operator, inputs = layer_name(node), node.op_type, list(node.input)

    def refusal(what: str) -> UnsupportedError:
        return UnsupportedError(f'its {operator} layer "{name}" {what}, which the native engine lacks')

    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    attributes["opset"] = opset
    if operator in _FIXED:
        for key, source in zip(_FIXED[operator], inputs[1:], strict=False):
            if source and source not in constants:
                raise refusal(f"has a {key} that is not a constant")
            if source:
                attributes[key] = constants[source]
        inputs = inputs[:1]
    if used.intersection(node.output[1:]):
        raise refusal("has a second output")
    if attributes.get("training_mode") or not attributes.get("spatial", 1):
        raise refusal("is in a training mode")
    if shapes.intersection(inputs[:1] if operator == "Reshape" else inputs):
        raise refusal("computes with a shape")
    if operator == "Cast" and attributes["to"] not in REALS:
        raise refusal("makes a type other than float32 and float16")
    if operator == "MatMul" and attributes["weight"].ndim != 2:
        raise refusal("has weights that are not one matrix")
    if operator == "Conv" and attributes["weight"].ndim not in (3, 4, 5):
        raise refusal("has more than three dimensions")
    return Layer(name, operator, tuple(inputs), node.output[0], attributes, operator)


def _evaluated(node: Any, opset: int, inputs: Arrays) -> list[Any]:
    if node.op_type == "Identity":  # Exporters write one for each pair of equal weights.
        return list(inputs.values())
    evaluator = _evaluator(node, opset)
    try:
        return evaluator.run(None, inputs)
    except Exception as error:  # the evaluator raises whatever NumPy does
        raise UnsupportedError(f'its constant "{layer_name(node)}" cannot be worked out ({error})') from None


def _evaluator(node: Any, opset: int) -> Any:
    from onnx.reference import ReferenceEvaluator  # slow to import, and many models need none

    inputs, outputs = (
        [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name] for names in (node.input, node.output)
    )
    try:
        return ReferenceEvaluator(onnx.helper.make_graph([node], "node", inputs, outputs), opsets={"": opset})
    except (NotImplementedError, RuntimeError):
        raise UnsupportedError(f"the native engine lacks {node.op_type}") from None
