import json
import re
import subprocess
import sys

import numpy
import onnx
import pytest
from models.nets import assert_close, expected, noise, resnet_folder, save

from numweld.models import ModelError, load

engines = pytest.mark.parametrize("engine", ["onnxruntime", "native"])
IMAGES = noise(2, 3, 32, 32)
QUOTIENT = "(float[n, 2] a, float[n, 2] b) => (float[n, 2] y) { [top] r = Relu(a) [ratio] q = Div(r, b) y = Mul(q, w) }"


@engines
def test_profile_mode_times_each_layer(resnet, engine):
    task = load(resnet, engine=engine).task("profile")
    for _ in range(2):
        assert_close(task.run(IMAGES), expected(resnet, IMAGES))
        assert sum("Conv" in layer.operator for layer in task.profile.layers) == 12
    assert task.profile.layers[-1].name == "logits" and task.profile.seconds > 0
    layers, operators = ([line.split() for line in table.splitlines()[1:]] for table in str(task.profile).split("\n\n"))
    for table in (layers, operators[:-1]):
        assert [float(row[0]) for row in table] == sorted((float(row[0]) for row in table), reverse=True)
    assert sorted(row[-1] for row in layers) == sorted(layer.name for layer in task.profile.layers)
    assert sum(int(row[-1]) for row in operators if "Conv" in row[2]) == 12
    for operator, _, seconds in task.profile.operators:
        assert seconds == sum(layer.seconds for layer in task.profile.layers if layer.operator == operator)


@engines
def test_debug_mode_dumps_each_layer_and_names_the_first_nan(tmp_path, engine):
    path = save(tmp_path, QUOTIENT, w=noise(2))
    task = load(path, engine=engine).task("debug", folder=tmp_path / "dump")
    a, b = numpy.float32([[1, -1]]), numpy.float32([[2, 4]])
    assert_close(task.run([a, b]), expected(path, a, b))
    first = task.dump
    assert first.first_nan is None
    layers = json.loads((first.folder / "index.json").read_text())["layers"]
    assert [layer["name"] for layer in layers] == ["top", "ratio", "y"]
    files = {file.stem: numpy.load(file).tolist() for file in (first.folder / layers[2]["folder"]).iterdir()}
    assert files == {"weight0": noise(2).tolist(), "input0": [[0.5, 0]], "output0": [[noise(2)[0] / 2, 0]]}
    task.run({"b": b * 0, "a": a})
    assert task.dump.first_nan[:4] == ("ratio", "output", "q", 1) and task.dump.folder != first.folder
    assert 'first NaN is in the output "q" of layer "ratio"' in str(task.dump)
    task.run([a * numpy.nan, b])
    assert task.dump.first_nan[:2] == ("top", "input")


@engines
def test_debug_mode_writes_only_the_chosen_layers_and_that_of_the_first_nan(tmp_path, engine):
    model, ones = load(save(tmp_path, QUOTIENT, w=noise(2)), engine=engine), numpy.ones((1, 2), "float32")

    def written(layers, x):
        task = model.task("debug", folder=tmp_path / "dump", layers=layers)
        task.run([x, x])
        files = [file for file in task.dump.folder.rglob("*") if file.is_file()]
        assert (task.dump.files, task.dump.nbytes) == (len(files), sum(file.stat().st_size for file in files))
        assert f" in {len(files)} files" in str(task.dump)
        return sorted(folder.name for folder in task.dump.folder.iterdir() if folder.is_dir())

    assert written("Mul", ones) == ["0002_y"]
    assert written(["t*", "Div"], ones) == ["0000_top", "0001_ratio"]
    assert written("top", ones * 0) == ["0000_top", "0001_ratio"]
    with pytest.raises(ModelError, match=r"No layer matches Conv\. .* such as top, .* are Div, Mul, Relu"):
        written("Conv", ones)
    assert len(list((tmp_path / "dump").iterdir())) == 3


@engines
def test_layer_names_stay_inside_the_dump_folder(tmp_path, engine):
    path = save(tmp_path, QUOTIENT, w=noise(2))
    model = onnx.load(path)
    for node, name in zip(model.graph.node, ["../../../up", str(tmp_path / "absolute"), "\x1b[2J" * 200], strict=True):
        node.name = name
    onnx.save(model, path)
    task = load(path, engine=engine).task("debug", folder=tmp_path / "a" / "b" / "dump")
    task.run([noise(1, 2), noise(1, 2)])
    written = [file for file in tmp_path.rglob("*") if file.is_file() and file != path]
    assert len(written) == 9 and all(file.is_relative_to(task.dump.folder) for file in written)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (IMAGES[0], r"\(float32, \[batch, 3, 32, 32\]\), but got the shape \[3, 32, 32\]. Add a batch axis"),
        (IMAGES.transpose(0, 2, 3, 1), "Put the channels first"),
        (IMAGES.astype(float), r'got float64. Convert it with .astype\("float32"\)'),
        ({"image": IMAGES}, "takes 1 input, \"pixel_values\".* but got \\['image'\\]"),
        ([IMAGES, IMAGES], "takes 1 input.* but got 2"),
        ("cat.jpg", "got a str"),
    ],
    ids=range(6),
)
def test_wrong_inputs_are_named(resnet, given, message):
    with pytest.raises(ModelError, match=message):
        load(resnet, engine="onnxruntime").task().run(given)


@engines
def test_inputs_that_do_not_fit_each_other_name_the_layer(tmp_path, engine):
    task = load(save(tmp_path, QUOTIENT, w=noise(2)), engine=engine).task()
    with pytest.raises(ModelError, match="ratio"):
        task.run([noise(3, 2), noise(4, 2)])


def test_wrong_files_are_named(resnet, tmp_path):
    contents = {
        b"": "is empty",
        resnet.read_bytes()[:5000]: "cut off",
        b"PK\x03\x04 and so on": "PyTorch checkpoint",
        b"version https://git-lfs.github.com/spec/v1": "Git LFS pointer",
        b"\n<!DOCTYPE html>": "web page",
    }
    for content, message in contents.items():
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(ModelError, match=f"bad.onnx cannot be loaded: .*{message}"):
            load(tmp_path / "bad.onnx")
    for source, message in [(tmp_path / "none.onnx", "no such file"), (tmp_path, "is a folder"), (3, "not a int")]:
        with pytest.raises(ModelError, match=message):
            load(source)


@engines
def test_weights_in_a_second_file_are_read_or_missed(resnet, tmp_path, engine):
    onnx.save(onnx.load(resnet), tmp_path / "split.onnx", save_as_external_data=True, location="weights.bin")
    assert_close(load(tmp_path / "split.onnx", engine=engine).task().run(IMAGES), expected(resnet, IMAGES))
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ModelError, match=r"weights\.bin"):
        load(tmp_path / "split.onnx", engine=engine)


def test_wrong_choices_and_use_after_close_are_named(resnet):
    for choice in [{"engine": "dpu"}, {"dtype": "int8"}, {"provider": "VitisAIExecutionProvider"}]:
        with pytest.raises(ModelError, match=next(iter(choice.values()))):
            load(resnet, **choice)
    with load(resnet, engine="onnxruntime") as model, model.task() as task:
        other = model.task()
        with pytest.raises(ModelError, match="mode must be one of"):
            model.task("fast")
        with pytest.raises(ModelError, match="Only a worker can keep a timeout"):
            task.run(IMAGES, timeout=1)
    for closed, message in [(task, "task is closed"), (other, r"tiny\.onnx is closed")]:
        with pytest.raises(ModelError, match=message):
            closed.run(IMAGES)


def test_a_missing_extra_names_its_install_command(resnet, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelError, match=re.escape('pip install "numweld[models]"')):
        load(resnet, engine="onnxruntime")


def test_a_resnet_s_folder_is_exported_once(resnet, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path / "cache"))
    folder = resnet_folder(tmp_path / "mine")
    assert_close(load(folder, engine="onnxruntime").task().run(IMAGES), expected(resnet, IMAGES))
    (file,) = (tmp_path / "cache").rglob("mine.onnx")
    onnx.checker.check_model(file, full_check=True)
    made = file.stat().st_ino
    assert json.loads(load(folder, engine="onnxruntime").metadata["labels"])[2] == "cat" and file.stat().st_ino == made
    for name, content, message in [("model.safetensors", "junk", "cannot be exported"), ("config.json", "{}", "only")]:
        (folder / name).write_text(content)
        with pytest.raises(ModelError, match=message):
            load(folder)


@engines
def test_a_model_that_is_alive_at_exit_says_nothing(resnet, engine):
    script = f"""
import os, sys, numpy, numweld.models
os.task = numweld.models.load(sys.argv[1], engine={engine!r}).task()
sys.kept = list(sys.modules.values())  # Modules that are still held get emptied, the newest first.
os.task.run(numpy.ones((2, 3, 32, 32), "float32"))
"""
    done = subprocess.run([sys.executable, "-c", script, resnet], capture_output=True, text=True)
    assert done.returncode == 0 and "Exception" not in done.stderr, done.stderr
