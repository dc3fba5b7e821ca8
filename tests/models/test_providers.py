import os

import onnxruntime
import pytest
from models.nets import assert_close, expected, noise

from numweld.models import ModelError, load, onnx_file
from numweld.models.onnx_runtime import OnnxRuntimeEngine

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# As onnxruntime-gpu 1.32 writes it.
LOG = (
    b"\x1b[1;31m2026-01-01 00:00:00.0 [E:onnxruntime:Default, provider_bridge_ort.cc:2436 operator()] "
    b"provider_bridge_ort.cc:2059 ProviderLibrary::Get() [ONNXRuntimeError] : 1 : FAIL : Failed to load library "
    b"libonnxruntime_providers_cuda.so with error: libcublasLt.so.13: cannot open shared object file\n\x1b[m\n"
)


def test_a_provider_gets_its_options_and_is_found_out_if_it_takes_no_layer(resnet, caplog, monkeypatch):
    if "AzureExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs a provider that runs none of a ResNet")
    opened, real = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: opened.append(a[2]) or real(*a, **k))
    model = load(resnet, provider="AzureExecutionProvider", provider_options={"level": 3})
    assert opened[0][0] == ("AzureExecutionProvider", {"level": "3"})
    assert model.device == CPU and "took none of the layers" in caplog.text


@pytest.fixture
def broken_cuda(resnet, monkeypatch):
    """The real failure where onnxruntime-gpu lacks its libraries. The CPU's build is made to fail in the same way."""
    real = onnxruntime.InferenceSession
    if CUDA in onnxruntime.get_available_providers():
        if CUDA in real(resnet, providers=[CUDA]).get_providers():
            pytest.skip("needs a CUDA provider that cannot load")
        return

    def without_cuda(source, options, providers, **others):
        if (CUDA, {}) in providers:
            os.write(2, LOG)
        return real(source, options, [CPU], **others)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "InferenceSession", without_cuda)


def test_a_provider_that_was_asked_for_and_cannot_load_is_an_error(resnet, broken_cuda):
    cause = r"did not start: Failed to load library \S+ with error: lib\S+: cannot open shared object file"
    with pytest.raises(ModelError, match=f"{CUDA} {cause}"):
        load(resnet, provider=CUDA)


def test_one_that_was_not_asked_for_leaves_a_note(resnet, broken_cuda):
    engine, images = OnnxRuntimeEngine(resnet, onnx_file.read(resnet), None, {}, True, []), noise(1, 3, 32, 32)
    (note,) = engine.description.notes
    assert engine.description.device == CPU and "did not start, so it uses the CPU: Failed to load library" in note
    assert_close(engine.run({"pixel_values": images}), expected(resnet, images))
