import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy
import pytest
from click.testing import CliRunner
from models import nets
from PIL import Image

from numweld.cli._group import commands

# Scores the mean of red, green and blue, after as many turns of a loop as it is given.
COLOURS = """(float[{batch}, 3, 8, 8] x) => (float[{batch}, 3] y) <bool on = {{1}}> {{
    mean = ReduceMean<axes = [2, 3], keepdims = 0>(x)
    y = Loop(turns, on, mean) <body = step (int64 i, bool a, float[?, 3] v) => (bool b, float[?, 3] w) {{
        b = Identity(a)
        w = Identity(v)
    }}>
}}"""


@pytest.fixture(autouse=True)
def album(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMWELD_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "album" / "inner").mkdir(parents=True)
    for name, colour in [("a.jpg", "red"), ("c.PNG", "blue"), ("inner/d.webp", "lime"), (".hidden.png", "red")]:
        Image.new("RGB", (40, 30), colour).save(f"album/{name}")
    (tmp_path / "album" / "b.jpg").write_bytes((tmp_path / "album" / "a.jpg").read_bytes()[:300])
    (tmp_path / "album" / "notes.txt").write_text("not a photo")
    (tmp_path / "labels.txt").write_text("red\r\ngreen\r\nblue\r\n", "utf-8-sig")
    nets.save(tmp_path, COLOURS.format(batch="n"), turns=numpy.int64(1))


def infer(*arguments):
    return CliRunner().invoke(commands, ["infer", "--gpus", "0", *map(str, arguments)])


@pytest.mark.parametrize("batch", ["n", "3"])
def test_a_folder_is_classified_past_an_unreadable_photo(tmp_path, batch):
    nets.save(tmp_path, COLOURS.format(batch=batch), turns=numpy.int64(1))
    result = infer("net.onnx", "album", "gone.png", "--labels", "labels.txt", "--batch", 2, "--json")
    photos = json.loads(result.stdout)["photos"]
    assert [(photo["path"], photo["top"] and photo["top"][0]["label"]) for photo in photos] == [
        ("album/a.jpg", "red"),
        ("album/b.jpg", []),
        ("album/c.PNG", "blue"),
        ("album/inner/d.webp", "green"),
        ("gone.png", []),
    ]
    assert result.exit_code == 1 and "album/b.jpg: " in result.stderr and "gone.png: No such file" in result.stderr
    skipped = "2 skipped: album/.hidden.png (hidden), album/notes.txt (not a photo)"
    assert result.stderr.splitlines()[-1] == f"numweld: 3 done, 2 failed, {skipped}"
    assert [entry["path"] for entry in json.loads(result.stdout)["skipped"]] == ["album/.hidden.png", "album/notes.txt"]


@pytest.mark.parametrize(
    ("shape", "scores", "last", "flags", "wanted"),
    [
        ("n, 1", [[0.5]], "Identity", [], [0.6225]),
        ("n", [-2], "Identity", [], [0.1192]),
        ("n, 1", [[0.5]], "Sigmoid", [], [0.6225]),
        ("n, 2", [[2, 1]], "Sigmoid", [], [0.8808, 0.7311]),
        ("n, 2", [[2, 1]], "Identity", ["--activation", "sigmoid"], [0.8808, 0.7311]),
    ],
)
def test_independent_scores_get_one_sigmoid(tmp_path, shape, scores, last, flags, wanted):
    text = f"(float[n, 3, 8, 8] x) => (float[{shape}] y) {{ s = {last}(w) y = Identity(s) }}"
    result = infer(nets.save(tmp_path, text, w=numpy.float32(scores)), "album/a.jpg", "--json", *flags)
    assert [guess["probability"] for guess in json.loads(result.stdout)["photos"][0]["top"]] == pytest.approx(
        wanted, abs=1e-4
    )


def test_a_multi_label_resnet_gets_a_sigmoid(tmp_path):
    folder = nets.resnet_folder(tmp_path / "tiny")
    config = json.loads((folder / "config.json").read_text()) | {"problem_type": "multi_label_classification"}
    (folder / "config.json").write_text(json.dumps(config))
    tops = [
        json.loads(infer(folder, "album/a.jpg", "--json", *flags).stdout)["photos"][0]["top"]
        for flags in ([], ["--activation", "none"])
    ]
    found, logits = (numpy.array([guess["probability"] for guess in top]) for top in tops)
    numpy.testing.assert_allclose(found, 1 / (1 + numpy.exp(-logits)))


def test_a_model_is_benchmarked_with_no_input():
    result = infer("net.onnx", "--batch", 4, "--runs", 7, "--warmup", 2, "--mode", "profile")
    lines = result.stdout.splitlines()
    assert result.exit_code == 0 and lines[1] == 'input       "x" (float32, [4, 3, 8, 8]), made up'
    assert lines[2].endswith("7, after 2 to warm up") and lines[4].endswith("items/s at batch 4")
    assert lines[3].split()[2::2] == ["min", "p50", "p90", "p99", "max", "mean"]
    assert [line.split()[-1] for line in lines if "Share" in line] == ["Layer", "Layers"]


def test_a_model_is_benchmarked_with_a_file():
    numpy.savez("in.npz", x=nets.noise(5, 3, 8, 8))
    document = json.loads(infer("net.onnx", "in.npz", "--runs", 9, "--json").stdout)
    result, seconds = document["benchmark"], sorted(document["benchmark"]["seconds"])
    assert document["inputs"] == [{"name": "x", "dtype": "float32", "shape": [5, 3, 8, 8]}]
    assert (len(seconds), result["warmup"], result["latency"]["p50"]) == (9, 10, seconds[4])
    assert result["items_per_second"] == pytest.approx(5 * 9 / sum(seconds))


def test_a_benchmark_that_hangs_is_stopped(tmp_path):
    nets.save(tmp_path, COLOURS.format(batch="n"), turns=numpy.int64(10**15))
    result = infer("net.onnx", "--shape", "x=(2, 3, 8, 8)", "--timeout", 0.2)
    assert result.exit_code == 124 and "passed its limit of 0.2 s" in result.stderr


def test_debug_mode_takes_a_filter_and_says_how_much_it_wrote(tmp_path):
    result = infer("net.onnx", "album/a.jpg", "album/c.PNG", "--batch", 1, "--mode", "debug", "--layers", "Reduce*")
    files = [file for file in (tmp_path / "numweld-dump").rglob("*") if file.is_file()]
    assert {file.parent.name for file in files if file.suffix == ".npy"} == {"0000_mean"}
    assert result.stdout.count("in 3 files, for 1 layer, to ") == 2
    assert f"wrote {sum(file.stat().st_size for file in files) / 1000:.3g} kB in 6 files in all" in result.stderr


def test_a_resnet_gives_five_of_its_own_labels_and_a_profile(tmp_path):
    result = infer(nets.resnet_folder(tmp_path / "tiny"), "album/a.jpg", "--mode", "profile")
    lines = result.stdout.splitlines()
    assert result.exit_code == 0 and lines[0] == "album/a.jpg" and lines[6].split()[:2] == ["ms", "Share"]
    assert len({line.split()[1] for line in lines[1:6]} & set(nets.LABELS)) == 5


def test_debug_mode_names_the_first_nan(tmp_path):
    text = "(float[n, 3, 8, 8] x) => (float[n, 192] y) { [root] s = Sqrt(x) y = Flatten(s) }"
    result = infer(nets.save(tmp_path, text), "album/a.jpg", "--mode", "debug", "--dump", "out", "--json")
    (batch,) = json.loads(result.stdout)["batches"]
    assert batch["first_nan"]["layer"] == "root" and numpy.isnan(numpy.load(batch["first_nan"]["file"])).any()
    assert result.exit_code == 1 and "NaN" in result.stderr


def test_a_timeout_exits_124_with_a_report_that_explain_reads(tmp_path):
    nets.save(tmp_path, COLOURS.format(batch="n"), turns=numpy.int64(10**15))
    result = infer("net.onnx", "album", "--timeout", 0.2, "--report", "hang.json")
    assert result.exit_code == 124 and "passed its limit of 0.2 s" in result.stderr
    assert CliRunner().invoke(commands, ["explain", "hang.json"]).output in result.stderr


def test_a_terminal_gets_a_progress_bar_and_standard_output_only_results():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "numweld", "infer", "--gpus", "0", "net.onnx", "album/a.jpg"]
    variables, shown = os.environ | {"TERM": "xterm"}, b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, text=True, env=variables) as process:
        os.close(theirs)
        with open(ours, "rb", 0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
        assert process.stdout.read().split()[2:4] == ["class", "0"]
    assert b"Classifying" in shown and b"1/1" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["net.onnx", "cache"], "no photos in cache"),
        (["album/a.jpg", "net.onnx"], "not an ONNX model"),
        (["net.onnx", "album", "--labels", "album/notes.txt"], "3 classes, but there are 1 labels"),
        (["net.onnx", "album", "--timeout", "nan"], "seconds above 0"),
        (["net.onnx", "album", "--provider-option", "x"], "KEY=VALUE"),
        (["net.onnx", "album", "x.npy"], "but not both"),
        (["net.onnx", "album", "--runs", "5"], "--runs is for a benchmark"),
        (["net.onnx", "x.npy", "--batch", "5"], "--batch is for photos and made-up inputs"),
        (["net.onnx", "--layers", "Conv"], "--layers is for --mode debug"),
        (["net.onnx", "--shape", "1x0"], "expected sizes such as"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, message):
    (tmp_path / "cache").mkdir()
    result = infer(*arguments)
    assert result.exit_code in (1, 2) and message in result.stderr
