"""ONNX models behind one interface, run by ONNX Runtime or by numweld's own engine."""

from numweld.errors import ModelError
from numweld.models.model import Model, Task, load

__all__ = ["Model", "ModelError", "Task", "load"]
