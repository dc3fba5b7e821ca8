"""The frame from which the fallback calls NumPy. It counts as NumPy's own, since compiled code has none.

So when one of a generator's methods calls another on `self`, and reaches ours, it gets NumPy's arrays back.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return function(*args, **kwargs)
