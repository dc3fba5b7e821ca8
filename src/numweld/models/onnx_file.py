"""Reads an ONNX file, and says what is wrong with one that cannot be read."""

from pathlib import Path
from typing import Any

from numweld.errors import ModelError
from numweld.leases.wording import plain
from numweld.models.description import Description, Port
from numweld.models.extras import needed

_MISTAKES = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the model; run `git lfs pull`",
    b"PK\x03\x04": "it is a zip archive, such as a PyTorch checkpoint; export it to ONNX first",
    b"\x89HDF": "it is an HDF5 file, such as a Keras model; export it to ONNX first",
    b"<": "it is a web page, so its download probably failed",
}
_KEEPING_VALUES = ("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose")


def read(path: Path) -> Any:
    """The model, without weights that lie in other files."""
    onnx = needed("onnx")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise refusal(path, str(error.strerror).lower()) from None
    try:
        model = onnx.load_model_from_string(data)
    except Exception:  # protobuf's errors share no base with any other
        model = None
    if model is None or not model.graph.output or not model.opset_import:
        known = (reason for start, reason in _MISTAKES.items() if data[:100].lstrip().startswith(start))
        raise refusal(path, next(known, "it is not an ONNX model, or it is cut off" if data else "it is empty"))
    return model


def read_weights(model: Any, path: Path) -> None:
    """Bring in the weights that lie beside the file. ONNX refuses any that lie outside its folder."""
    onnx = needed("onnx")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise refusal(path, f"its weights cannot be read: {error}") from None


def refusal(path: Path, reason: str) -> ModelError:
    return ModelError(plain(f"{path} cannot be loaded: {' '.join(reason.split()).rstrip('.')}."))


def describe(model: Any, name: str, engine: str, device: str, notes: list[str]) -> Description:
    weights = {tensor.name for tensor in model.graph.initializer}  # old files list them as inputs too
    inputs = [_port(value) for value in model.graph.input if value.name not in weights]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    outputs = [_port(value) for value in model.graph.output]
    return Description(name, engine, device, inputs, outputs, metadata, notes, _last_operator(model.graph))


def layer_name(node: Any) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def _last_operator(graph: Any) -> str | None:
    wanted = graph.output[0].name
    for node in reversed(graph.node):  # ONNX lists each node after those that it reads.
        if wanted in node.output:
            if node.op_type not in _KEEPING_VALUES or not node.input:
                return node.op_type
            wanted = node.input[0]
    return None


def _port(value: Any) -> Port:
    tensor = value.type.tensor_type
    try:
        dtype = needed("onnx").helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    except KeyError:
        return Port(value.name, None, None)
    shape = tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in tensor.shape.dim)
    return Port(value.name, dtype, shape if tensor.HasField("shape") else None)
