"""The CUDA driver's calls, with its status codes turned into errors that a person can act on."""

from typing import Any

from cuda.bindings import driver

from numweld.errors import DeviceError
from numweld.runtime import activity

__all__ = ["check", "driver", "fault", "is_fault"]

# After one of these the process can never use the GPU again.
_FAULTS = {
    214: "an uncorrectable memory error",
    700: "an illegal memory address",
    702: "a kernel that ran past the display's time limit",
    709: "a destroyed context",
    710: "a failed assertion in a kernel",
    714: "a stack overflow in a kernel",
    715: "an illegal instruction",
    716: "a misaligned memory address",
    717: "an address in the wrong memory space",
    718: "a jump to an invalid address",
    719: "an exception in a kernel",
    999: "an unknown error, which usually means that the device was lost",
}
_OUT_OF_MEMORY = 2


def check(result: tuple[Any, ...]) -> Any:
    """The value in a driver call's (status, value) result, if it has one."""
    status = result[0]
    if status == 0:
        return result[1] if len(result) > 1 else None
    if status == _OUT_OF_MEMORY:
        raise MemoryError("the CUDA driver is out of memory")
    if is_fault(status):
        raise fault(status)
    raise DeviceError(f"The CUDA driver refused a call with {getattr(status, 'name', status)}.")


def is_fault(status: object) -> bool:
    return isinstance(status, int) and int(status) in _FAULTS


def fault(status: int) -> DeviceError:
    return DeviceError(
        f"The GPU stopped on {_FAULTS[int(status)]} (CUDA error {int(status)}). Its arrays are lost, and this process "
        f"cannot use it again. Kernels run after their launch returns, so the cause may be any of these.\n"
        f"{activity.describe_recent()}"
    )
