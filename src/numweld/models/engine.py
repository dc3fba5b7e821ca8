"""The interface that both engines implement."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from numweld.models.description import Arrays, Description

# The dtype and shape of each input, by name.
Layout = dict[str, tuple[Any, tuple[int, ...]]]
LAYOUTS_KEPT = 8  # An engine stays prepared for at least this many of the most recently used layouts.


class LayerTime(NamedTuple):
    name: str
    operator: str
    seconds: float


class LayerData(NamedTuple):
    """One layer's tensors by name, as NumPy arrays."""

    name: str
    operator: str
    weights: Arrays
    inputs: Arrays
    outputs: Arrays


class Engine(Protocol):
    description: Description

    def prepare(self, mode: str, layout: Layout) -> None:
        """Do ahead of a run whatever compiling and tuning it would need."""

    def run(self, inputs: Arrays) -> Arrays: ...

    def profile(self, inputs: Arrays) -> tuple[Arrays, list[LayerTime]]: ...

    def trace(self, inputs: Arrays, show: Callable[[LayerData], None]) -> Arrays:
        """Run, and pass each layer's tensors to `show`, in topological order."""


def layout_of(inputs: Arrays) -> Layout:
    return {name: (value.dtype, value.shape) for name, value in inputs.items() if hasattr(value, "shape")}
