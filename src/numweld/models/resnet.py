"""Exports a ResNet in transformers' or timm's format to ONNX, layer for layer, without torch."""

import json
from pathlib import Path
from typing import Any

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models import preprocessing, timm
from numweld.models.description import Arrays
from numweld.models.extras import needed

VERSION = 2  # of the export, which is cached
FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_OPSET, _IR_VERSION = 17, 8


class _Builder:
    def __init__(self, weights: Arrays) -> None:
        self.onnx, self.weights = needed("onnx"), weights
        self.nodes: list[Any] = []
        self.used: list[Any] = []

    def add(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        name = name.removeprefix("resnet.").removeprefix("encoder.")
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def weight(self, name: str) -> str:
        self.used.append(self.onnx.numpy_helper.from_array(self.weights[name].astype("float32"), name))
        return name

    def convolution(self, name: str, x: str, stride: int, activated: bool) -> str:
        kernel = self.weight(f"{name}.convolution.weight")
        pads = [self.weights[kernel].shape[-1] // 2] * 4
        x = self.add("Conv", f"{name}.convolution", x, kernel, strides=[stride] * 2, pads=pads)
        parts = ("weight", "bias", "running_mean", "running_var")
        statistics = [self.weight(f"{name}.normalization.{part}") for part in parts]
        x = self.add("BatchNormalization", f"{name}.normalization", x, *statistics)
        return self.add("Relu", f"{name}.activation", x) if activated else x

    def block(self, name: str, x: str, strides: list[int]) -> str:
        y = x
        for number, stride in enumerate(strides):
            y = self.convolution(f"{name}.layer.{number}", y, stride, activated=number < len(strides) - 1)
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self.convolution(f"{name}.shortcut", x, max(strides), activated=False)
        return self.add("Relu", f"{name}.activation", self.add("Add", f"{name}.add", y, x))


def export(config: dict[str, Any], weights: Arrays, size: int | tuple[int, int] = 224) -> Any:
    sides = (size, size) if isinstance(size, int) else size
    build = _Builder(weights)
    x = build.convolution("resnet.embedder.embedder", "pixel_values", 2, activated=True)
    x = build.add("MaxPool", "embedder.pooler", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(config["depths"]):
        for number in range(depth):
            stride = 2 if number == 0 and (stage > 0 or config.get("downsample_in_first_stage")) else 1
            if config.get("layer_type") == "basic":
                strides = [stride, 1]
            else:
                strides = [stride, 1, 1] if config.get("downsample_in_bottleneck") else [1, stride, 1]
            x = build.block(f"resnet.encoder.stages.{stage}.layers.{number}", x, strides)
    x = build.add("Flatten", "flatten", build.add("GlobalAveragePool", "pooler", x))
    build.add("Gemm", "logits", x, build.weight("classifier.1.weight"), build.weight("classifier.1.bias"), transB=1)
    helper, real = build.onnx.helper, build.onnx.TensorProto.FLOAT
    image = helper.make_tensor_value_info("pixel_values", real, ["batch", config.get("num_channels", 3), *sides])
    logits = helper.make_tensor_value_info("logits", real, ["batch", len(weights["classifier.1.bias"])])
    graph = helper.make_graph(build.nodes, "resnet", [image], [logits], build.used)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)


def export_folder(folder: Path) -> Any:
    """The model, with its labels and the way that it wants photos in its metadata."""
    config = read_config(folder / FILES[0])
    photos = {} if timm.is_timm(config) else _read_json(folder / FILES[1])
    safetensors = needed("safetensors")
    try:
        weights = needed("safetensors.numpy").load_file(folder / FILES[2])
        if timm.is_timm(config):
            size, metadata = preprocessing.from_timm(config["pretrained_cfg"])
            config, weights = timm.restated(config, weights)
        else:
            size, metadata = preprocessing.from_transformers(photos)
        model = export(config, weights, size)
        labels = config.get("id2label") or {}
        metadata["labels"] = [labels[key] for key in sorted(labels, key=int)]
    except KeyError as error:
        raise ModelError(plain(f"The ResNet in {folder} cannot be exported: it lacks {error}.")) from None
    except (OSError, AttributeError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise ModelError(plain(f"The ResNet in {folder} cannot be exported: {error}")) from None
    if config.get("problem_type"):
        metadata["problem_type"] = config["problem_type"]
    needed("onnx").helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return model


def read_config(path: Path) -> dict[str, Any]:
    config = _read_json(path)
    if timm.is_timm(config):
        if timm.is_plain_resnet(config):
            return config
        found = f"timm's {config['architecture']}{' with changes' if config.get('model_args') else ''}"
        known = "timm's plain ResNets, such as resnet50 or wide_resnet50_2. Export others with torch.onnx.export"
    elif config.get("model_type") == "resnet" and config.get("hidden_act", "relu") == "relu":
        return config
    else:
        kind = config.get("model_type")
        found = f"a ResNet with {config['hidden_act']}" if kind == "resnet" else f"a model of type {kind!r}"
        known = "ResNets with ReLU. Export others with `optimum-cli export onnx`"
    raise ModelError(plain(f"{path} describes {found}, and numweld exports only {known}, and load the file."))


def files_for(config: dict[str, Any]) -> tuple[str, ...]:
    """timm keeps its preprocessing in the first file."""
    return (FILES[0], FILES[2]) if timm.is_timm(config) else FILES


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise ModelError(plain(f"{path} cannot be read: {error}")) from None
