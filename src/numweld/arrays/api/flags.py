"""`array.flags`."""

import operator
from typing import Any

from numweld.arrays.core.array import Array, stand_in
from numweld.arrays.functions import views


class Flags:
    def __init__(self, x: Array) -> None:
        self.__dict__["_array"] = x

    def __getattr__(self, name: str) -> Any:
        x = self._array
        return x.base is None if name == "owndata" else getattr(stand_in(x).flags, name)

    def __getitem__(self, key: Any) -> Any:
        return self.owndata if key in ("O", "OWNDATA") else stand_in(self._array).flags[key]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "writeable":
            return views.set_writeable(self._array, value)
        views.change(self._array, lambda sample: setattr(sample.flags, name, value))

    def __setitem__(self, key: str, value: Any) -> None:
        if key in ("W", "WRITEABLE"):
            return views.set_writeable(self._array, value)
        views.change(self._array, lambda sample: operator.setitem(sample.flags, key, value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Flags, type(stand_in(self._array).flags))) and repr(self) == repr(other)

    def __repr__(self) -> str:
        text = repr(stand_in(self._array).flags)
        return text.replace(f"OWNDATA : {not self.owndata}", f"OWNDATA : {self.owndata}")
