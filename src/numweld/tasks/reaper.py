"""A subreaper that runs a command, and kills all its descendants when the command or its owner ends.

It runs as a script, `reaper.py OWNER TABLE COMMAND...`, and imports only the standard library, so that it starts in
milliseconds and nothing that the command does can block it. It exits with the command's status.
"""

import ctypes
import os
import resource
import signal
import struct
import sys
from contextlib import suppress

END = signal.SIGRTMIN + 5  # from the owner: end everything now
_PARENT_GONE = signal.SIGRTMIN + 6
_SET_PDEATHSIG, _SET_CHILD_SUBREAPER = 1, 36
_RECHECK_SECONDS = 0.5


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _start(command: list[str], mask: set[int | signal.Signals]) -> int:
    reaper = os.getpid()
    if pid := os.fork():
        return pid
    try:
        _prctl(_SET_PDEATHSIG, signal.SIGKILL)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these two for itself.
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if os.getppid() == reaper:
            os.execvp(command[0], command)
    except OSError as error:
        print(f"numweld: {command[0]!r} could not be started: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _wait(owner: int, child: int) -> int:
    """Wait for the command and return its status. Only the owner's signals are forwarded; others reach it directly."""
    while os.getppid() == owner:
        received = signal.sigtimedwait(signal.valid_signals(), _RECHECK_SECONDS)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return os.waitstatus_to_exitcode(ended[1])
        if received is not None and received.si_pid == owner:
            if received.si_signo == END:
                break
            # Linux also sends _PARENT_GONE when only the thread that started us ends, so the loop checks the ppid.
            if received.si_signo != _PARENT_GONE:
                os.kill(child, received.si_signo)
    return -signal.SIGKILL


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def _end_descendants() -> None:
    """Kill until no child is left. A subreaper inherits orphans, so this reaches daemons too."""
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            for pid in _descendants():
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            signal.sigtimedwait({signal.SIGCHLD}, _RECHECK_SECONDS)


def _main(owner: str, table: str, *command: str) -> None:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _prctl(_SET_CHILD_SUBREAPER, 1)
    _prctl(_SET_PDEATHSIG, _PARENT_GONE)
    child = _start(list(command), mask)
    os.pwrite(int(table), struct.pack("qq", os.getpid(), child), 0)
    status = _wait(int(owner), child)
    _end_descendants()
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    _main(*sys.argv[1:])
