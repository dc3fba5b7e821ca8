"""A GPU that arrays can belong to before CUDA has started, while their values are still on the host."""

from abc import ABC
from collections.abc import Callable
from typing import Any


class DormantGpu(ABC):  # noqa: B024  (an object can change class only between those of one base)
    """It knows only what it is. Asking for anything more calls `wake`, which turns this very object into a device."""

    kind, is_host = "cuda", False

    def __init__(self, ordinal: int, wake: Callable[["DormantGpu"], None]) -> None:
        self.name, self.ordinal, self._wake = f"cuda:{ordinal}", ordinal, wake

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._wake(self)
        return getattr(self, name)

    def become(self, kind: type, *arguments: Any) -> None:
        """Every storage that has it thereby has the real device."""
        before = vars(self).copy()
        vars(self).clear()
        self.__class__ = kind
        try:
            kind.__init__(self, *arguments)  # type: ignore[misc]
        except BaseException:
            self.__class__, self.__dict__ = DormantGpu, before
            raise
