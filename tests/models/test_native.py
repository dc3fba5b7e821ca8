"""The native engine on whichever device NUMWELD_DEVICE gives, against ONNX Runtime."""

import numpy
import pytest
from models.nets import assert_close, expected, noise, save

import numweld
from numweld.models import ModelError, load

NORM = {"scale": noise(8), "shift": noise(8, seed=1), "mean": noise(8, seed=2), "variance": abs(noise(8)) + 0.5}
WEIGHTS = {"w": noise(8, 8, 3, 3), "b": noise(8), "row": noise(8, 1, 1), "m": noise(5, 5), "v": noise(5), **NORM}
CONV, BN = "Conv<pads = [1, 1, 1, 1]>", "BatchNormalization"


def checked(path, *inputs):
    """The labels of the layers that really ran."""
    model = load(path, engine="native")
    assert_close(model.task().run(inputs), expected(path, *inputs))
    task = model.task("profile")
    assert_close(task.run(inputs), expected(path, *inputs))
    return [layer.operator for layer in task.profile.layers]


def test_a_resnet_is_one_layer_for_each_convolution(resnet):
    labels = checked(resnet, noise(2, 3, 32, 32))
    assert labels.count(f"Conv+{BN}+Add+Relu") == 3 and labels.count(f"Conv+{BN}+Relu") == 7 and len(labels) == 16


def test_float16_stays_close_and_keeps_the_model_s_types(resnet, tmp_path):
    model, images = load(resnet, engine="native", dtype="float16"), noise(2, 3, 32, 32)
    assert_close(model.task().run(images), expected(resnet, images), 5e-3)
    task = model.task("debug", folder=tmp_path)
    task.run(images)
    assert {numpy.load(file).dtype.name for file in task.dump.folder.rglob("*.npy")} == {"float16"}


def test_resident_arrays_stay_on_the_device_and_nothing_falls_back(resnet):
    task, images = load(resnet, engine="native").task(), [noise(2, 3, 32, 32, seed=seed) for seed in range(3)]
    resident = [numweld.array(each) for each in images]
    task.run(resident[0])
    with numweld.profile() as profile, numpy.errstate(all="raise"):
        outputs = [task.run(each) for each in resident]
    assert profile.fallbacks == profile.compiles == 0 and isinstance(outputs[0]["logits"], numweld.ndarray)
    for got, given, kept in zip(outputs, images, resident, strict=True):
        assert_close(got, expected(resnet, given))
        numpy.testing.assert_array_equal(numweld.to_numpy(kept), given)


@pytest.mark.parametrize(
    ("body", "labels"),
    [
        (f"c = {CONV}(x, w, b) s = Mul(c, row) t = Add(row, s) y = Relu(t)", ["Conv+Mul+Add+Relu"]),
        (f"c = {CONV}(x, w) r = Relu(c) y = Add(r, c)", ["Conv", "Relu", "Add"]),
        (f"c = {CONV}(x, w) r = Relu(c) y = {BN}(r, scale, shift, mean, variance)", ["Conv+Relu", BN]),
        (f"c = {CONV}(x, w) r = Relu(c) y = Add(r, x)", ["Conv+Relu", "Add"]),
        (f"c = {CONV}(x, w) s = Add(x, c) y = {BN}(s, scale, shift, mean, variance)", ["Conv+Add", BN]),
        (f"c = {CONV}(x, w) y = Add(c, c)", ["Conv", "Add"]),
        (f"c = {CONV}(x, w) s = Add(c, v) y = Relu(s)", ["Conv+Add+Relu"]),
        (f"g = GlobalMaxPool(x) c = {CONV}(g, w) s = Add(c, x) y = Relu(s)", ["GlobalMaxPool", "Conv+Add+Relu"]),
        ("p = MatMul(x, m) s = Add(p, v) t = Add(s, row) y = Relu(t)", ["MatMul+Add+Add+Relu"]),
        (f"p = MatMul(x, m) y = {BN}(p, scale, shift, mean, variance)", ["MatMul", BN]),
    ],
)
def test_layers_merge_only_where_the_result_is_the_same(tmp_path, body, labels):
    path = save(tmp_path, f"(float[2, 8, 4, 5] x) => (float[2, 8, 4, 5] y) {{ {body} }}", **WEIGHTS)
    assert checked(path, noise(2, 8, 4, 5)) == labels


@pytest.mark.parametrize(
    ("image", "kernel", "attributes"),
    [
        ((2, 3, 12, 11), (8, 3, 3, 3), "strides = [3, 2], pads = [2, 0, 0, 1]"),
        ((1, 1, 10, 10), (5, 1, 2, 1), "strides = [3, 4]"),
        ((1, 3, 9, 9), (4, 3, 3, 3), "strides = [2, 2], dilations = [2, 1], pads = [0, 1, 2, 1]"),
        ((2, 16, 7, 7), (16, 1, 3, 3), 'group = 16, strides = [2, 2], auto_pad = "SAME_UPPER"'),
        ((2, 12, 6, 6), (9, 4, 2, 2), 'group = 3, auto_pad = "SAME_LOWER"'),
        ((2, 10, 9), (6, 10, 3), "strides = [2], pads = [1, 0]"),
        ((1, 2, 5, 4, 6), (8, 2, 2, 3, 2), "strides = [1, 2, 2], pads = [0, 1, 0, 1, 1, 0]"),
    ],
)
def test_convolutions_of_odd_geometry(tmp_path, image, kernel, attributes):
    free = ", ".join("?" * len(image))
    text = f"(float[{free}] x) => (float[{free}] y) {{ c = Conv<{attributes}>(x, w, b) y = Relu(c) }}"
    assert checked(save(tmp_path, text, w=noise(*kernel), b=noise(kernel[0])), noise(*image)) == ["Conv+Relu"]


def test_shapes_that_the_model_computes_follow_each_input(tmp_path):
    text = """(float[n, 4, 3] x) => (float[n, 12] y, float[n, 4, 3] same) <int64[1] first = {0}> {
        rest = Constant<value_ints = [-1]>() s = Shape(x) n = Gather(s, first) t = Concat<axis = 0>(n, rest)
        r = Relu(x) y = Reshape(r, t) same = Identity(x)
    }"""
    path = save(tmp_path, text)
    task = load(path, engine="native").task()
    for batch in (2, 5, 2):
        assert_close(task.run(noise(batch, 4, 3)), expected(path, noise(batch, 4, 3)))


@pytest.mark.parametrize(
    ("body", "reason"),
    [("s = Sin(x) y = Erf(s)", "lacks Erf, Sin"), ("y = MatMul(x, x)", "weight that is not a constant")],
)
def test_other_models_are_refused_or_go_to_onnx_runtime(tmp_path, body, reason):
    path = save(tmp_path, f"(float[2, 2] x) => (float[2, 2] y) {{ {body} }}")
    with pytest.raises(ModelError, match=reason):
        load(path, engine="native")
    model = load(path)
    assert model.engine == "onnxruntime"
    assert any(reason in note for note in model.notes) == (str(numweld.zeros(1 << 20).device) != "cpu")
    assert_close(model.task().run(noise(2, 2)), expected(path, noise(2, 2)))
