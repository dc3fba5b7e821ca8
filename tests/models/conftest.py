import onnx
import pytest
from models import nets

from numweld.models.resnet import export_folder


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    root = tmp_path_factory.mktemp("resnet")
    onnx.save(export_folder(nets.resnet_folder(root / "tiny")), root / "tiny.onnx")
    return root / "tiny.onnx"
