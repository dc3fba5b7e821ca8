"""Small child processes that report for a rank when it cannot: after its death, or while it is stuck in MPI_Init."""

import faulthandler
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Each reads a pipe from its rank, which closes when the rank is gone.
_ON_DEATH = 'read -r line || printf "%s\\n" "$1" >&2'
_ON_DELAY = """
import os, select, sys
if not select.select([0], [], [], float(sys.argv[1]))[0]:
    os.write(2, os.fsencode(sys.argv[2] + "\\n"))
    if not select.select([0], [], [], 2)[0]:  # time for the other ranks' monitors to print
        os.kill(os.getppid(), 9)
"""
_LONGEST_WAIT = 1e8  # `select` takes no infinity
_RANKS = "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"


class DeathNotifier:
    """Prints `message` if this process dies before `dismiss()`, since not every `mpiexec` names a dead rank.

    `mpiexec` kills the job when the rank's descriptors close, so the monitor holds them open until it has printed. It
    is in the rank's process group, so the surviving ranks' monitors are killed with them and print nothing.
    """

    def __init__(self, message: str) -> None:
        launcher = os.environ.get("PMI_FD", "")
        kept = [int(launcher)] if launcher.isdecimal() and os.path.exists(f"/dev/fd/{launcher}") else []
        reader, writer = os.pipe()
        self._writer: int | None = writer
        self._shell = subprocess.Popen(["/bin/sh", "-c", _ON_DEATH, "sh", message], stdin=reader, pass_fds=kept)
        os.close(reader)
        # MPICH's gforker sends SIGQUIT to each surviving rank only. The dump written to the pipe silences the monitor.
        self._hears_quit = signal.getsignal(signal.SIGQUIT) == signal.SIG_DFL
        if self._hears_quit:
            faulthandler.register(signal.SIGQUIT, writer, all_threads=True, chain=True)
        os.register_at_fork(after_in_child=self._close_pipe)

    def dismiss(self) -> None:
        if self._writer is not None:
            self._shell.kill()
            self._shell.wait()
            self._close_pipe()

    def _close_pipe(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            if self._hears_quit:
                faulthandler.unregister(signal.SIGQUIT)
            os.close(writer)


@contextmanager
def startup_deadline(seconds: float) -> Iterator[None]:
    """End this rank if the block lasts longer. Until MPI is up, a rank cannot ask which of the others are missing."""
    rank = next((os.environ[name] for name in _RANKS if os.environ.get(name, "").isdecimal()), None)
    if rank is None:
        yield
        return
    message = (
        f"numweld: rank {rank} has waited {seconds:g} s for the others to make their Communicator, so the job ends. "
        "Any rank that does not print this line never got there."
    )
    command = [sys.executable, "-I", "-S", "-c", _ON_DELAY, str(min(seconds, _LONGEST_WAIT)), message]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as monitor:
        try:
            yield
        finally:
            monitor.kill()
