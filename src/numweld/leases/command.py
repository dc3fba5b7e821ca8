"""Runs a command under a lease, as nearly as can be as if nothing stood between it and its caller."""

import fcntl
import glob
import os
import resource
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NoReturn

from numweld.leases.lease import Lease
from numweld.leases.monitor import Monitor

_RELAYED = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
)
_FROM_KEYS = (signal.SIGINT, signal.SIGQUIT)
_SI_KERNEL = 0x80
_CANNOT_START = 126

# Shell scripts reuse the low descriptors, which would close the command's copy of the lock.
_FIRST_SAFE_DESCRIPTOR = 50


def run_command(lease: Lease, command: Sequence[str], environment: Mapping[str, str] | None = None) -> int:
    """Run to the end and return the exit status, or minus the signal that killed it. For the main thread only.

    The command shares this process's terminal, process group and inheritable descriptors, and holds
    the lease's lock too. `environment` adds variables. `OSError` means that it could not be started.
    """
    variables = {**os.environ, **(environment or {}), **lease.child_environment()}
    status = _attend(lease, lambda: _spawn(command, variables, lease.child_descriptors()))
    assert status is not None
    return status


def fork_command(lease: Lease, environment: Mapping[str, str]) -> int | None:
    """As `run_command`, but the command is the rest of this program, in a child. There the answer is None."""
    variables = {**environment, **lease.child_environment()}
    return _attend(lease, lambda: _fork(variables, lease.child_descriptors()))


def _attend(lease: Lease, start: Callable[[], int]) -> int | None:
    # A signal that is ignored, as under nohup, is left so, and the command inherits that.
    relayed = {number for number in _RELAYED if signal.getsignal(number) not in (signal.SIG_IGN, None)}
    early: list[int] = []
    pid = 0

    def relay(number: int, frame: object = None) -> None:
        if pid:
            os.kill(pid, number)
        else:
            early.append(number)

    with ExitStack() as undo:
        for number in relayed:
            undo.callback(signal.signal, number, signal.signal(number, relay))
        undo.callback(signal.signal, signal.SIGCHLD, signal.signal(signal.SIGCHLD, signal.SIG_DFL))
        lease.status = _CANNOT_START
        if not (pid := start()):
            undo.close()
            for pending in early:  # The parent's relay may have come before this process had its own handlers back.
                signal.raise_signal(pending)
            return None
        if lease.expired is not None:  # Just now, when there was no process to end.
            relay(signal.SIGKILL)
        for pending in early:
            relay(pending)
        _relay_until_exit(pid, relayed)
    # Reaped only now, so that no signal can go to another process with the same id.
    lease.status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return lease.status


def exit_like(status: int) -> NoReturn:
    """End as the command did, by the same signal if one killed it: a shell loop stops on Ctrl-C only then."""
    if status < 0:
        sys.stdout.flush()
        sys.stderr.flush()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The command's core dump is the one that is wanted.
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _spawn(command: Sequence[str], variables: dict[str, str], locks: tuple[int, ...]) -> int:
    # The copies only reserve free numbers: in the command, they are replaced by ones that survive exec.
    copies = {lock: fcntl.fcntl(lock, fcntl.F_DUPFD_CLOEXEC, _FIRST_SAFE_DESCRIPTOR) for lock in locks}
    try:
        return os.posix_spawnp(
            command[0],
            list(command),
            variables,
            file_actions=[(os.POSIX_SPAWN_DUP2, lock, copy) for lock, copy in copies.items()],
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these two for itself.
        )
    finally:
        for copy in copies.values():
            os.close(copy)


def _fork(variables: dict[str, str], locks: tuple[int, ...]) -> int:
    copies = [fcntl.fcntl(lock, fcntl.F_DUPFD, _FIRST_SAFE_DESCRIPTOR) for lock in locks]  # A fork closes the others.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The lease's thread is safe to fork.
        pid = os.fork()
    if not pid:
        os.environ.update(variables)
        return 0
    for copy in copies:
        os.close(copy)
    return pid


def _relay_until_exit(pid: int, relayed: set[signal.Signals]) -> None:
    """Waiting for signals, unlike handling them, tells who sent each: the command has had its own Ctrl-C."""
    main, ended = threading.get_ident(), threading.Event()

    def watch() -> None:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        ended.set()
        signal.pthread_kill(main, signal.SIGCHLD)  # The kernel's own may go to any thread, and be lost there.

    # A signal that comes between two waits is kept for the next, unless another thread would take it and say nothing.
    monitors = sum(isinstance(thread, Monitor) for thread in threading.enumerate())  # They take no signals.
    is_alone = len(glob.glob("/proc/self/task/*")) == 1 + monitors
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, *(relayed if is_alone else ())})
    try:
        threading.Thread(target=watch, daemon=True).start()
        while not ended.is_set():
            received = signal.sigwaitinfo({signal.SIGCHLD, *relayed})
            typed = received.si_signo in _FROM_KEYS and received.si_code == _SI_KERNEL
            if received.si_signo in relayed and not typed:
                os.kill(pid, received.si_signo)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
