"""The interfaces by which the public API accepts other libraries' arrays and streams."""

from collections.abc import Mapping
from typing import Any, Protocol

from numpy.typing import NDArray


class SupportsCudaArray(Protocol):
    """A GPU array, such as CuPy's or torch's."""

    @property
    def __cuda_array_interface__(self) -> Mapping[str, object]: ...


class SupportsCudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class CupyStream(Protocol):
    @property
    def ptr(self) -> int: ...


# Type checkers see numweld's arrays as NumPy's.
HostOrGpuArray = NDArray[Any] | SupportsCudaArray
ExternalStream = SupportsCudaStream | TorchStream | CupyStream | int
