"""The members that both kinds of array have, and NumPy's lacks or answers otherwise."""

import importlib
from typing import Any

import numpy

from numweld.arrays.core import residency, values
from numweld.arrays.core.array import Array
from numweld.runtime import selection


class OwnMethods(Array):
    __slots__ = ()

    @property
    def device(self) -> str:
        """The `numweld.Device` that it belongs to."""
        return str.__new__(importlib.import_module("numweld").Device, residency.home_of(self).name)

    def to_device(self, device: str, /, *, stream: None = None) -> Array:
        """This array on `device`: itself if it is there already, else a copy."""
        if stream is not None:
            raise ValueError(
                "The stream argument in to_device() is not supported. Make the stream current, with `with stream:`."
            )
        return values.to_device(self, selection.device_named(str(device)))

    free = residency.free

    def __array_namespace__(self, /, *, api_version: Any = None) -> Any:
        numpy.empty(0).__array_namespace__(api_version=api_version)
        return importlib.import_module("numweld")
