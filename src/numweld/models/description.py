"""What a loaded model takes and gives, and the check of a run's inputs against it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy

from numweld.errors import ModelError
from numweld.leases.wording import plain

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Port:
    """An input or output. A string in `shape` is a dynamic dimension; None means that the file does not say."""

    name: str
    dtype: numpy.dtype[Any] | None
    shape: tuple[int | str, ...] | None

    def __str__(self) -> str:
        shape = "any shape" if self.shape is None else _shape(self.shape)
        return plain(f'"{self.name}" ({"not a tensor" if self.dtype is None else f"{self.dtype}, {shape}"})')


@dataclass(frozen=True)
class Description:
    name: str
    engine: str  # "native" or "onnxruntime"
    device: str  # numweld's device, or the providers that ONNX Runtime really gave layers to
    inputs: list[Port]
    outputs: list[Port]
    metadata: dict[str, str]
    notes: list[str]  # how it differs from what was asked for, and why
    last_operator: str | None = None  # which computes the first output, not counting changes of its shape or type


def checked_inputs(description: Description, given: Any) -> Arrays:
    """One array, a sequence in the model's order, or a mapping by name; as a mapping."""
    ports, title = description.inputs, plain(description.name)
    names = [port.name for port in ports]
    if not isinstance(given, Mapping):
        values = list(given) if isinstance(given, list | tuple) else [given]
        if len(values) != len(ports):
            raise ModelError(f"{title} takes {_listed(ports)}, but got {len(values)}. Pass arrays, or a dict of them.")
        given = dict(zip(names, values, strict=True))
    if given.keys() != set(names):
        raise ModelError(f"{title} takes {_listed(ports)}, but got {plain(str(list(given)))}.")
    for port in ports:
        if fault := _fault(port, given[port.name]):
            raise ModelError(f"{title} takes {port}, but got {fault}")
    return {name: given[name] for name in names}


def _fault(port: Port, value: Any) -> str | None:
    if port.dtype is None:
        return None
    if not isinstance(getattr(value, "dtype", None), numpy.dtype) or not hasattr(value, "__array_function__"):
        return None if isinstance(value, numpy.generic) and value.dtype == port.dtype else _not_an_array(value)
    if value.dtype != port.dtype and not (port.dtype.kind == "O" and value.dtype.kind == "U"):
        return f'{value.dtype}. Convert it with .astype("{port.dtype}").'
    if port.shape is None or _fits(port.shape, value.shape):
        return None
    hint = ""
    if _fits(port.shape, (1, *value.shape)):
        hint = " Add a batch axis with x[None]."
    elif len(value.shape) == 4 and _fits(port.shape, tuple(value.shape[axis] for axis in (0, 3, 1, 2))):
        hint = " Put the channels first with x.transpose(0, 3, 1, 2)."
    return f"the shape {_shape(value.shape)}.{hint}"


def _not_an_array(value: Any) -> str:
    return f"a {type(value).__name__}. Pass a NumPy or numweld array."


def _fits(wanted: tuple[int | str, ...], shape: tuple[int, ...]) -> bool:
    return len(wanted) == len(shape) and all(isinstance(a, str) or a == b for a, b in zip(wanted, shape, strict=True))


def _shape(shape: tuple[int | str, ...]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def _listed(ports: list[Port]) -> str:
    return f"{len(ports)} input{'s' * (len(ports) != 1)}" + "".join(f", {port}" for port in ports)
