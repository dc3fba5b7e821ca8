"""`Declined`: the way in which any step says that NumPy should have a call instead."""

from collections.abc import Callable
from typing import Any

import numpy

from numweld.graph.node import FUSABLE
from numweld.runtime.device import DType


class Declined(Exception):
    """NumPy gets this call, for a reason that the profile shows. It is raised before anything has been changed."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def ask_numpy(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call NumPy on stand-ins. If it objects, it gets the real call, and so words its own error."""
    try:
        with numpy.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (TypeError, ValueError, IndexError, OverflowError, RuntimeError) as error:
        raise Declined(f"NumPy raised {type(error).__name__} on a sample of the arguments") from None


def fusable(dtype: Any) -> DType:
    """The one object that stands for `dtype`, if kernels handle it."""
    dtype = dtype if isinstance(dtype, numpy.dtype) else ask_numpy(numpy.dtype, dtype)
    found = FUSABLE.get(dtype)
    if found is None or dtype.metadata:
        raise Declined("kernels do not handle this dtype")
    return found
