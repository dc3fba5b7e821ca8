"""What can be learnt about this machine's processes, and about this one's own use of CUDA."""

import ctypes
import os
from collections.abc import Iterable
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    started: int  # In clock ticks since boot. With `pid` it names one process, even after the id is used again.
    is_stopped: bool  # By a signal, such as Ctrl-Z's, or by a debugger.


def process(pid: int) -> Process | None:
    """None if it has ended, or cannot be seen from here."""
    fields = proc_file(pid, "stat").rpartition(b")")[2].split()
    # A process whose main thread has ended shows as a zombie while its other threads go on.
    if not fields or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    return Process(pid, int(fields[1]), int(fields[3]), int(fields[19]), fields[0] in b"Tt")


def all_processes() -> list[Process]:
    return [found for name in os.listdir("/proc") if name.isdecimal() and (found := process(int(name)))]


def with_descendants(pids: Iterable[int], among: list[Process]) -> list[Process]:
    family = set(pids)
    while children := {each.pid for each in among if each.parent in family} - family:
        family |= children
    return [each for each in among if each.pid in family]


def proc_file(pid: int, name: str) -> bytes:
    """A file of /proc/PID; empty if the process has ended or keeps it private."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def command_line(pid: int) -> list[str]:
    return [os.fsdecode(word) for word in proc_file(pid, "cmdline").split(b"\0")[:-1]]


def lineage(pid: int) -> list[int]:
    """The process and its ancestors below the first process; empty if it cannot be seen from here."""
    pids: list[int] = []
    while pid > 1 and pid not in pids and (found := process(pid)):
        pids.append(pid)
        pid = found.parent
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
