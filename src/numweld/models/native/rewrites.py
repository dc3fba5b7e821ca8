"""Passes over a network that leave one layer where the file has a convolution, batch norm, bias, add and ReLU."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy

from numweld.models.description import Arrays
from numweld.models.native.network import Layer, Network

# Both have a weight [outputs, inputs, ...] and a bias [outputs]; a second input is added, then ReLU may be applied.
LINEAR = ("Conv", "Dense")
Merge = Callable[[Layer, Layer, Arrays], Layer | None]


def simplified(network: Network) -> Network:
    constants = dict(network.constants)
    layers = [part for layer in network.layers for part in _canonical(layer, constants)]
    network = Network(layers, constants, network.outputs)
    for merge in (_fold, _fuse_add, _fuse_relu):
        network = _merged(network, merge)
    return network


def _canonical(layer: Layer, constants: Arrays) -> list[Layer]:
    """Gemm and MatMul become Dense, and batch norm a scale and a shift. What will be folded is kept in float64."""
    given = layer.attributes
    if layer.operator == "BatchNormalization":
        scale = given["scale"] / numpy.sqrt(given["variance"].astype(float) + given.get("epsilon", 1e-5))
        attributes = {"scale": scale, "shift": given["shift"] - given["mean"] * scale}
        return [replace(layer, operator="Affine", attributes=attributes)]
    if layer.operator == "Conv":
        extra = {"bias": given.get("bias", numpy.zeros(len(given["weight"]))), "type": given["weight"].dtype}
        return [replace(layer, attributes=given | extra)]
    if layer.operator in ("Gemm", "MatMul"):
        weight = given["weight"] if given.get("transB") else given["weight"].T
        bias = (
            given["bias"].astype(float) * beta
            if (beta := given.get("beta", 1)) and "bias" in given
            else numpy.zeros(())
        )
        attributes = {"transA": given.get("transA", 0), "type": weight.dtype, "bias": numpy.zeros(len(weight))}
        attributes["weight"] = weight if given.get("alpha", 1) == 1 else weight.astype(float) * given["alpha"]
        if (row := _per_channel(bias, len(weight), 0, 2)) is not None:
            return [replace(layer, operator="Dense", attributes=attributes | {"bias": row})]
        name = f"{layer.output}\0bias"  # No name in a file has this character.
        constants[name] = bias.astype(weight.dtype)
        return [replace(layer, operator="Dense", inputs=(*layer.inputs, name), attributes=attributes)]
    if layer.operator == "Sum" and len(layer.inputs) == 2:
        return [replace(layer, operator="Add")]
    return [layer]


def _merged(network: Network, merge: Merge) -> Network:
    """Try to merge each layer into the linear layer that only it reads. The result takes the later one's place."""
    readers = Counter([*network.outputs, *(name for layer in network.layers for name in layer.inputs)])
    makers: dict[str, Layer] = {}
    for layer in network.layers:
        for source in layer.inputs:
            first = makers.get(source)
            if first is None or first.operator not in LINEAR or readers[source] != 1 or first.attributes.get("relu"):
                continue
            if (both := merge(first, layer, network.constants)) is not None:
                del makers[source]
                layer = replace(both, output=layer.output, label=f"{first.label}+{layer.label}")
                break
        makers[layer.output] = layer
    return replace(network, layers=list(makers.values()))


def _fold(first: Layer, second: Layer, constants: Arrays) -> Layer | None:
    weight, bias = first.attributes["weight"], first.attributes["bias"]
    is_matmul = first.label.startswith("MatMul")  # Its rank is unknown, so its channels may not be axis 1.
    scale: Any = None
    if len(first.inputs) > 1:
        return None
    if second.operator == "Affine" and not is_matmul and second.attributes["scale"].shape == bias.shape:
        scale, shift = second.attributes["scale"], second.attributes["shift"]
    elif second.operator in ("Add", "Mul") and (other := _other(first, second)) in constants:
        row = _per_channel(constants[other], len(weight), weight.ndim - 2, 1 if is_matmul else weight.ndim)
        if row is None:
            return None
        scale, shift = (None, row) if second.operator == "Add" else (row, 0)
    else:
        return None
    if scale is not None:
        weight, bias = weight * scale.reshape(-1, *[1] * (weight.ndim - 1)), bias * scale
    return replace(first, attributes=first.attributes | {"weight": weight, "bias": bias + shift})


def _fuse_add(first: Layer, second: Layer, constants: Arrays) -> Layer | None:
    if second.operator != "Add" or len(first.inputs) > 1:
        return None
    return replace(first, inputs=(*first.inputs, _other(first, second)))


def _fuse_relu(first: Layer, second: Layer, constants: Arrays) -> Layer | None:
    return replace(first, attributes=first.attributes | {"relu": True}) if second.operator == "Relu" else None


def _other(first: Layer, second: Layer) -> str:
    return second.inputs[second.inputs[0] == first.output]


def _per_channel(value: Any, channels: int, axes_after: int, rank: int) -> Any:
    """One number for each channel, if `value` varies along no other axis and would add none; else None."""
    shape = (1,) * (axes_after + 1 - value.ndim) + value.shape
    if value.ndim > rank or value.size != shape[-1 - axes_after] or value.size not in (1, channels):
        return None
    return numpy.broadcast_to(value.astype(float).ravel(), channels)
