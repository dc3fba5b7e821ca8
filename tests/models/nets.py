"""Small ONNX models with seeded weights, and ONNX Runtime as the judge of what they give."""

import json

import numpy
import onnx
import onnx.parser
import onnxruntime
from safetensors.numpy import save_file

LABELS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu"]


def noise(*shape, seed=0):
    return numpy.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def save(folder, text, opset=17, name="net.onnx", **weights):
    """A graph in ONNX's own text form, with these arrays as its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> net {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(numpy.asarray(v), k) for k, v in weights.items())
    onnx.save(model, folder / name)
    return folder / name


def expected(path, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    values = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})
    return {port.name: value for port, value in zip(session.get_outputs(), values, strict=True)}


def assert_close(got, wanted, tolerance=1e-5):
    assert list(got) == list(wanted)
    for name, value in wanted.items():
        slack = tolerance * abs(value).max(initial=1)
        numpy.testing.assert_allclose(numpy.asarray(got[name]), value, rtol=0, atol=slack, strict=True)


def resnet_folder(folder):
    """A two-stage ResNet for 32 by 32 photos, stored as Hugging Face stores one."""
    random, weights = numpy.random.default_rng(0), {}

    def convolution(name, inputs, outputs, side):
        shape = outputs, inputs, side, side
        weights[f"{name}.convolution.weight"] = random.normal(0, (2 / inputs) ** 0.5 / side, shape)
        for part, low, high in ("weight", 0.5, 1), ("bias", -0.3, 0.3), ("running_mean", -1, 1), ("running_var", 1, 2):
            weights[f"{name}.normalization.{part}"] = random.uniform(low, high, outputs)

    convolution("resnet.embedder.embedder", 3, 8, 7)
    for block, inputs, outputs in ("0.layers.0", 8, 32), ("0.layers.1", 32, 32), ("1.layers.0", 32, 64):
        name, narrow = f"resnet.encoder.stages.{block}", outputs // 4
        for number, sizes in enumerate([(inputs, narrow, 1), (narrow, narrow, 3), (narrow, outputs, 1)]):
            convolution(f"{name}.layer.{number}", *sizes)
        if inputs != outputs:
            convolution(f"{name}.shortcut", inputs, outputs, 1)
    weights["classifier.1.weight"], weights["classifier.1.bias"] = noise(len(LABELS), 64), noise(len(LABELS))
    folder.mkdir()
    save_file({name: value.astype("float32") for name, value in weights.items()}, folder / "model.safetensors")
    config = {"model_type": "resnet", "depths": [2, 1], "layer_type": "bottleneck", "id2label": dict(enumerate(LABELS))}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 32, "image_mean": [0.5] * 3}))
    return folder
