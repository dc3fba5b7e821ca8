"""What an operation costs, in simple instructions."""

from typing import Any

from numweld.graph import formulas
from numweld.graph.node import STRUCTURAL
from numweld.runtime.device import DType

PER_BYTE = 5  # on both devices, moving a byte to or from main memory takes about as long as this many


def cost(name: str, detail: Any, dtype: DType) -> int:
    """Instructions for one element, sources apart."""
    if name not in STRUCTURAL:
        return formulas.cost(name, detail, dtype)
    return {"update": 2, "wrap": 1, "gather": 20, "reduce": 100, "scan": 100, "call": 1000}.get(name, 0)
