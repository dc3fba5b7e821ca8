import numpy
import pytest
from models.nets import noise, save

from numweld.models import ModelError, load, samples
from numweld.models.benchmark import Benchmark, measure
from numweld.runtime import activity

TEXT = """(int64[batch, words] ids, uint8[batch, 4] pixels, float16[2] scale) => (int64[batch, words] y) {
    y = Identity(ids)
}"""


@pytest.fixture
def model(tmp_path):
    return load(save(tmp_path, TEXT), engine="onnxruntime")


def test_percentiles_are_times_of_real_runs():
    result = Benchmark([n / 1000 for n in range(200, 0, -1)], warmup=3, batch=4)
    wanted = {"min": 0.001, "p50": 0.1, "p90": 0.18, "p99": 0.198, "max": 0.2, "mean": 0.1005}
    assert result.latency == pytest.approx(wanted)
    assert "p90 180.000" in str(result) and "10.0 runs/s, 39.8 items/s at batch 4" in str(result)


def test_each_time_is_one_run_and_the_warm_up_is_left_out(resnet, monkeypatch):
    class Runs(list):
        keeps_time = False
        began = list.append

        def ended(self, work):
            pass

    model = load(resnet, engine="onnxruntime")
    activity.watchers.append(runs := Runs())
    monkeypatch.setattr("time.perf_counter", lambda: len(runs) ** 2)  # so the nth run takes 2n - 1
    try:
        result = measure(model, {"pixel_values": noise(2, 3, 32, 32)}, 3, 2, None, lambda: None)
    finally:
        activity.watchers.remove(runs)
    assert (len(runs), result.seconds, result.batch) == (5, [5, 7, 9], 2)


def test_made_up_inputs_fit_the_model(model):
    first, again = (samples.made_up(model, 3, {"ids": (3, 7)}) for _ in range(2))
    assert [(x.dtype, x.shape) for x in first.values()] == [("int64", (3, 7)), ("uint8", (3, 4)), ("float16", (2,))]
    assert (first["ids"] == 1).all() and first["pixels"].std() > 10
    numpy.testing.assert_equal(first, again)
    assert [x.shape for x in samples.made_up(model, 1, {"": (5, 4)}).values()] == [(5, 4), (5, 4), (2,)]


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({}, 'input "ids" .* is not fixed. Give it as --shape 3xN'),
        ({"id": (1, 2)}, 'no input "id". It takes "ids"'),
        ({"ids": (3, 7), "scale": (9,)}, r"but got the shape \[9\]"),
        ({"ids": (10**6, 10**6)}, "would take over 4 GB"),
    ],
)
def test_inputs_that_cannot_be_made_up_are_named(model, shapes, message):
    with pytest.raises(ModelError, match=message):
        samples.made_up(model, 3, shapes)


def test_a_shape_for_a_model_with_fixed_ones_must_be_among_them(tmp_path):
    model = load(save(tmp_path, "(float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }"), engine="onnxruntime")
    assert samples.made_up(model, 1, {"": (1, 4)})["x"].shape == (1, 4)
    with pytest.raises(ModelError, match=r'shape \[3, 4\] is for no input. The model takes "x"'):
        samples.made_up(model, 1, {"": (3, 4)})


def test_files_go_to_inputs_by_name_or_else_in_order(tmp_path):
    model = load(save(tmp_path, "(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }"), engine="onnxruntime")
    a, b = noise(2), noise(2, seed=1)
    (tmp_path / "inner").mkdir()
    for name, value in {"a": a, "b": b, "x": a, "inner/x": b}.items():
        numpy.save(tmp_path / name, value)
    numpy.savez_compressed(tmp_path / "named", b=b, a=a)
    numpy.savez(tmp_path / "unnamed", a, b)

    def given(*names):
        return samples.matched(model, samples.read_arrays([tmp_path / name for name in names]))

    for names in (["b.npy", "a.npy"], ["x.npy", "inner/x.npy"], ["named.npz"], ["unnamed.npz"]):
        numpy.testing.assert_equal(given(*names), {"a": a, "b": b})
    with pytest.raises(ModelError, match=r"takes 2 inputs.* but got \['b', 'x'\]"):
        given("b.npy", "x.npy")


def test_files_that_cannot_be_read_are_named(tmp_path):
    numpy.save(tmp_path / "objects", numpy.array([{}]))
    for write, name in ((numpy.save, "cut.npy"), (numpy.savez, "cut.npz")):
        write(tmp_path / name, noise(100))
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    (tmp_path / "text.npy").write_text("1, 2, 3")
    numpy.save(header := tmp_path / "header.npy", noise(2))
    header.write_bytes(header.read_bytes().replace(b"}", b" ", 1))
    causes = {
        "header.npy": "",
        "objects.npy": "Object arrays",
        "cut.npy": "",
        "cut.npz": "zip",
        "text.npy": "numpy.save",
        "no.npy": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(ModelError, match=f"{name} cannot be read: .*{cause}"):
            samples.read_arrays([tmp_path / name])
