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

from numweld.cli import _numweld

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
    return CliRunner().invoke(_numweld, ["infer", "--gpus", "0", *map(str, arguments)])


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
    assert CliRunner().invoke(_numweld, ["explain", "hang.json"]).output in result.stderr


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
    ],
)
def test_mistakes_are_named(tmp_path, arguments, message):
    (tmp_path / "cache").mkdir()
    result = infer(*arguments)
    assert result.exit_code in (1, 2) and message in result.stderr
