"""ResNets in timm's format, and Hugging Face's own client against a hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from models.nets import LABELS, assert_close, expected, noise, resnet_folder
from safetensors.numpy import load_file, save_file

from numweld.models import ModelError, load

PREPROCESSING = {"input_size": [3, 32, 32], "crop_pct": 0.95, "interpolation": "bilinear", "mean": [0.1, 0.2, 0.3]}
TIMM_NAMES = {
    "resnet.embedder.embedder.convolution": "conv1",
    "resnet.embedder.embedder.normalization": "bn1",
    "resnet.encoder.stages.0.layers": "layer1",
    "resnet.encoder.stages.1.layers": "layer2",
    **{f"layer.{number}.convolution": f"conv{number + 1}" for number in range(3)},
    **{f"layer.{number}.normalization": f"bn{number + 1}" for number in range(3)},
    "shortcut.convolution": "downsample.0",
    "shortcut.normalization": "downsample.1",
    "classifier.1": "fc",
}


def timm_folder(folder, **config):
    """The same weights as `resnet_folder`, stored as timm stores them."""
    weights = load_file(resnet_folder(folder) / "model.safetensors")
    for theirs, timms in TIMM_NAMES.items():
        weights = {name.replace(theirs, timms): value for name, value in weights.items()}
    (folder / "model.safetensors").unlink()
    save_file(weights, folder / "model.safetensors")
    (folder / "preprocessor_config.json").unlink()
    config = {"architecture": "resnet50", "label_names": LABELS, "pretrained_cfg": PREPROCESSING} | config
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_one_of_timms_plain_resnets_is_read(resnet, tmp_path):
    model, images = load(timm_folder(tmp_path / "net"), engine="onnxruntime"), noise(2, 3, 32, 32)
    assert_close(model.task().run(images), expected(resnet, images))
    metadata = {key: json.loads(value) for key, value in model.metadata.items()}
    assert metadata == {"labels": LABELS, "crop_pct": 0.95, "resample": 2, "image_mean": [0.1, 0.2, 0.3]}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architecture": "resnet50d"}, "describes timm's resnet50d, and numweld exports only timm's plain ResNets"),
        ({"model_args": {"act_layer": "gelu"}}, "describes timm's resnet50 with changes"),
        ({"pretrained_cfg": {}}, "it lacks 'input_size'"),
    ],
)
def test_timms_other_models_are_named(tmp_path, config, message):
    with pytest.raises(ModelError, match=message):
        load(timm_folder(tmp_path / "net", **config))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("microsoft/resnet-50", "If it is on Hugging Face, write hf:microsoft/resnet-50$"),
        ("models/net.onnx", r"no such file or directory\.$"),
        ("hf:owner/net@", "lacks its revision"),
    ],
)
def test_a_mistyped_source_gets_a_hint(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ModelError, match=message):
        load(source)


class Hub(BaseHTTPRequestHandler):
    """Serves /owner/net/resolve/REVISION/FILE from the folder of that revision."""

    def do_HEAD(self):
        revision, name = self.path.split("/")[-2:]
        path = self.server.root / revision / name
        body = path.read_bytes() if path.exists() else b""
        self.send_response(200 if path.exists() else 404)
        self.send_header("Content-Length", len(body))
        if path.exists():
            self.send_header("X-Repo-Commit", hashlib.sha1(revision.encode()).hexdigest())
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
        else:
            self.send_header("X-Error-Code", "EntryNotFound" if path.parent.exists() else "RevisionNotFound")
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


def test_a_revision_is_pinned(tmp_path):
    resnet_folder(tmp_path / "main")
    timm_folder(tmp_path / "v1", label_names=LABELS[::-1])
    script = """
from numweld.models import ModelError, load
for source in ("hf:owner/net", "hf:owner/net@v1", "hf:owner/net@v2"):
    try:
        model = load(source, engine="onnxruntime")
        print(model.name, model.metadata["labels"][2:5])
    except ModelError as error:
        print(error)
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root = tmp_path
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}
        done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, timeout=120)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    newest, pinned, missing = done.stdout.splitlines()
    assert (newest, pinned) == ("net.onnx ant", "net.onnx gnu")
    assert "owner/net@v2" in missing and "Revision Not Found" in missing
