"""What can be learnt about the processes that NVML lists, and about this one's own use of CUDA."""

import ctypes
import os


def lineage(pid: int) -> list[int]:
    """The process and its ancestors below the first process; empty if it cannot be seen from here."""
    pids: list[int] = []
    while pid > 1 and pid not in pids:
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split()[:2]
        except (OSError, ValueError):
            break
        if state == b"Z":
            break
        pids.append(pid)
        pid = int(parent)
    return pids


def owner(pid: int) -> int | None:
    """The user id of a process that can be seen from here."""
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None


def pid_namespace() -> int:
    """Two processes mean the same by a process id only if this number is the same for both."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def ordinals_in_use() -> list[int]:
    """Each N for which this process has a context on `cuda:N`. Neither loads nor starts CUDA."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return []
    count, device, flags, active = ctypes.c_int(), ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    if cuda.cuDeviceGetCount(ctypes.byref(count)) != 0:
        return []
    return [
        ordinal
        for ordinal in range(count.value)
        if cuda.cuDeviceGet(ctypes.byref(device), ordinal) == 0
        and cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active)) == 0
        and active.value
    ]
